"""Calibrated forecast distributions, and their quantiles. The arrays may be NumPy's or JAX's."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Float64, Int

from jaxts.errors import JaxtsError
from jaxts.evaluation.error_scale import StepValues, WindowMask

INTERVAL_LEVELS = np.concatenate([np.arange(100.0), [99.5, 99.9]])
QUANTILE_LEVELS = 0.5 + np.concatenate([-INTERVAL_LEVELS[:0:-1], INTERVAL_LEVELS]) / 200
"""The levels at which the quantiles of scores are stored: the bounds of the intervals at `INTERVAL_LEVELS`."""

# The quantiles of a series of whole numbers are rounded where its mean error is below this.
_MAX_ROUNDED_SCALE = 5.0

ScoreQuantiles = Float64[np.ndarray, "levels strata horizon"]


def parse_level(level: float | str) -> float:
    """Return an interval's `level` in percent as a number, or raise `JaxtsError`."""
    with suppress(ValueError, TypeError):
        if 1 <= float(level) <= INTERVAL_LEVELS[-1]:
            return float(level)
    raise JaxtsError(f"A level is a percentage from 1 to {INTERVAL_LEVELS[-1]}, such as 80; got {level}.")


def parse_quantile(level: float | str) -> float:
    """Return a quantile's `level` as a number, or raise `JaxtsError`."""
    with suppress(ValueError, TypeError):
        if 0.0005 <= float(level) <= 0.9995:
            return float(level)
    raise JaxtsError(f"A quantile is a fraction from 0.0005 to 0.9995, such as 0.9; got {level}.")


class Distribution(NamedTuple):
    """The distributions of some forecasts, in the data's units.

    A quantile is the center plus a quantile of its stratum's scores, times the scale on that score's side.

    Attributes:
        points: The point forecasts.
        centers: The model's own forecasts.
        lower_scales: The expected size of an error below them.
        upper_scales: The expected size of one above.
        strata: Each forecast's index on the second axis of the scores' quantiles.
    """

    points: StepValues
    centers: StepValues
    lower_scales: StepValues
    upper_scales: StepValues
    strata: Int[Any, "windows horizon channels"]
    is_nonnegative: WindowMask
    is_integer: WindowMask

    def select(self, indices: np.ndarray) -> "Distribution":
        """Return the distributions of the windows at `indices`."""
        return Distribution(*(array[indices] for array in self))

    def compute_quantiles(
        self, score_quantiles: ScoreQuantiles, levels: Sequence[float]
    ) -> Float[Any, "windows horizon channels levels"]:
        """Return the quantiles at `levels`. They never decrease with the level."""
        xp = self.points.__array_namespace__()
        steps = np.arange(self.points.shape[1])[:, None]
        is_rounded = self.is_integer & (self.upper_scales < _MAX_ROUNDED_SCALE)
        quantiles = []
        for level in levels:
            scores = xp.asarray(_interpolate_scores(score_quantiles, level))[self.strata, steps]
            values = self.centers + scores * xp.where(scores < 0, self.lower_scales, self.upper_scales)
            values = xp.where(is_rounded, values.round() + 0.0, values)  # Adding zero removes the sign of -0.
            quantiles.append(xp.where(self.is_nonnegative & (values < 0), 0, values))
        return xp.stack(quantiles, axis=-1)


def _interpolate_scores(score_quantiles: ScoreQuantiles, level: float) -> Float64[np.ndarray, "strata horizon"]:
    position = float(np.interp(level, QUANTILE_LEVELS, np.arange(len(QUANTILE_LEVELS))))
    index = min(int(position), len(QUANTILE_LEVELS) - 2)
    lower = score_quantiles[index]
    upper = score_quantiles[index + 1]
    return np.minimum(lower + (position - index) * (upper - lower), upper)
