"""The model on the development page works as that page says."""

import re
import runpy
from pathlib import Path

import jaxts
from jaxts.tasks.forecasting.config import ForecastConfig
from tests.tables import make_sine_frame


def read_documented_source():
    page = (Path(__file__).parents[2] / "docs" / "development.md").read_text()
    return re.search(r"## Adding a model.*?```python\n(.*?)```", page, re.DOTALL)[1]


def test_documented_model_has_fewer_than_60_lines():
    assert len(read_documented_source().splitlines()) < 60


def test_documented_model_trains_and_reloads(tmp_path, monkeypatch):
    source_path = tmp_path / "residual.py"
    source_path.write_text(read_documented_source())
    monkeypatch.setitem(ForecastConfig.models, "residual", runpy.run_path(str(source_path))["ResidualConfig"])
    frame = make_sine_frame()

    forecaster = jaxts.fit(frame, 4, model="residual", lookback=14, refit=False, overrides=["model.width=32"])
    forecaster.save(tmp_path / "run")

    assert forecaster.metrics["test"]["mse"] < 0.15 * forecaster.metrics["baselines"]["repeat"]["test"]["mse"]
    assert jaxts.load(tmp_path / "run").predict().equals(forecaster.predict())
