"""Classifying series of events at irregular times."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.readers import ReadOptions
from jaxts.data.readers.labeled import read_series
from jaxts.models.events.timing import Timing
from jaxts.runs.config import build_config, load_config
from jaxts.runs.execution import run_config
from jaxts.tasks.classification.task import ClassificationTask
from tests.tables import write_table
from tests.tasks.commands import run_successful_command

SMALL_LSTM_OVERRIDES = ["model.width=8", "model.periodic=4", "train.epochs=8"]
MIDNIGHT_TIMESTAMP = 1_700_006_400
SECONDS_PER_DAY = 86400


def make_events(case_count, seed, first_day=0):
    """Return 1 to 6 events per case on random days, near 23:00 for the class "night" and 09:00 for "morning"."""
    random = np.random.default_rng(seed)
    rows = []
    for case_index in range(case_count):
        label = "morning" if case_index % 2 else "night"
        days = first_day + random.integers(90) + random.integers(9, size=random.integers(1, 7))
        hours = 24 * days + random.normal(23 if label == "night" else 9, 1.5, len(days))
        rows += [(f"u{case_index}", MIDNIGHT_TIMESTAMP + round(3600 * hour), label) for hour in hours]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "label"])


TRAIN = make_events(80, seed=2)
TEST = make_events(40, seed=1, first_day=100)


@pytest.fixture(scope="module")
def test_path(tmp_path_factory):
    return write_table(TEST.assign(kind="View"), tmp_path_factory.mktemp("events") / "test.csv")


@pytest.fixture(scope="module")
def command_output(test_path):
    """The output of training on shuffled rows, with dates and a categorical column."""
    train = TRAIN.assign(ds=pd.to_datetime(TRAIN["ds"], unit="s"), kind=np.where(TRAIN.index % 3, "view", "buy"))
    train_path = write_table(train.sample(frac=1, random_state=0), test_path.with_name("train.csv"))
    options = ["--model", "tlstm1", *SMALL_LSTM_OVERRIDES, "--out", test_path.with_name("run")]
    return run_successful_command("classify", train_path, test_path, *options)


@pytest.fixture(scope="module")
def run_directory(command_output, test_path):
    return test_path.with_name("run")


@pytest.fixture(scope="module")
def classifier():
    return jaxts.classify(TRAIN, TEST, model="lstm", overrides=SMALL_LSTM_OVERRIDES)


def test_command_reports_sorting_events(command_output):
    assert "sorted by time" in command_output


def test_tlstm_classifies_by_time_of_day(run_directory):
    assert json.loads((run_directory / "metrics.json").read_text())["test"]["accuracy"] >= 0.95


def test_report_shows_daily_period(run_directory):
    assert "24.0 hours" in (run_directory / "report.html").read_text()


def test_predict_command_reproduces_predictions(command, run_directory, test_path):
    status, output, _ = command("predict", run_directory, test_path)
    assert status == 0
    assert output == (run_directory / "predictions.csv").read_text()


def test_encode_command_rejects_model_without_encoder(command, run_directory, test_path):
    _, _, errors = command("encode", run_directory, test_path)
    assert "no encoder" in errors


def test_lstm_classifies_by_time_of_day(classifier):
    assert classifier.metrics["test"]["accuracy"] >= 0.95


def test_probabilities_are_independent_of_time_unit(classifier):
    train, test = (events.assign(ds=events["ds"] / SECONDS_PER_DAY) for events in (TRAIN, TEST))
    classifier_in_days = jaxts.classify(train, test, model="lstm", overrides=SMALL_LSTM_OVERRIDES)
    np.testing.assert_allclose(classifier.predict()["p(night)"], classifier_in_days.predict()["p(night)"], atol=2e-3)


def test_loaded_model_gives_same_probability_for_single_reversed_case(classifier, tmp_path):
    classifier.save(tmp_path)
    prediction = jaxts.load(tmp_path).predict(TEST[TEST["unique_id"] == "u3"][::-1])
    assert prediction["p(night)"][0] == pytest.approx(classifier.predict()["p(night)"][3], abs=1e-5)


def test_one_second_gaps_keep_precision_years_from_time_origin():
    times = 1_400_000_000 + np.array([0, 1, 2, 3e8, 3e8 + 1, 3e8 + 3, 0, 3e8, 3e8 + 1])
    events = pd.DataFrame({"unique_id": np.arange(9) // 3, "ds": times, "label": "a"})
    cases = read_series(events, ReadOptions(), are_events=True)
    elapsed, gaps, _ = Timing.from_cases(cases, False).compute_times(cases).T
    assert elapsed[:6].tolist() == [0, 1, 2, 0, 1, 3]
    assert gaps[8] == 1


def test_no_period_is_detected_when_labels_are_independent_of_time():
    events = make_events(80, seed=0)
    case_indices = events["unique_id"].str[1:].astype(int)
    cases = read_series(events.assign(label=case_indices // 2 % 2), ReadOptions(), are_events=True)
    assert Timing.from_cases(cases, True).periods == ()


@pytest.mark.parametrize("row", [0, 30, len(TRAIN) - 1])
@pytest.mark.parametrize("is_dated", [False, True])
def test_missing_time_error_names_row(row, is_dated, tmp_path):
    times = pd.to_datetime(TRAIN["ds"], unit="s") if is_dated else TRAIN["ds"]
    path = write_table(TRAIN.assign(ds=times.mask(TRAIN.index == row)), tmp_path / "events.csv")
    with pytest.raises(jaxts.JaxtsError, match=f"events.csv: There is no readable time in 'ds' in row {row + 2}\\."):
        jaxts.classify(path, TEST, model="lstm")


@pytest.mark.parametrize(("source", "period"), [("weekly", 7), ("weekly-doubled", 14)])
def test_time2vec_learns_period_of_weekly_dataset(source, period):
    result, _ = run_config(load_config("time2vec/weekly", [f"data.source={source}"]), None, quiet=True)
    learned_periods = list(result.figures["maps"]["Learned periods"]["values"])
    assert result.metrics["test"]["accuracy"] == 1
    assert float(learned_periods[0]) == pytest.approx(period, rel=2e-3)


def test_relu_activation_does_not_beat_majority_class_on_weekly_dataset():
    result, _ = run_config(load_config("time2vec/weekly", ["model.activation=relu"]), None, quiet=True)
    assert result.metrics["test"]["accuracy"] <= result.metrics["baselines"]["commonest"]["test"]["accuracy"]


def test_scaler_and_timing_are_independent_of_validation_cases():
    config = build_config("classify", "lstm", SMALL_LSTM_OVERRIDES, {"source": "DataFrame", "test": "DataFrame"})
    train, test = (frame.assign(amount=frame.index % 7) for frame in (TRAIN, TEST))
    expected = ClassificationTask.from_config(config, frames=(train, test))
    is_validation_row = train["unique_id"].isin(expected.training.ids[expected._split.validation])
    train.loc[is_validation_row, ["ds", "amount"]] += 10**7
    actual = ClassificationTask.from_config(config, frames=(train, test))
    assert actual.config.model.timing == expected.config.model.timing
    np.testing.assert_array_equal(actual._untrained_network.scaler.mean, expected._untrained_network.scaler.mean)
