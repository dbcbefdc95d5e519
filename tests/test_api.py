import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import make_sine_frame


def linear(frame, horizon=4, **options):
    return jaxts.fit(frame, horizon, model="linear", **options)


@pytest.fixture(scope="module")
def model():
    return linear(make_sine_frame(), lookback=14)


def test_weekday_data_that_ends_on_a_friday_is_forecast_from_monday():
    frame = make_sine_frame(200, 1, "B", period=5)
    assert frame["date"].iloc[-1].day_name() == "Friday"
    days = linear(frame, 6).predict()["ds"]
    assert days.tolist() == pd.bdate_range(frame["date"].iloc[-1] + pd.Timedelta(days=3), periods=6).tolist()


def test_deleting_rows_equals_blanking_them():
    frame, gone = make_sine_frame(), np.random.default_rng(0).choice(np.arange(1, 299), 50, replace=False)
    blank = frame.copy()
    blank.iloc[gone, 1:] = np.nan
    deleted, blanked = (jaxts.fit(each, 4, overrides={"model.scinet.levels": 1}) for each in (frame.drop(gone), blank))
    assert deleted.predict().equals(blanked.predict())
    assert deleted.metrics["test"] == blanked.metrics["test"]


def test_large_offsets_keep_their_precision_and_constant_columns_stay_constant():
    frame = make_sine_frame(noise=0.01).assign(c0=lambda table: 1e9 + 10 * (table["c0"] - 10), c1=3e-6)
    forecast = jaxts.fit(frame, 4, model="scinet", overrides={"model.levels": 1, "train.epochs": 2}).predict()
    np.testing.assert_allclose(forecast["forecast"][:4] - 1e9, 10 * np.sin(2 * np.pi * np.arange(300, 304) / 7), atol=1)
    np.testing.assert_allclose(forecast[4:][["forecast", "lo-95", "hi-95"]], 3e-6, rtol=1e-9)


def test_each_series_is_forecast_from_its_own_end_at_its_own_level():
    parts = {
        "a": (300, "2021-01-04", 1),
        "b": (120, "2019-05-01", 1000),
        "new": (5, "2022-01-01", 7),
        "one": (1, "2022-01-01", 3),
    }
    long = pd.concat(
        pd.DataFrame({"unique_id": name, "ds": frame["date"], "y": frame["c0"] * scale})
        for name, (rows, start, scale) in parts.items()
        for frame in [make_sine_frame(rows, 1, start=start)]
    )
    forecast = linear(long).predict().groupby("unique_id")
    assert forecast["ds"].min().tolist() == (long.groupby("unique_id")["ds"].max() + pd.Timedelta(days=1)).tolist()
    np.testing.assert_allclose(forecast["forecast"].mean(), [10, 10_000, 70, 30], rtol=0.15)


def test_data_without_dates_is_forecast_by_step_number():
    assert linear(make_sine_frame(100, 1).drop(columns="date")).predict()["ds"].tolist() == [100, 101, 102, 103]


def test_newer_rows_move_the_forecast_whether_they_come_alone_or_with_the_old_ones(model):
    longer = make_sine_frame(303)
    whole = model.predict(longer)
    assert whole["ds"].min() == longer["date"].max() + pd.Timedelta(days=1)
    np.testing.assert_allclose(
        whole["forecast"], make_sine_frame(307, noise=0).iloc[303:, 1:].to_numpy().T.ravel(), atol=0.3
    )
    assert model.predict(longer[300:]).equals(whole)
    assert model.predict(longer[-40:].rename(columns=str.upper).assign(extra=1.0)).equals(whole)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (make_sine_frame().drop(columns="c1"), "no numeric column 'c1'"),
        (make_sine_frame(frequency="h"), "every day, and this data has one every hour"),
        (make_sine_frame(9, start="2023-01-01"), "last 14 steps, and this data has 9"),
    ],
    ids=["column", "frequency", "length"],
)
def test_new_data_that_does_not_fit_is_refused(model, frame, message):
    with pytest.raises(jaxts.JaxtsError, match=message):
        model.predict(frame)


def test_intervals_nest_and_are_named_for_their_levels(model):
    forecast = model.predict(level=[99.5, 50])
    assert list(forecast)[3:] == ["forecast", "lo-50", "hi-50", "lo-99.5", "hi-99.5"]
    assert (np.diff(forecast[["lo-99.5", "lo-50", "forecast", "hi-50", "hi-99.5"]]) > 0).all()
    assert list(model.predict(level=None))[3:] == ["forecast"]


def test_the_backtest_pairs_forecasts_with_what_happened_in_the_last_stretch(model):
    backtest, frame = model.backtest().query("target == 'c1'"), make_sine_frame().set_index("date")
    assert backtest["ds"].tolist() == frame.index[256:].tolist()
    assert backtest["actual"].tolist() == frame["c1"][256:].tolist()
    assert (backtest["actual"] - backtest["forecast"]).abs().mean() < 0.15
    assert model.scores()["test mse"].iloc[0] == model.metrics["test"]["mse"]


def test_the_measured_coverage_is_near_the_level():
    coverage = linear(make_sine_frame(3000, 4), lookback=14).metrics["coverage"]
    assert coverage == pytest.approx({"80": 0.8, "95": 0.95}, abs=0.04)


def test_the_final_model_learns_from_the_latest_rows_unless_told_not_to():
    frame = make_sine_frame()
    frame.iloc[255:, 1:] = make_sine_frame(period=3).iloc[255:, 1:]
    refitted, kept = (linear(frame, lookback=14, refit=refit) for refit in (True, False))
    truth = make_sine_frame(304, period=3, noise=0).iloc[300:, 1:].to_numpy().T.ravel()
    errors = [np.abs(each.predict()["forecast"] - truth).mean() for each in (refitted, kept)]
    assert errors[0] < errors[1] / 2
    assert refitted.metrics["test"] == kept.metrics["test"]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "UTC+05:30"])
def test_a_saved_model_keeps_its_times_backtest_and_plot(zone, tmp_path):
    frame = make_sine_frame(frequency="h", period=24, start="2021-01-04")
    model = linear(frame.assign(date=frame["date"].dt.tz_localize(zone)), lookback=24)
    model.save(tmp_path)
    loaded = jaxts.load(tmp_path)
    assert loaded.predict().equals(model.predict())
    assert loaded.backtest()["ds"].tolist() == model.backtest()["ds"].tolist()
    assert [axes.get_title("left") for axes in loaded.plot(frame[:200]).axes] == ["c0", "c1"]
