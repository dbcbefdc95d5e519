"""What a window shows about the size of its forecast's errors. The functions take NumPy or JAX arrays."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxts.data.windows import DataSpec

_RECENT_STEP_COUNT = 8
_MIN_HISTORY_LENGTH = 32
_MAX_HISTORY_LENGTH = 1024
# Fewer values than this do not show that a series is made of whole numbers.
_MIN_INTEGER_COUNT = 8
_MAX_LEVEL_RATIO = 10.0
_MAX_COUNT_NOISE = 3.0

WindowChannels = Float[Any, "windows 1 channels"]
WindowMask = Bool[Any, "windows 1 channels"]
StepValues = Float[Any, "windows horizon channels"]


class Support(NamedTuple):
    """The values that each of some series and channels can take."""

    is_nonnegative: Any
    is_integer: Any

    @classmethod
    def from_segments(cls, values: Float[np.ndarray, "rows channels"], bounds: np.ndarray) -> "Support":
        """Return what the rows between each pair of `bounds` show."""
        return cls(*(~np.logical_or.reduceat(mask, bounds[:-1]) for mask in _find_violations(values)))


class WindowStatistics(NamedTuple):
    """The rows before some origins, in standardized units.

    Attributes:
        volatility: The mean absolute change of a step, over the lookback.
        recent_volatility: The same for each observed value of the last few steps.
        long_volatility: The same for those of `get_history_length` steps.
        seasonal_volatility: The mean absolute change over a season, in those steps.
        mean: The mean of those steps.
        evidence: From 0 to 1, how far enough values were observed to trust the above.
        scaler_mean: The scaler's mean, in the data's units.
        deviation: The scaler's standard deviation.
    """

    volatility: WindowChannels
    recent_volatility: WindowChannels
    long_volatility: WindowChannels
    seasonal_volatility: WindowChannels
    mean: WindowChannels
    evidence: WindowChannels
    scaler_mean: WindowChannels
    deviation: WindowChannels
    is_nonnegative: WindowMask
    is_integer: WindowMask

    def compute_levels(self, points: StepValues) -> StepValues:
        """Return the distance of the standardized `points` above the data's zero, or 0 for those below it."""
        return (points + self.scaler_mean / self.deviation).clip(0, None)


class Histories(NamedTuple):
    """Rows, and for each window its origin and the first row of its series.

    Attributes:
        values: Standardized, with missing values filled.
        raw_values: In the data's units, with NaN where missing.
    """

    values: Float[Any, "rows channels"]
    raw_values: Float[Any, "rows channels"]
    origins: Int[Any, " windows"]
    starts: Int[Any, " windows"]


def get_history_length(spec: DataSpec) -> int:
    """Return the number of rows that the statistics of a window depend on."""
    return max(spec.lookback, _MIN_HISTORY_LENGTH, min(2 * spec.season, _MAX_HISTORY_LENGTH)) + 1


def compute_window_statistics(
    histories: Histories, spec: DataSpec, scaler_mean: Any, deviation: Any, support: Support
) -> WindowStatistics:
    """Return the statistics of the windows of `histories`.

    Args:
        histories: The windows.
        spec: Their sizes.
        scaler_mean: The scaler's mean for each window and channel.
        deviation: Its standard deviation.
        support: What rows other than those of `histories` showed, for each window and channel.
    """
    values, raw_values, origins, starts = histories
    xp = values.__array_namespace__()
    history_length = get_history_length(spec)

    def accumulate(terms: Any) -> Any:
        return xp.cumulative_sum(terms, axis=0, dtype=float, include_initial=True)

    def sum_rows(sums: Any, row_count: int, lag: int = 0) -> tuple[Any, Any]:
        """Sum the terms of the last `row_count` rows before each origin. Term `i` belongs to row `i + lag`."""
        ends = xp.maximum(origins - lag, starts).clip(0, len(sums) - 1)
        first_rows = xp.maximum(ends - row_count, starts).clip(0, len(sums) - 1)
        return (sums[ends] - sums[first_rows])[:, None], (ends - first_rows)[:, None, None]

    observed_sums = accumulate(~xp.isnan(raw_values))

    def average_changes(sums: Any, row_count: int, lag: int = 1) -> Any:
        """Missing values add no change, so they do not count."""
        total, count = sum_rows(sums, row_count, lag)
        return total / xp.maximum(xp.minimum(count, sum_rows(observed_sums, row_count)[0]), 1)

    change_sums = accumulate(abs(values[1:] - values[:-1]))
    total, count = sum_rows(change_sums, spec.lookback, 1)
    volatility = total / xp.maximum(count, 1)
    recent_volatility = average_changes(change_sums, _RECENT_STEP_COUNT)
    long_volatility = average_changes(change_sums, history_length - 1)
    seasonal_volatility = long_volatility
    if 1 < spec.season < min(history_length, len(values)):
        change_sums = accumulate(abs(values[spec.season :] - values[: -spec.season]))
        seasonal_changes = average_changes(change_sums, history_length - spec.season, spec.season)
        has_season = (origins - starts > spec.season)[:, None, None]
        seasonal_volatility = xp.where(has_season, seasonal_changes, long_volatility)
    observed_count = sum_rows(observed_sums, history_length)[0]
    total, count = sum_rows(accumulate(values), history_length)
    is_nonnegative, is_integer = (
        (sum_rows(accumulate(mask), len(values))[0] == 0) & is_supported[:, None]
        for mask, is_supported in zip(_find_violations(raw_values), support, strict=True)
    )
    return WindowStatistics(
        volatility,
        recent_volatility,
        long_volatility,
        seasonal_volatility,
        mean=total / xp.maximum(count, 1),
        evidence=((observed_count - 1) / min(_RECENT_STEP_COUNT - 1, spec.lookback)).clip(0, 1),
        scaler_mean=scaler_mean[:, None],
        deviation=deviation[:, None],
        is_nonnegative=is_nonnegative,
        is_integer=is_integer & (observed_count >= _MIN_INTEGER_COUNT),
    )


def compute_scale_features(statistics: WindowStatistics, points: StepValues) -> list[Any]:
    """Return nonnegative quantities to which the errors of `points` may be proportional. Their order is stored."""
    xp = points.__array_namespace__()
    levels = statistics.compute_levels(points)

    def compute_level_ratio(reference: Any) -> Any:
        reference_level = statistics.compute_levels(reference)
        ratio = (levels / (reference_level + 1e-6)).clip(0, _MAX_LEVEL_RATIO)
        return xp.where(statistics.is_nonnegative & (reference_level > 0), ratio, 1)

    poisson_noise = xp.sqrt(levels / statistics.deviation).clip(0, _MAX_COUNT_NOISE)
    return [
        xp.ones_like(statistics.mean),
        statistics.volatility,
        statistics.recent_volatility,
        statistics.long_volatility,
        statistics.seasonal_volatility,
        statistics.seasonal_volatility * compute_level_ratio(statistics.mean),
        compute_level_ratio(xp.zeros_like(statistics.mean)),
        xp.where(statistics.is_nonnegative & statistics.is_integer, poisson_noise, statistics.long_volatility),
    ]


def _find_violations(values: Any) -> tuple[Any, Any]:
    """Return masks of the negative and of the fractional `values`. NaN is neither."""
    return values < 0, abs(values - values.round()) > 0
