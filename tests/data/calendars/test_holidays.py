import holidays
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.readers import ReadOptions, read

US_HOLIDAYS = pd.Series(holidays.US(years=range(2019, 2025))).rename(pd.Timestamp)


def make_frame(times):
    return pd.DataFrame({"ds": times, "y": 100 + np.random.default_rng(0).normal(size=len(times))})


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2021-01-04", "2023-12-31"),
        pd.date_range("2021-01-04", "2023-12-31"),
        pd.date_range("2021-01-04", "2023-12-31", freq="bh"),
    ],
    ids=["weekdays", "days", "hours"],
)
def test_only_holidays_without_rows_are_skipped(times):
    closed_days = US_HOLIDAYS.index[~US_HOLIDAYS.str.contains("Columbus|Veterans")]
    times = times[~times.normalize().isin(closed_days)]
    history = times[times < "2023-10-01"]
    panel = read(make_frame(history), ReadOptions(holidays="us"))
    assert panel.times.equals(history)
    assert panel.calendar.get_next_times(history[-1], len(times) - len(history)).equals(times[len(history) :])


def test_holiday_effects_are_forecast_without_future_rows(tmp_path):
    frame = make_frame(pd.date_range("2019-01-01", "2023-11-30"))
    names = frame["ds"].map(US_HOLIDAYS)
    frame["y"] += -50 * (names == "Thanksgiving Day") + 20 * (names == "Veterans Day")
    jaxts.fit(frame[:-24], 24, model="linear", holidays="US").save(tmp_path)
    model = jaxts.load(tmp_path)
    np.testing.assert_allclose(model.predict()["forecast"], frame["y"][-24:], atol=8)
    np.testing.assert_allclose(model.predict(frame[:-24])["forecast"], model.predict()["forecast"], rtol=1e-5)


@pytest.mark.parametrize(("alias", "expected"), [("h", "2023-12-25"), ("W-MON", "2023-12-25"), ("W-SUN", "2023-12-31")])
def test_covariate_marks_step_that_covers_holiday(alias, expected):
    panel = read(make_frame(pd.date_range("2021-06-01", "2024-01-31", freq=alias)), ReadOptions(holidays="US"))
    is_christmas = panel.values[:, panel.channels.index("US holiday: Christmas Day")] > 0
    assert panel.times[is_christmas].normalize().unique()[-1] == pd.Timestamp(expected)


def test_new_row_on_closed_holiday_is_kept():
    times = pd.bdate_range("2022-01-03", "2023-07-07")
    options = ReadOptions(holidays="US")
    history = read(make_frame(times[:-5].difference(US_HOLIDAYS.index)), options)
    assert read(make_frame(times[-5:]), options, history.conventions).times.equals(times[-5:])
