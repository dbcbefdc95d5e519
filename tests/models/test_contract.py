"""What every forecasting model, including "auto", must do."""

from functools import cache

import jax
import numpy as np
import pytest

from jaxts.runs.execution import run_config
from jaxts.runs.saved_models import load_predictor
from jaxts.tasks.forecasting.config import ForecastConfig
from tests.tables import get_small_model_keys, make_sine_frame, make_small_config


@pytest.fixture(scope="module", params=ForecastConfig.models)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def train_model(name, backbone, tmp_path_factory):
    """Trains the model once for each channel count, and returns the result and any run directory."""

    @cache
    def train(channels):
        config = make_small_config("DataFrame", "train.epochs=5", model=get_small_model_keys(name, backbone))
        run_directory = tmp_path_factory.mktemp(name) if channels > 1 else None
        return run_config(config, run_directory, frame=make_sine_frame(channels=channels), quiet=True)

    return train


def test_contract_covers_auto():
    assert "auto" in ForecastConfig.models


@pytest.mark.parametrize("channels", [1, 3])
def test_model_trains_on_every_device(channels, train_model):
    result, _ = train_model(channels)

    assert result.metrics["devices"] == jax.local_device_count()


@pytest.mark.parametrize("channels", [1, 3])
def test_model_forecasts_sine_wave(name, channels, train_model):
    result, _ = train_model(channels)
    expected = make_sine_frame(304, channels, noise=0).iloc[300:, 1:]

    points = result.predictor.predict().points

    assert points.shape == (1, 4, channels)
    if name != "repeat":
        assert result.metrics["test"]["mse"] < 0.15 * result.metrics["baselines"]["repeat"]["test"]["mse"]
        np.testing.assert_allclose(points[0], expected, atol=0.7)


def test_reloaded_model_gives_same_forecast(train_model):
    result, run_directory = train_model(3)

    loaded = load_predictor(run_directory)
    forecast = loaded.predict(loaded.read_recent_rows(make_sine_frame(channels=3)))

    assert forecast.to_frame([80]).equals(result.predictor.predict().to_frame([80]))
