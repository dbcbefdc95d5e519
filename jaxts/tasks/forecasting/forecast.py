"""Forecasts in the data's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float64

from jaxts.data.panel import Panel
from jaxts.data.windows import Windows
from jaxts.evaluation.distribution import Distribution, ScoreQuantiles, parse_level, parse_quantile

DEFAULT_LEVELS = (80, 95)

WindowValues = Float64[np.ndarray, "windows horizon channels"]


@dataclass(frozen=True, eq=False)
class Forecast:
    """The forecasts of some `windows` of a `panel`, which holds the rows of their horizons too."""

    panel: Panel
    windows: Windows
    distribution: Distribution
    score_quantiles: ScoreQuantiles

    @property
    def points(self) -> WindowValues:
        """The point forecasts."""
        return self.distribution.points

    @property
    def actual(self) -> WindowValues:
        """The panel's values over each horizon."""
        return self.panel.values[self.windows.origins[:, None] + np.arange(self.points.shape[1])]

    def select(self, indices: np.ndarray) -> Self:
        """Return the forecasts of the windows at `indices`."""
        return replace(self, windows=self.windows.select(indices), distribution=self.distribution.select(indices))

    def replace_arrays(self, **arrays: np.ndarray) -> Self:
        """Return a copy with other fields of `distribution`."""
        return replace(self, distribution=self.distribution._replace(**arrays))

    def compute_quantiles(self, levels: Sequence[float]) -> Float64[np.ndarray, "windows horizon channels levels"]:
        """Return the quantiles at `levels`, which are fractions."""
        return self.distribution.compute_quantiles(self.score_quantiles, [parse_quantile(level) for level in levels])

    def compute_interval(self, level: float) -> tuple[WindowValues, WindowValues]:
        """Return the bounds of the central interval at `level` percent, widened if need be to hold the points."""
        levels = (100 + np.array([-1, 1]) * parse_level(level)) / 200
        bounds = self.distribution.compute_quantiles(self.score_quantiles, levels.tolist())
        return np.minimum(bounds[..., 0], self.points), np.maximum(bounds[..., 1], self.points)

    def compute_coverage(self) -> dict[str, float]:
        """Return, by level, the fraction of the observed `actual` values that lie in the default intervals."""
        actual = self.actual
        is_observed = np.isfinite(actual - self.points)
        intervals = {str(level): self.compute_interval(level) for level in DEFAULT_LEVELS}
        return {
            level: float(((lower <= actual) & (actual <= upper))[is_observed].mean())
            for level, (lower, upper) in intervals.items()
        }

    def to_frame(
        self, levels: Sequence[float] = DEFAULT_LEVELS, is_backtest: bool = False, quantiles: Sequence[float] = ()
    ) -> pd.DataFrame:
        """Return a row for each window, channel and step, with intervals at `levels` percent and any `quantiles`.

        A backtest also has the columns `cutoff` and `actual`.
        """
        window, channel, step = np.indices(self.points.swapaxes(1, 2).shape).reshape(3, -1)
        origins = self.windows.origins[window]
        columns = {
            "unique_id": np.array(self.panel.ids, object)[self.windows.series[window]],
            "target": np.array(self.panel.channels, object)[channel],
            "ds": self.panel.times[origins + step],
        }
        values = {"forecast": self.points}
        if is_backtest:
            columns["cutoff"] = self.panel.times[origins - 1]
            values = {"actual": self.actual} | values
        for level in sorted(set(map(parse_level, levels))):
            values[f"lo-{level:g}"], values[f"hi-{level:g}"] = self.compute_interval(level)
        for level in sorted(set(map(parse_quantile, quantiles))):
            values[f"q-{level:g}"] = self.compute_quantiles([level])[..., 0]
        return pd.DataFrame(columns | {name: array[window, step, channel] for name, array in values.items()})
