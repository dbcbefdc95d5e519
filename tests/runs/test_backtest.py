import io

import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import make_long_frame

OPTIONS = {"model": "linear", "lookback": 14, "calendar": False}
DATES = pd.date_range("2023-01-02", periods=120)


@pytest.fixture
def frame():
    return make_long_frame(100 + np.random.default_rng(0).normal(size=(3, 120)).cumsum(1))


def test_origins_roll_back_from_the_end_by_step(frame):
    backtest = jaxts.backtest(frame, 7, windows=3, step=5, level=80, quantiles=[0.5], **OPTIONS)
    assert list(backtest) == ["unique_id", "target", "ds", "cutoff", "actual", "forecast", "lo-80", "hi-80", "q-0.5"]
    assert list(backtest.cutoff) == list(DATES[[-18, -13, -8]].repeat(7)) * 3
    assert list((backtest.ds - backtest.cutoff).dt.days) == list(range(1, 8)) * 9
    np.testing.assert_array_equal(backtest.actual, backtest.merge(frame).y)


@pytest.mark.parametrize("refit", [False, True])
def test_forecasts_equal_those_from_the_rows_before_each_origin(frame, refit):
    backtest = jaxts.backtest(frame, 7, windows=2, refit=refit, **OPTIONS)
    model = jaxts.fit(frame[frame.ds <= DATES[-8 if refit else -15]], 7, **OPTIONS)
    expected = model.predict(frame[frame.ds <= DATES[-8]])
    columns = ["forecast", "lo-95", "hi-80"]
    np.testing.assert_allclose(backtest[backtest.cutoff == DATES[-8]][columns], expected[columns], rtol=1e-6)


def test_only_known_covariates_are_read_past_an_origin(frame):
    random = np.random.default_rng(1)
    frame = frame.assign(visits=random.normal(size=360), event=random.choice(["", "fair"], 360))
    frame["y"] += 20 * (frame.event == "fair")
    is_held_out = frame.ds > DATES[-8]
    changed = frame.assign(y=frame.y - 900 * is_held_out, visits=frame.visits + 50 * is_held_out)
    expected, actual = (jaxts.backtest(data, 7, past="visits", future="event", **OPTIONS) for data in (frame, changed))
    pd.testing.assert_frame_equal(actual.drop(columns="actual"), expected.drop(columns="actual"))
    assert (expected.forecast - expected.actual).abs().mean() < 4


def test_series_share_origins_despite_gaps_and_early_ends(frame):
    is_gap = (frame.unique_id == "s1") & frame.ds.isin(DATES[-9:-6])
    has_ended = (frame.unique_id == "s2") & (frame.ds > DATES[-30])
    with pytest.warns(UserWarning, match="Not backtested.*'s2'"):
        backtest = jaxts.backtest(frame[~is_gap & ~has_ended], 7, absent="missing", **OPTIONS)
    assert set(backtest.cutoff) == {DATES[-8]}
    assert backtest.unique_id.value_counts().to_dict() == {"s0": 7, "s1": 6}


def test_unrelated_series_have_their_own_origins(frame):
    frame = frame[(frame.unique_id != "s2") | (frame.ds <= DATES[-30])]
    backtest = jaxts.backtest(frame, 7, split_by="series", **OPTIONS)
    assert list(backtest.cutoff[::7]) == list(DATES[[-8, -8, -37]])


@pytest.mark.parametrize(("options", "message"), [({"windows": 15}, "leaves 15 rows"), ({"step": 0}, "step=0")])
def test_impossible_plan_is_refused(frame, options, message):
    with pytest.raises(jaxts.JaxtsError, match=message):
        jaxts.backtest(frame, 7, **options)


def test_command_writes_the_same_table(frame, command, tmp_path):
    frame.to_csv(tmp_path / "sales.csv", index=False)
    options = "--horizon", 7, "--windows", 2, "--model", "linear", "data.lookback=14", "data.calendar=false"
    status, output, _ = command("backtest", tmp_path / "sales.csv", *options)
    actual = pd.read_csv(io.StringIO(output), parse_dates=["ds", "cutoff"])
    assert status == 0
    pd.testing.assert_frame_equal(actual, jaxts.backtest(frame, 7, windows=2, **OPTIONS), check_dtype=False)
