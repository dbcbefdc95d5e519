"""`init` starts from a saved model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxts
from tests.cases import SMALL_BTSF_OVERRIDES, make_labeled_series, make_long_table
from tests.tables import assert_trees_equal, make_sine_frame, write_table
from tests.training.trainers import assert_trees_close
from tests.user_modules import NormalizedNetwork

STORED = Path(__file__).parents[2] / "stored" / "format-1"
FRAME = make_sine_frame(200, 2)
NO_CHANGE = {"train.learning_rate": 1e-30, "train.epochs": 1}


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    overrides = {"model.width": 6, "train.epochs": 2}
    jaxts.fit(FRAME, 3, model="mlp", lookback=9, calendar=True, refit=False, overrides=overrides).save(directory)
    return directory


def test_run_starts_from_the_saved_model_with_its_settings(saved_run):
    model = jaxts.fit(FRAME, 3, init=saved_run, seed=5, overrides=NO_CHANGE)
    assert model.metrics["test"] == pytest.approx(jaxts.load(saved_run).metrics["test"], rel=1e-6)
    assert f"started from the weights of mlp in {saved_run}" in " ".join(model.metrics["data"]["notes"])


def test_saved_calendar_applies_to_a_table_of_another_length(saved_run):
    model = jaxts.fit(make_sine_frame(900, 2), 3, init=saved_run, overrides=NO_CHANGE)
    assert_trees_close(model.variables, jaxts.load(saved_run).variables)


def test_network_is_loaded_without_the_effects_of_other_covariates():
    overrides = {"model.kernel": 3, "train.epochs": 1}
    first = jaxts.fit(FRAME, 3, model="dlinear", lookback=8, calendar=True, overrides=overrides)
    second = jaxts.fit(FRAME, 3, init=first, calendar=False, overrides=NO_CHANGE)
    assert_trees_close(second.variables["params"], first.variables["params"]["inner"])


def test_frozen_parameters_and_batch_statistics_carry_over_from_a_model_in_memory():
    options = {"overrides": {"train.epochs": 1}, "lookback": 8, "calendar": False}
    first = jaxts.fit(FRAME, 3, model=NormalizedNetwork, **options)
    overrides = {"train.freeze": "encoder", "train.epochs": 1}
    second = jaxts.fit(make_sine_frame(150, 2, period=5), 3, init=first, overrides=overrides)
    assert_trees_equal(second.variables["params"]["encoder"], first.variables["params"]["encoder"])
    assert not np.allclose(second.variables["params"]["head"]["kernel"], first.variables["params"]["head"]["kernel"])
    assert "Frozen: 64 values in 1 array (weights/encoder/kernel)." in second.metrics["data"]["notes"]


@pytest.mark.parametrize(
    ("horizon", "options", "message"),
    [
        (4, {}, r"params/inner/head/bias is \[3\] there and \[4\] here"),
        (3, {"model": "dlinear"}, "is absent there"),
        (3, {"model": "repeat"}, "repeat is fitted in closed form"),
    ],
)
def test_mismatch_is_refused_by_name(saved_run, horizon, options, message):
    with pytest.raises(jaxts.JaxtsError, match=message):
        jaxts.fit(FRAME, horizon, init=saved_run, **options)


def test_command_refuses_to_resume_from_other_initial_weights(saved_run, command, tmp_path):
    table = write_table(FRAME, tmp_path / "table.csv")
    arguments = ["forecast", table, "--horizon=3", "train.epochs=1", "refit=false"]
    assert command(*arguments, f"init={saved_run}", "--out", tmp_path / "second")[0] == 0
    moved_run = shutil.copytree(saved_run, tmp_path / "moved")
    assert command(*arguments, f"init={moved_run}", "--out", tmp_path / "second")[0] == 0
    assert json.loads((tmp_path / "second" / "metrics.json").read_text())["resumed_from_step"] > 0
    errors = command(*arguments, f"init={tmp_path / 'second'}", "--out", tmp_path / "second")[2]
    assert "started from other weights" in errors


def test_ensemble_supplies_its_trained_member():
    metrics = jaxts.load(STORED / "auto").metrics
    roles = {"past": metrics["data"]["past"], "future": metrics["data"]["future"], "target": ["c0", "c1"]}
    model = jaxts.fit(
        STORED / "table.csv", metrics["data"]["horizon"], init=STORED / "auto", overrides=NO_CHANGE, **roles
    )
    assert model.metrics["model"] == max(("scinet", "mlp"), key=lambda name: metrics["choice"][name]["weight"])


def test_untrusted_module_of_a_saved_run_is_not_executed(monkeypatch, tmp_path):
    monkeypatch.chdir(STORED / "custom")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with pytest.raises(jaxts.JaxtsError, match="If you trust its code"):
        jaxts.fit(FRAME, 3, init="run")


def test_run_of_another_task_is_refused():
    with pytest.raises(jaxts.JaxtsError, match="init is a run of `classify`"):
        jaxts.fit(FRAME, 3, init=STORED / "classify")


def test_classifier_starts_from_a_saved_encoder():
    table = make_long_table(*make_labeled_series())
    first = jaxts.classify(table, table, overrides=SMALL_BTSF_OVERRIDES)
    second = jaxts.classify(table, table, init=first, seed=1, overrides=NO_CHANGE | {"train.steps_per_epoch": 1})
    np.testing.assert_allclose(second.encode(table).iloc[:, 2:], first.encode(table).iloc[:, 2:], atol=1e-6)
