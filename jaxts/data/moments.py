"""Mergeable summary statistics of each series and channel."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float64, Int64

# Relative to the values' magnitude, the largest range that a few float64 operations on a constant can produce.
_ROUNDING_RANGE = 16 * np.finfo(np.float64).eps
_MAX_BLOCK_CELLS = 2**21

Statistic = Float64[np.ndarray, "*series channels"]


class Moments(NamedTuple):
    """Statistics of the values that are not NaN. Where `value_count` is 0, `minimum` and `maximum` are NaN."""

    value_count: Statistic
    mean: Statistic
    squared_error_sum: Statistic
    minimum: Statistic
    maximum: Statistic

    @classmethod
    def from_segments(cls, values: Float64[np.ndarray, "rows channels"], bounds: Int64[np.ndarray, " bounds"]) -> Self:
        """Summarize each segment `values[bounds[i]:bounds[i + 1]]`. `bounds` is sorted, and segments may be empty."""
        lengths = np.diff(bounds)
        is_filled = lengths > 0
        statistics = np.zeros((len(cls._fields), len(lengths), values.shape[1]))
        statistics[-2:] = np.nan
        if is_filled.any():
            values = values[bounds[0] : bounds[-1]]
            block_width = max(1, _MAX_BLOCK_CELLS // len(values))
            for start in range(0, values.shape[1], block_width):
                columns = slice(start, start + block_width)
                statistics[:, is_filled, columns] = _summarize_segments(values[:, columns], lengths[is_filled])
        return cls(*statistics)

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of values together."""
        value_count = self.value_count + other.value_count
        mean_difference = other.mean - self.mean
        shift = mean_difference * (other.value_count / value_count.clip(1))
        return Moments(
            value_count,
            self.mean + shift,
            self.squared_error_sum + other.squared_error_sum + self.value_count * shift * mean_difference,
            np.fmin(self.minimum, other.minimum),
            np.fmax(self.maximum, other.maximum),
        )

    def select(self, index: object) -> "Moments":
        """Apply a NumPy index to every statistic."""
        return Moments(*(statistic[index] for statistic in self))  # type: ignore[call-overload]

    @property
    def magnitude(self) -> Statistic:
        """The largest absolute value."""
        return np.maximum(np.abs(self.minimum), np.abs(self.maximum))

    @property
    def is_constant(self) -> Bool[np.ndarray, "*series channels"]:
        """Whether there are values, and they differ only by rounding."""
        return self.maximum - self.minimum <= _ROUNDING_RANGE * self.magnitude

    @property
    def standard_deviation(self) -> Statistic:
        """The population standard deviation: 0 for a constant, and NaN without values."""
        variance = self.squared_error_sum / np.where(self.value_count > 0, self.value_count, np.nan)
        return np.where(self.is_constant, 0, np.sqrt(variance))


def _summarize_segments(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts = lengths.cumsum() - lengths
    is_missing = np.isnan(values)
    value_count = np.add.reduceat(~is_missing, starts, dtype=np.int64)
    minimum = np.fmin.reduceat(values, starts)
    maximum = np.fmax.reduceat(values, starts)
    # Summing the distances from the minimum keeps the precision of values with a large offset.
    errors = values - minimum.repeat(lengths, axis=0)
    errors[is_missing] = 0
    mean_distance = np.add.reduceat(errors, starts) / value_count.clip(1)
    errors -= mean_distance.repeat(lengths, axis=0)
    errors[is_missing] = 0
    squared_error_sum = np.add.reduceat(np.square(errors, out=errors), starts)
    return np.stack([value_count, np.nan_to_num(minimum) + mean_distance, squared_error_sum, minimum, maximum])
