"""Scoring a saved model on other data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import make_sine_frame, write_table

STORED = Path(__file__).parents[1] / "stored" / "format-1"
FRAME = make_sine_frame(100, 1)
OTHER_FRAME = make_sine_frame(20, 1, seed=1, start="2023-01-02")


@pytest.fixture(scope="module")
def model():
    return jaxts.fit(FRAME, 2, model="linear", lookback=8, calendar=False, refit=False)


def get_training_scale(model):
    return FRAME["c0"][: model.metrics["data"]["rows"]["train"]].std(ddof=0)


def test_scores_are_those_of_predicting_from_every_origin(model):
    values = OTHER_FRAME["c0"].to_numpy()
    errors = [model.predict(OTHER_FRAME[:end])["forecast"] - values[end : end + 2] for end in range(8, 19)]
    scores = model.evaluate(OTHER_FRAME)
    assert scores.attrs["test"]["windows"] == 11
    assert scores.loc["linear", "test mae"] == pytest.approx(np.abs(errors).mean() / get_training_scale(model), 1e-4)


def test_baselines_are_scored_on_the_same_windows(model):
    values = OTHER_FRAME["c0"].to_numpy()
    errors = [values[end - 1] - values[end : end + 2] for end in range(8, 19)]
    expected = np.square(errors).mean() / get_training_scale(model) ** 2
    assert model.evaluate(OTHER_FRAME).loc["repeat last value", "test mse"] == pytest.approx(expected, 1e-4)


def test_planner_scores_use_the_rows_before_the_first_window_as_scale(model):
    values = OTHER_FRAME["c0"].to_numpy()
    errors = [values[end - 1] - values[end : end + 2] for end in range(8, 19)]
    expected = np.abs(errors).mean() / abs(values[7] - values[0])
    assert model.evaluate(OTHER_FRAME, by="overall").loc["repeat last value", "mase"] == pytest.approx(expected, 1e-4)


def test_scores_by_series_name_the_series(model):
    assert model.evaluate(OTHER_FRAME, by="series")[["target", "count"]].to_numpy().tolist() == [["c0", 22]]


def test_windows_of_the_fitted_table_are_noted(model):
    longer_frame = pd.concat([FRAME, make_sine_frame(110, 1, seed=2)[100:]])
    assert "92 of 101 windows lie in the table" in model.evaluate(longer_frame).attrs["data"]["notes"][-1]
    assert not model.evaluate(make_sine_frame(110, 1, seed=2)).attrs["data"]["notes"]


def test_scored_rows_of_a_new_series_do_not_set_its_scale():
    frame = pd.concat([make_sine_frame(60, 1, seed=seed).assign(unique_id=f"s{seed}") for seed in (0, 1)])
    model = jaxts.fit(frame, 1, model="repeat", lookback=4, calendar=False)
    values = np.r_[np.tile([0.0, 2.0], 10), np.tile([0.0, 20.0], 10)]
    scores = model.evaluate(make_sine_frame(40, 1).assign(unique_id="new", c0=values))
    assert scores.attrs["test"] == pytest.approx({"mae": (2 + 19 * 20) / 20, "mse": (4 + 19 * 400) / 20, "windows": 20})


def test_table_shorter_than_a_window_is_refused(model):
    with pytest.raises(jaxts.JaxtsError, match="9 rows, too few to score a window of lookback=8 and horizon=2"):
        model.evaluate(OTHER_FRAME[:9])


def test_command_prints_the_scores(model, command, tmp_path):
    model.save(tmp_path / "run")
    arguments = "evaluate", tmp_path / "run", write_table(OTHER_FRAME, tmp_path / "other.csv")
    assert json.loads(command(*arguments, "--json")[1])["test"] == pytest.approx(
        model.evaluate(OTHER_FRAME).attrs["test"]
    )
    assert "Over 11 test windows" in command(*arguments)[1]


def test_classifier_scores_on_its_test_file_are_those_of_the_run(command):
    expected = json.loads((STORED / "classify" / "metrics.json").read_text())["test"]
    arguments = "evaluate", STORED / "classify", STORED / "classify" / "test.csv"
    assert json.loads(command(*arguments, "--json")[1])["test"] == pytest.approx(expected)
    assert "The best baseline (commonest class)" in command(*arguments)[1]


def test_detector_is_scored_against_labels():
    detector = jaxts.load(STORED / "detect")
    frame = pd.read_csv(STORED / "detect" / "test.csv")
    scores = detector.predict(frame)["score"]
    labeled_frame = frame.assign(label=(scores > scores.median()) * 1)
    assert detector.evaluate(labeled_frame).loc["btsf", "test average_precision"] == pytest.approx(1)
    with pytest.raises(jaxts.JaxtsError, match="No row is labeled"):
        detector.evaluate(frame)
