import jax
import numpy as np
import pytest

from jaxts.data.config import DataConfig
from jaxts.data.sources import load_source
from jaxts.data.windows import Windows
from jaxts.evaluation.evaluator import Evaluator
from jaxts.models.baselines import SeasonalNaive
from jaxts.runtime.sharding import create_mesh
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.training.batch_layout import BatchLayout
from tests.tables import make_sine_frame

LOOKBACK = 14
HORIZON = 4


@pytest.mark.parametrize(
    ("device_count", "microbatch_count", "microbatch_size"), [(1, 1, 1), (1, 3, 5), (2, 2, 7), (2, 1, 500)]
)
def test_errors_cover_every_observed_target_for_any_batch_layout(device_count, microbatch_count, microbatch_size):
    frame = make_sine_frame()
    frame.loc[250:260, "c1"] = np.nan
    data = ForecastData.from_source(load_source(DataConfig(source="DataFrame"), frame), LOOKBACK, HORIZON)
    layout = BatchLayout(create_mesh(jax.local_devices()[:device_count]), "cpu", microbatch_count, microbatch_size)
    evaluator = Evaluator(SeasonalNaive(HORIZON), LOOKBACK, HORIZON, layout)
    actual = evaluator.sum_errors({}, data.rows, Windows(data.origins["test"], data.table.bounds)).compute_means()

    values = frame[["c0", "c1"]] / frame[["c0", "c1"]][:210].std(ddof=0)
    filled = values.ffill()
    errors = np.array([values[origin : origin + HORIZON] - filled.iloc[origin - 1] for origin in range(240, 297)])
    assert actual == pytest.approx({"mse": np.nanmean(errors**2), "mae": np.nanmean(np.abs(errors))}, rel=1e-5)
