import numpy as np
import pytest

from jaxts.data.config import DataConfig
from jaxts.data.dataset_registry import NAMED_DATASETS
from jaxts.data.sources import load_source
from jaxts.models import BASELINES, DLinear
from jaxts.models.least_squares import Ridge, fit_least_squares, iterate_examples
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.fitting import TrainingContext
from jaxts.training.config import TrainConfig
from tests.files import require_data_file
from tests.tables import make_sine_frame


def compute_test_mse(name, data):
    fitted = TrainingContext(data, BASELINES[name](), TrainConfig(), 0).fit_model()
    return fitted.sum_errors("test").compute_means()["mse"]


def create_data(frame, lookback, horizon):
    return ForecastData.from_source(load_source(DataConfig(source="DataFrame"), frame), lookback, horizon)


@pytest.mark.parametrize(
    ("name", "lookback", "horizon", "window_count", "repeat_mse", "linear_mse"),
    [
        ("etth1", 48, 24, 2857, 1.2220, 0.3175),
        ("etth1", 96, 48, 2833, 1.2675, 0.3426),
        ("etth1", 336, 168, 2713, 1.3249, 0.3982),
        ("etth1", 96, 96, 2785, 1.2944, 0.3840),
        ("etth1", 336, 96, 2785, 1.2944, 0.3708),
        ("etth2", 48, 24, 2857, 0.2712, 0.1781),
        ("ili", 36, 24, 170, 6.2133, 2.5035),
        ("exchange", 96, 96, 1422, 0.0811, 0.0814),
    ],
)
def test_baselines_reproduce_known_scores(name, lookback, horizon, window_count, repeat_mse, linear_mse):
    require_data_file(NAMED_DATASETS[name].file)
    data = ForecastData.from_source(load_source(DataConfig(source=name)), lookback, horizon)

    assert len(data.origins["test"]) == window_count
    assert compute_test_mse("repeat", data) == pytest.approx(repeat_mse, abs=6e-5)
    assert compute_test_mse("linear", data) == pytest.approx(linear_mse, abs=6e-5)


def test_seasonal_naive_reads_beyond_lookback():
    assert compute_test_mse("seasonal_naive", create_data(make_sine_frame(noise=0), 3, 10)) < 1e-10


def test_linear_fit_ignores_missing_targets():
    frame = make_sine_frame(2000, 1)
    missing_rows = np.flatnonzero(np.random.default_rng(0).random(1400) < 0.3)[1:]
    frame.loc[missing_rows, "c0"] = np.nan
    data = create_data(frame, 14, 4)
    dataset = data.create_dataset(data.get_windows(BASELINES["linear"]())["train"])
    inputs, targets, mask = (np.concatenate(arrays) for arrays in zip(*iterate_examples(dataset), strict=True))
    weights_by_step = [
        np.linalg.lstsq(inputs[is_observed], targets[is_observed, step], 1e-6)[0]
        for step, is_observed in enumerate(mask.T)
    ]

    weights = fit_least_squares(dataset, Ridge())

    np.testing.assert_allclose(inputs @ weights, inputs @ np.stack(weights_by_step, 1), atol=0.01)


def test_dlinear_maps_trend_and_remainder_separately():
    values = np.float32([0, 0, 3, 6]).reshape(1, 4, 1)
    params = {
        "trend": {"kernel": np.eye(4), "bias": np.zeros(4)},
        "remainder": {"kernel": 10 * np.eye(4), "bias": np.zeros(4)},
    }

    forecast = DLinear(4, kernel=3).apply({"params": params}, values)

    np.testing.assert_allclose(forecast.ravel(), [0, -9, 3, 15], atol=1e-5)
