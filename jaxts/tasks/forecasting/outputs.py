"""From a module's outputs for some windows to forecasts with distributions."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxts.data.panel import Panel
from jaxts.data.scaling import Scaler
from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.evaluation.calibration import Calibration, PointForecasts
from jaxts.evaluation.error_scale import Histories, Support, compute_window_statistics
from jaxts.kernels.compilation import compile_function
from jaxts.layers.output_heads import OutputHead, PointHead
from jaxts.tasks.forecasting.forecast import Forecast


class ModelOutputs(NamedTuple):
    """Standardized `points`, and with a distribution's head the distances from them to its two deciles."""

    points: Any
    spreads: Any = None

    @classmethod
    def from_head(cls, head: OutputHead, outputs: Any) -> "ModelOutputs":
        """Interpret a module's `outputs`, which are NumPy or JAX arrays."""
        if isinstance(head, PointHead):
            return cls(outputs)
        if isinstance(outputs, np.ndarray):
            points, *spreads = map(np.asarray, _summarize_compiled(head, outputs))
        else:
            points, *spreads = _summarize_distributions(head, outputs)
        return cls(points, tuple(spreads))


class ScaledTable(NamedTuple):
    """A table from which windows are forecast.

    Attributes:
        targets: Its targets, in the data's units.
        rows: The same, standardized by `scaler`.
        support: What other rows showed of each series, if there were any.
    """

    targets: Panel
    rows: PanelArrays
    scaler: Scaler
    spec: DataSpec
    support: Support | None = None

    def describe_forecasts(self, windows: Windows, outputs: ModelOutputs) -> PointForecasts:
        """Return `outputs` with the statistics of their `windows`."""
        series = windows.series
        scaler = self.scaler.select(np.s_[series, : self.spec.channels])
        histories = Histories(self.rows.values, self.targets.values, windows.origins, windows.bounds[series])
        masks = [mask[series] for mask in self.support] if self.support else np.ones((2, *scaler.mean.shape), bool)
        statistics = compute_window_statistics(histories, self.spec, scaler.mean, scaler.deviation, Support(*masks))
        return PointForecasts(outputs.points, statistics, outputs.spreads)

    def build_forecast(self, windows: Windows, forecasts: PointForecasts, calibration: Calibration) -> Forecast:
        """Return the `forecasts` of `windows` in the data's units, with their distributions."""
        statistics = forecasts.statistics
        last_values = self.targets.values[windows.origins - 1, None]
        standardized_last_values = (last_values - statistics.scaler_mean) / statistics.deviation
        # A forecast that repeats the last value gets it exactly, and not as float32 rounds it.
        repeats_last_value = forecasts.points == standardized_last_values.astype(np.float32)
        points = np.where(repeats_last_value, last_values, self.scaler.restore(forecasts.points, windows.series))
        distribution = calibration.build_distribution(forecasts, points)
        return Forecast(self.targets, windows, distribution, calibration.score_quantiles)


def _summarize_distributions(head: OutputHead, parameters: Any) -> tuple[Any, Any, Any]:
    points = head.compute_mean(parameters)
    lower, upper = jnp.unstack(head.compute_quantiles(parameters, jnp.array([0.1, 0.9])), axis=-1)
    return points, jnp.maximum(points - lower, 0), jnp.maximum(upper - points, 0)


_summarize_compiled = compile_function(_summarize_distributions)
