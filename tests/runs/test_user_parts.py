"""A user's own module class, loss and optimizer."""

import json
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxts
from tests.tables import make_sine_frame, write_table
from tests.user_modules import NormalizedNetwork, compute_upper_quantile_loss

OPTIONS = {"lookback": 8, "calendar": False, "refit": False, "overrides": {"train.epochs": 2}}
NETWORK_SOURCE = """import flax.linen as nn
class Net(nn.Module):
    horizon: int
    @nn.compact
    def __call__(self, values, train):
        hidden = nn.BatchNorm(not train)(nn.Dense(8)(values.swapaxes(1, 2)))
        return nn.Dense(self.horizon)(nn.relu(hidden)).swapaxes(1, 2)
"""
PARTS_SOURCE = """import optax
def loss(forecast, target):
    return optax.huber_loss(forecast, target, delta=0.5)
optimizer = optax.lion(1e-3)
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def define_in_notebook(source=NETWORK_SOURCE):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["Net"]


@pytest.fixture(scope="module")
def notebook_model():
    return jaxts.fit(make_sine_frame(120, 1), 3, model=define_in_notebook(), **OPTIONS)


@pytest.fixture(scope="module")
def notebook_run(notebook_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    with pytest.warns(UserWarning, match=r"jaxts\.load\(.*, model=Net\)"):
        notebook_model.save(directory)
    return directory


@pytest.fixture
def new_process(monkeypatch):
    monkeypatch.setattr("jaxts.runtime.user_objects._objects_in_memory", {})


def test_module_and_variables_reproduce_the_forecast(notebook_model):
    assert type(notebook_model.module).__name__ == "Net"
    assert set(notebook_model.variables["batch_stats"]) == {"BatchNorm_0"}
    standardized = notebook_model.module.apply(notebook_model.variables, notebook_model.build_inputs(), train=False)
    training_values = make_sine_frame(120, 1)["c0"][: notebook_model.metrics["data"]["rows"]["train"]]
    actual = standardized.ravel() * training_values.std(ddof=0) + training_values.mean()
    np.testing.assert_allclose(actual, notebook_model.predict()["forecast"], rtol=1e-5)


def test_notebook_model_loads_in_the_same_process(notebook_model, notebook_run):
    pd.testing.assert_frame_equal(jaxts.load(notebook_run).predict(), notebook_model.predict())


def test_notebook_model_asks_for_its_class_in_another_process(notebook_run, new_process):
    with pytest.raises(jaxts.JaxtsError, match=r"jaxts\.load\(path, model=Net\)"):
        jaxts.load(notebook_run)


def test_notebook_model_loads_with_its_class_defined_again(notebook_run, new_process):
    actual = jaxts.load(notebook_run, model=define_in_notebook()).predict()
    np.testing.assert_allclose(actual["forecast"], pd.read_csv(notebook_run / "forecast.csv")["forecast"], rtol=1e-6)


def test_command_predicts_with_the_class_in_a_file(notebook_run, new_process, command):
    Path("net.py").write_text(NETWORK_SOURCE)
    assert command("predict", notebook_run, "--model=net.py:Net")[1] == (notebook_run / "forecast.csv").read_text()


@pytest.mark.parametrize(("old", "new"), [("nn.relu", "nn.sigmoid"), ("Dense(8)", "Dense(9)")])
def test_edited_class_is_refused(notebook_run, new_process, old, new):
    with pytest.raises(jaxts.JaxtsError, match="Net is not the module that was trained"):
        jaxts.load(notebook_run, model=define_in_notebook(NETWORK_SOURCE.replace(old, new)))


def test_importable_class_with_covariates_loads_without_being_given_again(new_process):
    frame = make_sine_frame(120, 2)
    model = jaxts.fit(frame, 3, model=NormalizedNetwork, past="c1", **OPTIONS | {"refit": True})
    model.save("run")
    assert model.metrics["model"] == "tests.user_modules:NormalizedNetwork"
    pd.testing.assert_frame_equal(jaxts.load("run").predict(), model.predict())


def test_quantile_loss_selects_the_epoch_and_moves_the_forecast_to_its_quantile():
    overrides = {"train.learning_rate": 0.02, "model.scinet.levels": 1}
    frame = make_sine_frame(500, 1, noise=1)
    model = jaxts.fit(frame, 1, loss=compute_upper_quantile_loss, **OPTIONS | {"overrides": overrides})
    backtest = model.backtest()
    losses = [record["validation/loss"] for record in model.metrics["history"]]
    assert model.metrics["model"] == "scinet"
    assert model.metrics["best_epoch"] == np.argmin(losses) + 1
    assert (backtest["actual"] < backtest["forecast"]).mean() == pytest.approx(0.9, abs=0.1)


def test_sweep_takes_a_loss_and_optimizers_by_import_path_and_refuses_an_edit():
    write_table(make_sine_frame(120, 1), "table.csv")
    Path("parts.py").write_text(PARTS_SOURCE)
    Path("base.yaml").write_text("data: {source: table.csv, lookback: 8, horizon: 3}\nmodel: {name: dlinear}")
    sweep = {
        "base": "base.yaml",
        "seeds": [0],
        "overrides": {"train.epochs": 1, "train.loss": "parts.py:loss"},
        "grid": {"train.optimizer": ["parts.py:optimizer", "optax:rmsprop"]},
    }
    results = jaxts.sweep(sweep, "sweep").results
    assert results["status"].tolist() == ["ok", "ok"]
    assert results["test_mse"].nunique() == 2
    metrics = json.loads(Path(results["folder"][0], "metrics.json").read_text())
    assert any("own learning rate" in note for note in metrics["data"]["notes"])
    Path("parts.py").write_text(PARTS_SOURCE.replace("0.5", "2.0"))
    with pytest.raises(jaxts.JaxtsError, match="loss or the optimizer before its source changed"):
        jaxts.sweep(sweep, "sweep")


class AlwaysTraining(nn.Module):
    @nn.compact
    def __call__(self, values):
        return nn.BatchNorm(use_running_average=False)(values)[:, :3]


class Sowing(nn.Module):
    @nn.compact
    def __call__(self, values):
        self.sow("losses", "size", values.sum())
        return nn.Dense(1)(values)[:, :3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": AlwaysTraining}, "updates batch_stats outside training"),
        ({"model": Sowing}, "'losses' grows with each call"),
        ({"model": NormalizedNetwork(3)}, "expected its class, NormalizedNetwork"),
        ({"model": dict}, "is no Flax Linen module"),
        ({"model": "dlinear", "loss": lambda forecast, target: jnp.mean(forecast)}, "one value for each element"),
        ({"model": "dlinear", "loss": 3}, "expected a function"),
        ({"model": "dlinear", "optimizer": optax.huber_loss}, "expected an Optax transformation"),
    ],
)
def test_invalid_part_is_refused_with_its_cause(options, message):
    with pytest.raises(jaxts.JaxtsError, match=message):
        jaxts.fit(make_sine_frame(120, 1), 3, **OPTIONS | options)
