"""Repeated rows, absent rows and missing-value codes are settled by the data or by an option, and never guessed."""

import numpy as np
import pandas as pd
import pytest

from jaxts.data.config import DataConfig
from jaxts.data.readers import ReadOptions, read
from jaxts.data.readers.labeled import read_flagged_rows
from jaxts.errors import JaxtsError

DAYS = pd.date_range("2023-01-01", periods=300)
NOISE = np.random.default_rng(0).normal(size=300)
COUNTS = np.random.default_rng(1).poisson(0.7, 300)
FRAME = pd.DataFrame({"date": DAYS, "y": 20 + NOISE})


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"date": DAYS.repeat(COUNTS + 1), "quantity": 1}),
        pd.concat([FRAME, FRAME[5:6].assign(y=3)]),
        pd.concat([FRAME, FRAME[5:6].assign(date=DAYS[5] + pd.Timedelta("2h"))]),
    ],
    ids=["equal purchases", "revised value", "stray time"],
)
def test_conflicting_rows_require_aggregate(frame):
    with pytest.raises(JaxtsError, match=r"several rows.*Set aggregate"):
        read(frame)


@pytest.mark.parametrize(
    "repeats", [FRAME[100:150], FRAME[7:8].assign(y=np.nan, other=1)], ids=["copies", "other column"]
)
def test_rows_without_conflict_are_merged(repeats):
    np.testing.assert_allclose(read(pd.concat([FRAME, repeats])).values[:, 0], FRAME["y"])


@pytest.mark.parametrize("time_zone", ["America/New_York", "Europe/Berlin", "Australia/Sydney"])
@pytest.mark.parametrize("alias", ["h", "15min"])
def test_repeated_hour_of_daylight_saving_needs_no_option(time_zone, alias):
    times = pd.date_range("2023-01-01", "2024-01-01", freq=alias, tz=time_zone).tz_localize(None)
    frame = pd.DataFrame({"time": times, "y": np.arange(len(times)) + 0.5})
    np.testing.assert_allclose(read(frame).values, frame.set_index("time").resample(alias).mean())


def test_whole_repeated_hour_needs_no_option_on_any_date():
    times = pd.date_range("2023-01-10", periods=100, freq="10min")
    frame = pd.DataFrame({"time": times[:30].append(times[24:]), "y": NOISE[:106]})
    assert read(frame).times.equals(times)


def test_summed_transactions_are_zero_on_days_without_any():
    frame = pd.DataFrame({"date": DAYS.repeat(COUNTS), "amount": 2.5, "price": 4.0})
    panel = read(frame, DataConfig(source="DataFrame", aggregate="sum", future="price"))
    counts = np.trim_zeros(COUNTS)
    np.testing.assert_array_equal(panel.values[:, 0], 2.5 * counts)
    np.testing.assert_array_equal(panel.values[:, 1], np.where(counts, 4, np.nan))


@pytest.mark.parametrize(
    "columns",
    [
        {"units": COUNTS},
        {"cases": 12 * COUNTS},
        {"sold": np.sign(COUNTS)},
        {"amount": (20 + NOISE).round(2)},
        {"y": np.exp(NOISE).round(1) + 0.3},
    ],
    ids=["counts", "packs", "ones", "amounts", "volatile"],
)
def test_omitted_zeros_require_absent(columns):
    with pytest.raises(JaxtsError, match=r"never 0\. Set absent"):
        read(pd.DataFrame({"date": DAYS} | columns)[COUNTS > 0])


@pytest.mark.parametrize("values", [COUNTS[::-1], (100 + 5 * NOISE).round(), NOISE.round(1), np.arange(1, 301)])
def test_absent_rows_are_missing_if_zeros_are_written_or_implausible(values):
    panel = read(pd.DataFrame({"date": DAYS, "y": values})[COUNTS > 0])
    np.testing.assert_array_equal(np.isnan(panel.values[:, 0]), np.trim_zeros(COUNTS) == 0)


def test_unused_column_is_no_reason_to_refuse():
    frame = FRAME.assign(units=COUNTS)[COUNTS > 0]
    assert np.isnan(read(frame, DataConfig(source="DataFrame", targets="y")).values).any()


def test_absent_zero_extends_series_to_last_date_and_keeps_empty_cells_missing():
    days = DAYS[[0, 2, 0, 1, 2, 4, 5]]
    frame = pd.DataFrame({"unique_id": list("aabbbbb"), "ds": days, "y": [1, 2, 3, np.nan, 4, 5, np.nan]})
    panel = read(frame, ReadOptions(absent="zero"))
    np.testing.assert_array_equal(panel.values[:, 0], [1, 0, 2, 0, 0, 3, np.nan, 4, 0, 5, np.nan])


@pytest.mark.parametrize("code", [-200, -999, -99.99, -9999.9, 9999, -1, 9.96921e36])
def test_code_far_from_the_data_is_masked(code):
    is_code = np.arange(300) % 30 == 0
    panel = read(FRAME.assign(y=np.where(is_code, code, FRAME["y"])))
    np.testing.assert_array_equal(panel.values[:, 0], FRAME["y"].mask(is_code)[1:])


@pytest.mark.parametrize(
    "values", [np.clip(NOISE, -1, 1), np.sign(NOISE), np.arange(300) - 200.0, np.arange(700, 1000.0)]
)
def test_code_among_its_neighbors_is_a_measurement(values):
    np.testing.assert_array_equal(read(FRAME.assign(y=values)).values[:, 0], values)


def test_series_with_constant_price_is_not_a_code():
    frame = pd.concat([FRAME.assign(unique_id="cable"), FRAME.assign(unique_id="laptop", y=999)])
    assert not np.isnan(read(frame).values).any()


def test_ambiguous_code_requires_missing():
    frame = FRAME.assign(y=np.where(np.arange(300) == 9, -200, FRAME["y"]))
    with pytest.raises(JaxtsError, match="set missing to -200, and otherwise to none"):
        read(frame)
    assert read(frame, ReadOptions(missing="none")).values[9, 0] == -200
    assert np.isnan(read(frame, ReadOptions(missing=-200)).values[9, 0])


def test_new_rows_keep_inferred_code():
    history = read(FRAME.assign(y=FRAME["y"].mask(COUNTS > 1, -200)))
    panel = read(FRAME[:3].assign(y=[19, -200, 21]), conventions=history.conventions)
    np.testing.assert_array_equal(panel.values[:, 0], [19, np.nan, 21])


def test_detector_sees_extreme_value_that_training_data_lacks():
    conventions = read_flagged_rows(FRAME, ReadOptions()).panel.conventions
    table = read_flagged_rows(FRAME.assign(y=FRAME["y"].mask(COUNTS > 1, 9999)), ReadOptions(), None, conventions)
    assert table.panel.values.max() == 9999
