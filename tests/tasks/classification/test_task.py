import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import jaxts
from tests.cases import SMALL_BTSF_OVERRIDES, format_ts_file, make_labeled_series, make_long_table
from tests.tasks.commands import run_successful_command

TRAIN_SERIES, TRAIN_LABELS = TRAIN = make_labeled_series()
TEST_SERIES, TEST_LABELS = TEST = make_labeled_series(10, seed=1)
# A spreadsheet would read this label as a formula, and a browser as markup.
UNSAFE_LABEL = "=slow<b>"


def write_ts_file(cases, path):
    path.write_text(format_ts_file(*cases).replace("slow", UNSAFE_LABEL))
    return path


def read_metrics(run_directory):
    return json.loads((run_directory / "metrics.json").read_text())


def transpose_series(series):
    return [values.T for values in series]


@pytest.fixture(scope="module")
def train_path(tmp_path_factory):
    return write_ts_file(TRAIN, tmp_path_factory.mktemp("data") / "train.ts")


@pytest.fixture(scope="module")
def test_path(train_path):
    return write_ts_file(TEST, train_path.with_name("test.ts"))


@pytest.fixture(scope="module")
def command_output(train_path, test_path):
    run_directory = train_path.with_name("run")
    return run_successful_command("classify", train_path, test_path, *SMALL_BTSF_OVERRIDES, "--out", run_directory)


@pytest.fixture(scope="module")
def run_directory(command_output, train_path):
    return train_path.with_name("run")


@pytest.fixture(scope="module")
def pipeline():
    encoder = jaxts.BTSFEncoder(overrides=dict(override.split("=") for override in SMALL_BTSF_OVERRIDES))
    return clone(make_pipeline(encoder, RidgeClassifier(0.01))).fit(transpose_series(TRAIN_SERIES), TRAIN_LABELS)


def test_command_prints_confusion_matrix(command_output):
    assert "actual \\ predicted" in command_output


def test_separable_classes_are_classified_without_error(run_directory):
    metrics = read_metrics(run_directory)
    assert metrics["test"] == {"accuracy": 1, "auprc": 1, "cases": 10}
    assert metrics["confusion"] == [[5, 0], [0, 5]]


def test_metrics_include_baselines(run_directory):
    baselines = read_metrics(run_directory)["baselines"]
    assert baselines.keys() == {"untrained", "raw", "commonest"}
    assert baselines["commonest"]["test"]["accuracy"] == 0.5


def test_predictions_file_escapes_formulas(run_directory):
    predictions = pd.read_csv(run_directory / "predictions.csv")
    assert predictions["prediction"].tolist() == [f"'{UNSAFE_LABEL}", "fast"] * 5


@pytest.mark.parametrize("diagnostic", ["alignment", "uniformity", "overlap of errors", "principal components"])
def test_report_includes_diagnostic(run_directory, diagnostic):
    assert diagnostic in (run_directory / "report.html").read_text()


def test_predict_command_reproduces_predictions(command, run_directory, test_path):
    status, output, _ = command("predict", run_directory, test_path)
    assert status == 0
    assert output == (run_directory / "predictions.csv").read_text()


def test_predict_command_requires_data(command, run_directory):
    assert command("predict", run_directory)[0] == 2


def test_encode_command_matches_python_api(command, run_directory, test_path, tmp_path):
    assert command("encode", run_directory, test_path, "--out", tmp_path / "features.csv")[0] == 0
    actual = pd.read_csv(tmp_path / "features.csv")
    expected = jaxts.load(run_directory).encode(test_path)
    assert actual.shape == (10, 2 + 64)
    np.testing.assert_allclose(actual.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-6)


@pytest.mark.parametrize("file_name", ["features.csv", "features.parquet"])
def test_encode_command_overwrites_its_previous_output(command, run_directory, test_path, tmp_path, file_name):
    for _ in range(2):
        assert command("encode", run_directory, test_path, "--out", tmp_path / file_name)[0] == 0


def test_encode_command_does_not_overwrite_data_file(command, run_directory, test_path, tmp_path):
    data_path = write_ts_file(TRAIN, tmp_path / "train.ts")
    assert command("encode", run_directory, test_path, "--out", data_path)[0] == 2


def test_stored_config_resumes_run(command, run_directory, tmp_path):
    run_copy = shutil.copytree(run_directory, tmp_path / "run")
    assert command("train", run_copy / "config.yaml", "--out", run_copy)[0] == 0
    assert read_metrics(run_copy)["resumed_from_step"] == 8
    assert (run_copy / "predictions.csv").read_text() == (run_directory / "predictions.csv").read_text()


def test_run_directory_rejects_different_test_data(command, run_directory, train_path):
    _, _, errors = command("classify", train_path, train_path, *SMALL_BTSF_OVERRIDES, "--out", run_directory)
    assert "different data" in errors


def test_model_is_independent_of_test_data(tmp_path):
    train = make_long_table(*TRAIN)
    train.loc[[3, 50], "c0"] = np.nan
    test = make_long_table(*TEST)
    perturbed_test = test.drop(columns="label").assign(c1=test["c1"] * 50)
    reference = jaxts.classify(train, test, overrides=SMALL_BTSF_OVERRIDES)
    perturbed = jaxts.classify(train, perturbed_test, overrides=SMALL_BTSF_OVERRIDES)
    assert reference.scores().loc["btsf", "test accuracy"] == 1
    assert perturbed.metrics["test"]["accuracy"] is None
    perturbed.save(tmp_path)
    reordered_test = test[["c1", "label", "ds", "c0", "unique_id"]]
    pd.testing.assert_frame_equal(jaxts.load(tmp_path).predict(reordered_test), reference.predict())


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (TRAIN, (TEST_SERIES, ["slow", "odd"] * 5), "test.ts: The class 'odd', first in row 6,"),
        (TRAIN, make_labeled_series(channels=3), "test.ts: It has 3 channels, and the training data has 2"),
        ((TRAIN_SERIES, ["slow"] * 24), TEST, "train.ts: Every series is of the class 'slow'"),
    ],
    ids=["unknown_class", "channel_count", "single_class"],
)
def test_invalid_file_is_named_before_any_output_is_written(command, train, test, message, tmp_path):
    (tmp_path / "train.ts").write_text(format_ts_file(*train))
    (tmp_path / "test.ts").write_text(format_ts_file(*test))
    status, _, errors = command("classify", tmp_path / "train.ts", tmp_path / "test.ts", "--out", tmp_path / "run")
    assert status == 2
    assert message in errors
    assert not (tmp_path / "run").exists()


def test_frequency_mismatch_is_rejected():
    table = make_long_table(*TRAIN)
    hourly_table = table.assign(ds=pd.to_datetime(table["ds"], unit="h"))
    daily_table = table.assign(ds=pd.to_datetime(table["ds"], unit="D"))
    with pytest.raises(jaxts.JaxtsError, match="every day, and the training data one every hour"):
        jaxts.classify(hourly_table, daily_table)


def test_missing_channel_is_rejected():
    with pytest.raises(jaxts.JaxtsError, match="lacks the training data's channel 'c1'"):
        jaxts.classify(make_long_table(*TRAIN), make_long_table(*TEST).drop(columns="c1"))


def test_encoder_works_in_sklearn_pipeline(pipeline):
    assert pipeline.score(transpose_series(TEST_SERIES), TEST_LABELS) == 1


def test_unpickled_encoder_features_are_independent_of_batching(pipeline, monkeypatch):
    series = transpose_series(TEST_SERIES)
    expected = pipeline[0].transform(series)
    encoder = pickle.loads(pickle.dumps(pipeline[0]))
    monkeypatch.setattr("jaxts.tasks.classification.series_model._MAX_PADDED_STEPS", 0)
    actual = encoder.transform([series[0], np.ones((2, 200)), *series[1:]])
    np.testing.assert_allclose(actual[2:], expected[1:], atol=1e-5)


def test_unpickled_encoder_rejects_wrong_channel_count(pipeline):
    encoder = pickle.loads(pickle.dumps(pipeline[0]))
    with pytest.raises(ValueError, match="1 channels"):
        encoder.transform(np.ones((3, 20)))
