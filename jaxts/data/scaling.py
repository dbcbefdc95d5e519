"""Standardization of each series and channel."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int64

from jaxts.data.moments import Moments
from jaxts.data.panel import Panel


@dataclass(frozen=True, eq=False)
class Scaler:
    """The mean and population deviation of each series and channel, in float64 so that large offsets lose nothing.

    A constant channel has a deviation of 1. A channel without values has a mean of NaN, which masks it.
    """

    mean: Float64[np.ndarray, "series channels"]
    deviation: Float64[np.ndarray, "series channels"]

    @classmethod
    def from_moments(cls, moments: Moments) -> "Scaler":
        """Build the scaler of the values that `moments` summarizes."""
        mean = np.where(moments.value_count > 0, moments.mean, np.nan)
        return cls(mean, np.where(moments.is_constant, 1, moments.standard_deviation))

    @classmethod
    def from_arrays(cls, arrays: list[Float64[np.ndarray, "rows channels"]]) -> "Scaler":
        """Fit one series to each array."""
        bounds = np.cumsum([0, *map(len, arrays)])
        return cls.from_moments(Moments.from_segments(np.concatenate(arrays), bounds))

    def select(self, index: object) -> "Scaler":
        """Apply a NumPy index to the means and the deviations."""
        return Scaler(self.mean[index], self.deviation[index])  # type: ignore[call-overload]

    def replace_where(self, mask: Bool[np.ndarray, "series channels"], other: "Scaler") -> "Scaler":
        """Return a copy with the entries of `other` where `mask` is true."""
        return Scaler(np.where(mask, other.mean, self.mean), np.where(mask, other.deviation, self.deviation))

    def stack_units(self, channel_count: int) -> Float32[np.ndarray, "series channels 2"]:
        """Return the mean and the deviation of the first `channel_count` channels."""
        return np.nan_to_num(np.stack([self.mean, self.deviation], -1)[:, :channel_count]).astype(np.float32)

    def standardize(self, panel: Panel) -> Float32[np.ndarray, "rows channels"]:
        """Return the panel's values in standardized units."""
        scaled = np.empty(panel.values.shape, np.float32)
        for series, (start, end) in enumerate(zip(panel.bounds, panel.bounds[1:], strict=False)):
            scaled[start:end] = (panel.values[start:end] - self.mean[series]) / self.deviation[series]
        return scaled

    def restore(
        self, scaled: Float[np.ndarray, "windows steps channels"], series: Int64[np.ndarray, " windows"]
    ) -> Float64[np.ndarray, "windows steps channels"]:
        """Convert standardized values of the first channels back to the data's units."""
        columns = series, None, slice(scaled.shape[-1])
        return scaled * self.deviation[columns] + self.mean[columns]
