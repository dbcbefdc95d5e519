"""A user's module is identified by its source, and runs only if the user trusts it."""

import importlib
import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxts
from jaxts.runtime.module_source import read_module_source
from jaxts.runtime.user_objects import run_source_file
from tests.tables import make_sine_frame, write_table
from tests.tasks.commands import run_successful_command

SOURCE = """from pathlib import Path
import flax.linen as nn
Path("executed").touch()
class Net(nn.Module):
    horizon: int
    width: int = 4
    @nn.compact
    def __call__(self, values):
        return nn.Dense(self.horizon)(nn.relu(nn.Dense(self.width)(values.swapaxes(1, 2)))).swapaxes(1, 2)
"""
EDITED_SOURCE = SOURCE.replace("relu", "tanh")
FORECAST_ARGUMENTS = ["forecast", "table.csv", "--horizon=3", "--model=net.py:Net", "model.width=3", "train.epochs=1"]
FORECAST_ARGUMENTS += ["data.lookback=8", "data.calendar=false"]


def enter_project(directory, monkeypatch):
    """Make `directory` the working directory, with a table, the original module and its own record of trust."""
    monkeypatch.chdir(directory)
    monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
    monkeypatch.syspath_prepend(directory)
    write_table(make_sine_frame(80, 1), "table.csv")
    Path("net.py").write_text(SOURCE)


def edit_module():
    Path("net.py").write_text(EDITED_SOURCE)


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """A project in which the same command ran before and after an edit of the module."""
    directory = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter_project(directory, monkeypatch)
        run_successful_command(*FORECAST_ARGUMENTS)
        edit_module()
        run_successful_command(*FORECAST_ARGUMENTS)
    return directory


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


@pytest.fixture
def trained_project(trained_directory, monkeypatch):
    enter_project(trained_directory, monkeypatch)


@pytest.fixture
def untrusted_project(trained_project, tmp_path, monkeypatch):
    """The trained project for another user, whose process has not executed the module."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other-user"))
    run_source_file.cache_clear()
    Path("executed").unlink(missing_ok=True)


def test_load_rejects_edited_module(trained_project):
    edit_module()
    with pytest.raises(jaxts.JaxtsError, match=r"was edited.*restore the source from"):
        jaxts.load("runs/table", trust_code=True)


def test_resume_rejects_edited_module(trained_project, command):
    edit_module()
    _, _, errors = command(*FORECAST_ARGUMENTS, "--out", "runs/table")
    assert "before its source changed" in errors


def test_edited_module_trains_in_new_directory(trained_project):
    assert json.loads(Path("runs/table-2/metrics.json").read_text())["resumed_from_step"] == 0
    assert Path("runs/table-2/forecast.csv").read_text() != Path("runs/table/forecast.csv").read_text()


def test_recorded_source_reproduces_forecast(trained_project, command):
    (recorded_path,) = (path for path in Path("state").rglob("*.py") if "relu" in path.read_text())
    Path("net.py").write_text(recorded_path.read_text())
    _, output, _ = command("predict", "runs/table")
    assert output == Path("runs/table/forecast.csv").read_text()


def test_sweep_rejects_edited_module(new_project):
    Path("base.yaml").write_text("data: {source: table.csv, lookback: 8, horizon: 3}\nmodel: {name: 'net.py:Net'}")
    sweep_keys = {"base": "base.yaml", "overrides": {"train.epochs": 1}}
    jaxts.sweep(sweep_keys | {"seeds": [0]}, "sweep")
    edit_module()
    with pytest.raises(jaxts.JaxtsError, match="before its source changed"):
        jaxts.sweep(sweep_keys | {"seeds": [0, 1]}, "sweep")


@pytest.mark.parametrize("arguments", ["predict runs/table", "export runs/table", "encode runs/table table.csv"])
def test_command_does_not_execute_untrusted_module(untrusted_project, command, arguments):
    status, _, errors = command(*arguments.split())
    assert status == 2
    assert "--trust-code" in errors
    assert not Path("executed").exists()


def test_load_does_not_execute_untrusted_module(untrusted_project):
    with pytest.raises(jaxts.JaxtsError, match="trust_code=True"):
        jaxts.load("runs/table")
    assert not Path("executed").exists()


def test_output_directory_check_does_not_execute_untrusted_module(untrusted_project, command):
    assert command("forecast", "table.csv", "--horizon=3", "--model=repeat", "--out", "runs/table")[0] == 2
    assert not Path("executed").exists()


def test_trust_code_flag_executes_module(untrusted_project, command):
    assert command("predict", "runs/table", "--trust-code")[0] == 0
    assert Path("executed").exists()


def test_load_with_trust_code_reproduces_forecast(untrusted_project):
    actual = jaxts.load("runs/table", trust_code=True).predict()["forecast"]
    pd.testing.assert_series_equal(actual, pd.read_csv("runs/table/forecast.csv")["forecast"])


@pytest.fixture
def package(new_project):
    Path("user_models").mkdir()
    Path("user_models/__init__.py").write_text("raise SystemExit")
    Path("user_models/network.py").write_text("import numpy\nfrom . import blocks\n")
    Path("user_models/blocks.py").write_text("WIDTH = 1\n")
    Path("user_models/unused.py").write_text("")
    importlib.invalidate_caches()
    yield
    for name in [name for name in sys.modules if name.startswith("user_models")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", ["user_models.network:Net", "main.py:Net"])
def test_hash_covers_imported_modules_without_running_them(package, name):
    Path("main.py").write_text("from user_models.network import Net\n")
    source = read_module_source(name)
    assert set(source.files) - {""} == {"user_models", "user_models.network", "user_models.blocks"}
    Path("user_models/blocks.py").write_text("WIDTH = 2\n")
    assert read_module_source(name).digest != source.digest


def test_hash_of_imported_module_changes_only_after_reload(package):
    Path("user_models/__init__.py").write_text("")
    module = importlib.import_module("user_models.blocks")
    expected = read_module_source("user_models.blocks:Net").digest
    Path("user_models/blocks.py").write_text("WIDTH = 22\n")
    assert read_module_source("user_models.blocks:Net").digest == expected
    importlib.reload(module)
    assert read_module_source("user_models.blocks:Net").digest != expected


def test_hash_ignores_directory_and_line_endings(new_project):
    Path("copy").mkdir()
    Path("copy/net.py").write_text(SOURCE, newline="\r\n")
    assert read_module_source("copy/net.py:Net").digest == read_module_source("net.py:Net").digest
