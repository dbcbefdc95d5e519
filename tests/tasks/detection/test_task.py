import json

import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.cases import SMALL_BTSF_OVERRIDES
from tests.tables import make_sine_frame, write_table
from tests.tasks.commands import run_successful_command

OVERRIDES = [*SMALL_BTSF_OVERRIDES, "data.lookback=16"]
TABLE = make_sine_frame(800, frequency="h", period=8, noise=0.05)
TRAIN = TABLE[:600]
TEST = TABLE[600:].reset_index(drop=True).assign(label=0)
# The anomalous values are within the normal range: only their periodicity is missing.
TEST.loc[100:124, "c0"] = 10
TEST.loc[100:124, "label"] = 1
# Shuffled, with a gap from row 150 and a duplicate row.
IRREGULAR_TEST = pd.concat([TEST[:150], TEST[160:], TEST[:1]]).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def detector():
    return jaxts.detect(TRAIN, TEST, overrides=OVERRIDES)


@pytest.fixture(scope="module")
def relabeled_detector():
    """A detector with the same training values, but with training labels and with other, unlabeled test values."""
    train = TRAIN.assign(label=TRAIN.index % 2)
    test = TEST.drop(columns="label").assign(c0=0)
    return jaxts.detect(train, test, overrides=OVERRIDES)


@pytest.fixture(scope="module")
def test_path(tmp_path_factory):
    return write_table(IRREGULAR_TEST, tmp_path_factory.mktemp("detection") / "test.csv")


@pytest.fixture(scope="module")
def run_directory(test_path):
    train_path = write_table(TRAIN, test_path.with_name("train.csv"))
    directory = test_path.with_name("run")
    run_successful_command("detect", train_path, test_path, *OVERRIDES, "--out", directory)
    return directory


def test_detector_outperforms_z_score_on_contextual_anomaly(detector):
    assert detector.metrics["test"]["average_precision"] > 0.6
    assert detector.metrics["baselines"]["z_score"]["test"]["average_precision"] < 0.2


def test_metrics_include_point_adjusted_f1_of_random_baseline(detector):
    assert detector.metrics["baselines"]["random"]["test"]["point_adjusted_f1"] is not None


def test_threshold_separates_anomalous_from_normal_rows(detector):
    is_flagged = detector.predict()["anomaly"]
    assert is_flagged[:100].mean() < 0.1
    assert is_flagged[105:125].all()


@pytest.mark.parametrize("method_name", ["predict", "encode"])
@pytest.mark.parametrize("row", [5, 120])
def test_output_is_independent_of_later_rows(detector, row, method_name):
    table = TEST.assign(c1=TEST["c1"].mask(TEST.index.isin([0, row - 1, row])))
    perturbed_table = table.copy()
    perturbed_table.loc[row + 1 :, ["c0", "c1"]] *= -1e3
    expected = getattr(detector, method_name)(table)
    actual = getattr(detector, method_name)(perturbed_table)
    pd.testing.assert_frame_equal(actual[: row + 1], expected[: row + 1], check_exact=True)
    assert not actual.loc[row + 1].equals(expected.loc[row + 1])


def test_model_is_independent_of_test_rows_and_labels(detector, relabeled_detector):
    assert relabeled_detector.metrics["threshold"] == detector.metrics["threshold"]
    pd.testing.assert_frame_equal(relabeled_detector.predict(TEST), detector.predict())


def test_only_labeled_parts_have_average_precision(relabeled_detector):
    assert relabeled_detector.metrics["test"]["average_precision"] is None
    assert relabeled_detector.metrics["validation"]["average_precision"] > 0


def test_command_scores_rows_in_file_order(run_directory, detector):
    scores = pd.read_csv(run_directory / "scores.csv", parse_dates=["ds"])
    is_before_gap = np.asarray(IRREGULAR_TEST.index < 150)
    expected_scores = detector.predict()["score"][IRREGULAR_TEST.index[is_before_gap]]
    assert scores["ds"].tolist() == IRREGULAR_TEST["date"].tolist()
    np.testing.assert_allclose(scores["score"][is_before_gap], expected_scores, rtol=1e-2)


def test_command_flags_scores_above_threshold(run_directory):
    scores = pd.read_csv(run_directory / "scores.csv")
    threshold = json.loads((run_directory / "metrics.json").read_text())["threshold"]
    np.testing.assert_array_equal(scores["anomaly"], scores["score"] > threshold)


def test_command_writes_plot_and_diagnostics(run_directory):
    assert (run_directory / "scores.png").exists()
    assert "uniformity" in (run_directory / "report.html").read_text()


def test_predict_command_reproduces_scores(command, run_directory, test_path):
    status, output, _ = command("predict", run_directory, test_path)
    assert status == 0
    assert output == (run_directory / "scores.csv").read_text()


def test_missing_channel_is_rejected(detector):
    with pytest.raises(jaxts.JaxtsError, match="lacks the training data's channel 'c1'"):
        detector.predict(TEST.drop(columns="c1"))


def test_frequency_mismatch_is_rejected(detector):
    with pytest.raises(jaxts.JaxtsError, match="every 2 hours"):
        detector.predict(TEST[::2])


def test_too_few_training_rows_are_rejected():
    with pytest.raises(jaxts.JaxtsError, match="at least 40 rows"):
        jaxts.detect(TRAIN[:20], TEST)
