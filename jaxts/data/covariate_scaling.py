"""Units for covariates that mean the same in every series, since all series share a covariate's weights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Float64, Int64

from jaxts.data.moments import Moments

# A series whose covariate is this many times larger or smaller than the typical one is taken to use another unit.
_UNIT_RATIO = 10.0
# Effects are extrapolated up to this many widths of the fitted range beyond it.
_MAX_EXTRAPOLATION = 5.0
# A gain's prior is normal, with a mean of 1 and this variance.
_GAIN_VARIANCE = 0.25
_MAX_GAIN = 10.0

PerSeries = Float64[np.ndarray, "series covariates"]
PerCovariate = Float64[np.ndarray, " covariates"]


@dataclass(frozen=True, eq=False)
class CovariateUnits:
    """The unit of each covariate, which does not depend on how often or how far it moves in one series.

    Attributes:
        deviation: The standard deviation within series, pooled over all series at the typical magnitude.
        magnitude: The median over series of the largest absolute value.
        is_relative: Whether the covariate is positive in most series, like a price or a count of visits. Its unit is
            then proportional to each series' magnitude. That of a flag or a discount is the same in all series.
    """

    deviation: PerCovariate
    magnitude: PerCovariate
    is_relative: Bool[np.ndarray, " covariates"]

    @classmethod
    def from_moments(cls, moments: Moments) -> Self:
        """Fit the units to the moments of each series' covariates."""
        magnitude = np.array([_compute_typical_magnitude(column) for column in moments.magnitude.T])
        is_relative = 2 * (moments.minimum > 0).sum(0) > (moments.value_count > 0).sum(0)
        sizes = cls(np.ones_like(magnitude), magnitude, is_relative).compute_deviations(moments)
        variance_sum = np.nansum(moments.value_count * np.square(moments.standard_deviation / sizes), axis=0)
        deviation = np.sqrt(variance_sum / moments.value_count.sum(0).clip(1))
        return cls(np.where(deviation > 0, deviation, magnitude), magnitude, is_relative)

    def compute_deviations(self, moments: Moments) -> PerSeries:
        """Return the divisor of each covariate in the series that `moments` describes."""
        ratio = moments.magnitude / self.magnitude
        has_own_unit = (ratio > 0) & (self.is_relative | (ratio > _UNIT_RATIO) | (ratio < 1 / _UNIT_RATIO))
        return self.deviation * np.where(has_own_unit, ratio, 1)


def _compute_typical_magnitude(magnitudes: Float64[np.ndarray, " series"]) -> float:
    nonzero = magnitudes[magnitudes > 0]
    return float(np.quantile(nonzero, 0.5, method="lower")) if len(nonzero) else 1.0


def limit_covariates(values: Any, fitted_range: Float[np.ndarray, "2 covariates"]) -> Any:
    """Replace each value that is far outside `fitted_range` by the nearest end of the range.

    An effect that was fitted to noise, such as the rounding of a fixed price, must not be multiplied by the thousands
    of deviations that the first real change amounts to. `values` is a standardized NumPy or JAX array.
    """
    low, high = fitted_range.astype(np.float32)
    clipped = values.clip(low, high)
    is_near = abs(values - clipped) <= _MAX_EXTRAPOLATION * (high - low)
    return values.__array_namespace__().where(is_near, values, clipped)


def estimate_gains(
    targets: Float[np.ndarray, "rows channels"],
    covariates: Float[np.ndarray, "rows covariates"],
    segments: Int64[np.ndarray, "segments 3"],
    is_pooled: Bool[np.ndarray, " series"],
) -> PerSeries:
    """Estimate how strongly each series responds to each known covariate, relative to the shared response.

    Targets are standardized per series, so equal effects in the data's units differ in standardized units. Changes of
    the targets are regressed on changes of the covariates, and a series with little evidence keeps a gain near 1.

    Args:
        targets: Standardized, with NaN where missing.
        covariates: Likewise.
        segments: The series index, start row and end row of each range of rows to use.
        is_pooled: Whether each series contributes to the shared response.
    """
    series_count = len(is_pooled)
    covariate_count = covariates.shape[1]
    gram = np.zeros((series_count, covariate_count, covariate_count))
    cross = np.zeros((series_count, covariate_count, targets.shape[1]))
    square_sum = np.zeros((series_count, targets.shape[1]))
    row_count = np.zeros(series_count)
    for series, start, end in segments.tolist():
        x = np.nan_to_num(np.diff(covariates[start:end].astype(np.float64), axis=0))
        y = np.diff(targets[start:end].astype(np.float64), axis=0)
        is_missing = np.isnan(y)
        is_complete = (is_missing == is_missing.all(0)).all(1)
        x = x[is_complete]
        y = np.nan_to_num(y[is_complete])
        gram[series] += x.T @ x
        cross[series] += x.T @ y
        square_sum[series] += np.square(y).sum(0)
        row_count[series] += len(x)

    shared_effect = np.linalg.pinv(gram[is_pooled].sum(0), hermitian=True) @ cross[is_pooled].sum(0)
    residual_sum = square_sum - (cross * (np.linalg.pinv(gram, hermitian=True) @ cross)).sum(1)
    degrees_of_freedom = (row_count - covariate_count - 2).clip(0)[:, None]
    precision = np.where(square_sum > 0, degrees_of_freedom / (residual_sum.clip(0) + 1e-6 * square_sum + 1e-30), 0)
    matrix = gram * np.einsum("ic,sc,jc->sij", shared_effect, precision, shared_effect)
    vector = np.einsum("sic,sc,ic->si", cross, precision, shared_effect)
    prior_precision = np.eye(covariate_count) / _GAIN_VARIANCE
    gains = np.linalg.solve(matrix + prior_precision, vector[..., None] + 1 / _GAIN_VARIANCE)[..., 0]
    return gains.clip(1 / _MAX_GAIN, _MAX_GAIN)
