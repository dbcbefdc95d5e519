import json
import shutil

import jax
import numpy as np
import pytest
from filelock import FileLock

from jaxts.errors import JaxtsError
from jaxts.runs.config import build_config, load_config
from jaxts.runs.execution import run_config
from jaxts.runs.saved_models import load_predictor
from tests.tables import assert_trees_equal, make_sine_frame, make_small_config, write_table

USER_MODULE_SOURCE = """
import flax.linen as nn

class UserModule(nn.Module):
    horizon: int
    width: int = 4

    @nn.compact
    def __call__(self, x, train=False):
        hidden = nn.Dropout(0.05, deterministic=not train)(nn.Dense(self.width)(x.swapaxes(1, 2)))
        return nn.Dense(self.horizon)(hidden).swapaxes(1, 2)
"""
AUTO_OVERRIDES = ["model.scinet.levels=1", "train.epochs=2", "refit=false"]


def read_metrics(run_directory):
    return json.loads((run_directory / "metrics.json").read_text())


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return write_table(make_sine_frame(), tmp_path_factory.mktemp("execution") / "table.csv")


@pytest.fixture(scope="module")
def completed_run(table_path):
    """The result and the directory of a run, which tests must not modify."""
    return run_config(make_small_config(table_path), table_path.with_name("run"))


@pytest.fixture(scope="module")
def expected_test_metrics(completed_run):
    result, _ = completed_run
    return result.metrics["test"]


@pytest.fixture(scope="module")
def run_directory(completed_run):
    _, directory = completed_run
    return directory


@pytest.fixture(scope="module")
def user_module_run(tmp_path_factory):
    module_path = tmp_path_factory.mktemp("user_module") / "user_module.py"
    module_path.write_text(USER_MODULE_SOURCE)
    config = make_small_config("DataFrame", model={"name": f"{module_path}:UserModule", "width": 6})
    return run_config(config, module_path.with_name("run"), frame=make_sine_frame())


@pytest.mark.parametrize(
    ("config", "first_test_row"),
    [
        (make_small_config("DataFrame", "model.start=linear"), 240),
        (build_config("forecast", "auto", AUTO_OVERRIDES, {"source": "DataFrame", "horizon": 4}), 255),
    ],
    ids=["train", "forecast"],
)
def test_fitted_model_and_validation_metrics_are_independent_of_test_rows(config, first_test_row):
    noisy_frame = make_sine_frame()
    noisy_frame.iloc[first_test_row:, 1:] = np.random.default_rng(1).normal(0, 50, (300 - first_test_row, 2))
    expected, _ = run_config(config, None, frame=make_sine_frame())
    actual, _ = run_config(config, None, frame=noisy_frame)
    assert_trees_equal(actual.predictor.variables, expected.predictor.variables)
    assert_trees_equal(vars(actual.predictor.calibration), vars(expected.predictor.calibration))
    assert actual.predictor.config == expected.predictor.config
    assert actual.predictor.model == expected.predictor.model
    assert actual.metrics["validation"] == expected.metrics["validation"]
    assert actual.metrics["test"]["mse"] > 100 * expected.metrics["test"]["mse"]


def test_metrics_file_records_result(run_directory, expected_test_metrics):
    metrics = read_metrics(run_directory)
    assert metrics["test"] == expected_test_metrics
    assert metrics["resumed_from_step"] == 0
    assert list(metrics["baselines"]) == ["repeat", "seasonal_naive", "linear"]


def test_metrics_cover_every_window(run_directory):
    metrics = read_metrics(run_directory)
    assert metrics["validation"]["windows"] == 27
    assert metrics["test"]["windows"] == 57


def test_forecast_file_starts_after_last_row_with_default_intervals(run_directory):
    header, first_row, *_ = (run_directory / "forecast.csv").read_text().splitlines()
    assert header == "unique_id,target,ds,forecast,lo-80,hi-80,lo-95,hi-95"
    assert first_row.startswith("series,c0,2021-10-31,")


def test_report_embeds_all_images(run_directory):
    report = (run_directory / "report.html").read_text()
    assert report.count("src=") == 4
    assert report.count('src="data:image/png') == 4


def test_stored_config_reproduces_metrics(run_directory, expected_test_metrics):
    result, _ = run_config(load_config(run_directory / "config.yaml", ["seed=0"]), None)
    assert result.metrics["test"] == expected_test_metrics


def test_different_seed_changes_metrics(run_directory, expected_test_metrics):
    result, _ = run_config(load_config(run_directory / "config.yaml", ["seed=1"]), None)
    assert result.metrics["test"] != expected_test_metrics


def test_run_resumes_after_data_file_is_moved(run_directory, expected_test_metrics, tmp_path):
    config = make_small_config(write_table(make_sine_frame(), tmp_path / "moved.csv"))
    result, _ = run_config(config, shutil.copytree(run_directory, tmp_path / "run"))
    assert result.metrics["resumed_from_step"] == 36
    assert result.metrics["test"] == expected_test_metrics


def test_different_config_is_rejected_without_modifying_run(run_directory, table_path):
    expected_files = read_all_files(run_directory)
    with pytest.raises(JaxtsError, match=r"train\.epochs=3, not 4"):
        run_config(make_small_config(table_path, "train.epochs=4"), run_directory)
    assert read_all_files(run_directory) == expected_files


def test_different_data_is_rejected_without_modifying_run(run_directory, tmp_path):
    expected_files = read_all_files(run_directory)
    config = make_small_config(write_table(make_sine_frame(seed=1), tmp_path / "other.csv"))
    with pytest.raises(JaxtsError, match="different data"):
        run_config(config, run_directory)
    assert read_all_files(run_directory) == expected_files


def test_locked_directory_is_rejected(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(JaxtsError, match="Another process"):
        run_config(make_small_config(), tmp_path)


def test_directory_with_conflicting_user_file_is_rejected(tmp_path):
    (tmp_path / "forecast.csv").write_text("user data")
    with pytest.raises(JaxtsError, match=r"forecast\.csv would be overwritten"):
        run_config(make_small_config(), tmp_path)


def test_newer_model_format_is_rejected(tmp_path):
    (tmp_path / "model.json").write_text('{"format": 99}')
    with pytest.raises(JaxtsError, match="Upgrade"):
        load_predictor(tmp_path)


def test_user_module_trains_with_configured_fields(user_module_run):
    result, _ = user_module_run
    assert result.metrics["parameters"] == 15 * 6 + 7 * 4
    assert result.metrics["test"]["mse"] < 0.1 * result.metrics["baselines"]["repeat"]["test"]["mse"]


def test_loaded_user_module_reproduces_forecast(user_module_run):
    result, directory = user_module_run
    np.testing.assert_array_equal(load_predictor(directory).predict().points, result.predictor.predict().points)


def test_train_steps_compile_once_across_refit_and_hyperparameter_changes(caplog):
    def record_compilations(*overrides):
        config = make_small_config("DataFrame", "model.kernel=2", "refit=true", *overrides)
        caplog.clear()
        with jax.log_compiles():
            run_config(config, None, frame=make_sine_frame(), quiet=True)
        return [message for message in caplog.messages if message.startswith("Compiling jit(")]

    compilations = record_compilations("train.epochs=4")
    assert sum("jit(run_steps)" in message for message in compilations) == 1
    assert record_compilations("seed=1", "train.learning_rate=1e-3", "train.weight_decay=0.1") == []
