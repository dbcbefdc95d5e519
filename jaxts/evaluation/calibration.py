"""Split conformal calibration of any model's errors."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Float64

from jaxts.evaluation.distribution import QUANTILE_LEVELS, Distribution, ScoreQuantiles
from jaxts.evaluation.error_scale import StepValues, WindowStatistics, compute_scale_features

# The weights of the first features, which apply as far as there are too few errors to fit others.
_PRIOR_WEIGHTS = (0.3, 0.0, 0.0, 0.7)
_PRIOR_HEAD_WEIGHT = 1.0
# With this many horizons of errors, fitted weights and the prior count equally. So do skewed and symmetric scores.
_PRIOR_HORIZON_COUNT = 20
_MAX_FITTED_ERRORS = 2**16
_FIT_ITERATIONS = 100
# In fitting a scale, a larger score counts as this.
_MAX_SCORE = 6.0
# A step with fewer errors than this is pooled with its neighbors.
_MIN_ERROR_COUNT = 400
_MIN_STRATUM_SIZE = 1500
_MAX_STRATUM_COUNT = 8
_MAX_STRATUM_STEPS = 2**11
# Raises the levels for a short validation part, by as much as brought the 80% interval to 80% on development tables.
_LEVEL_INFLATION = 2.0
# The score of an outcome of zero is stretched by this, so that a quantile among such outcomes is exactly zero.
_ZERO_STRETCH = 1.25


class PointForecasts(NamedTuple):
    """Standardized forecasts, with what is known about their errors.

    Attributes:
        spreads: If the model has an output head, the distances from `points` to its lower and its upper decile.
    """

    points: StepValues
    statistics: WindowStatistics
    spreads: tuple[StepValues, StepValues] | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """The scale of a model's errors, and the quantiles of the scores: the errors over that scale.

    The scale is a weighted sum of `compute_scale_features` and of any head's spread, times a factor for the step and
    channel. The field names are stored.

    Attributes:
        typical_features: The mean of each feature, by which it is divided.
        weights: The weight of each feature at each step.
        step_factors: The factor of each step and channel.
        stratum_edges: Forecasts are stratified by their scale relative to their level, on which the skew depends.
        score_quantiles: At `QUANTILE_LEVELS`.
        mean_scores: The score of the point forecast in each stratum: 0, unless a median is moved to the mean.
    """

    typical_features: Float64[np.ndarray, "features channels"]
    weights: Float64[np.ndarray, "features horizon"]
    step_factors: Float64[np.ndarray, "horizon channels"]
    stratum_edges: Float64[np.ndarray, " strata"]
    score_quantiles: ScoreQuantiles
    mean_scores: Float64[np.ndarray, " strata"]

    @classmethod
    def from_errors(
        cls,
        forecasts: PointForecasts,
        actual: Float[np.ndarray, "windows horizon channels"],
        horizon_count: float = np.inf,
        is_median: bool = False,
    ) -> Self:
        """Fit the calibration on data that the model was not fitted to.

        Args:
            forecasts: The forecasts of some windows.
            actual: Their standardized targets, with NaN where missing.
            horizon_count: How many horizons fit end to end among their origins. Overlapping windows share their
                errors, so a short part shows fewer of the large ones than its size suggests.
            is_median: Whether the model forecasts the median.
        """
        statistics = forecasts.statistics
        points = _clip_points(forecasts)
        errors = actual - points
        is_observed = np.isfinite(errors)
        evidence = 1 / (1 + _PRIOR_HORIZON_COUNT / horizon_count)

        features = compute_scale_features(statistics, points)
        if forecasts.spreads:
            features.append(np.where(errors < 0, *forecasts.spreads))
        typical_features = np.stack([_average_observed(feature, is_observed) for feature in features]) + 1e-6
        features = _normalize_features(features, typical_features, statistics)
        prior_weights = np.zeros((len(features), 1))
        prior_weights[: len(_PRIOR_WEIGHTS), 0] = _PRIOR_WEIGHTS
        prior_weights[-1] = _PRIOR_HEAD_WEIGHT * bool(forecasts.spreads)
        sizes = np.abs(errors) / (_average_observed(np.abs(errors), is_observed) + 1e-9)
        weights = evidence * _fit_weights(features, sizes) + (1 - evidence) * prior_weights / prior_weights.sum()

        scales = _mix_features(features, weights)
        step_factors = _compute_step_factors(np.abs(errors) / scales)
        scales *= step_factors
        scores = errors / scales

        relative_scales = _compute_relative_scales(statistics, points, scales)
        stratum_edges = _choose_stratum_edges(relative_scales[is_observed], errors.shape[1])
        strata = _find_strata(stratum_edges, relative_scales)
        is_zero = statistics.is_nonnegative & (statistics.compute_levels(actual) < 1e-5)
        scores = np.where(is_zero, _ZERO_STRETCH * scores, scores)
        score_quantiles = np.stack(
            [
                _compute_score_quantiles(np.where(strata == index, scores, np.nan), horizon_count, evidence, is_median)
                for index in range(len(stratum_edges))
            ],
            1,
        )
        return cls(
            typical_features, weights, step_factors, stratum_edges, score_quantiles, np.zeros(len(stratum_edges))
        )

    @classmethod
    def from_format_1(cls, usual_volatility: np.ndarray, usual_error: np.ndarray, quantiles: np.ndarray) -> Self:
        """Convert the symmetric calibration of format 1, which has two features and one stratum."""
        horizon, channel_count = usual_error.shape
        return cls(
            typical_features=np.stack([np.ones(channel_count), usual_volatility]),
            weights=np.repeat(np.array([[0.3], [0.7]]), horizon, 1),
            step_factors=usual_error,
            stratum_edges=np.array([-np.inf]),
            score_quantiles=np.concatenate([-quantiles[:0:-1], np.zeros((1, horizon)), quantiles[1:]])[:, None],
            mean_scores=np.zeros(1),
        )

    def fit_means(self, distribution: Distribution, actual: Float[np.ndarray, "windows horizon channels"]) -> Self:
        """Return a calibration whose points add up to the `actual` values of `distribution`, in each stratum."""
        errors = actual - distribution.centers
        is_observed = np.isfinite(errors)
        error_sums, scale_sums = (
            np.bincount(distribution.strata[is_observed], values[is_observed], len(self.mean_scores))
            for values in (errors, distribution.upper_scales)
        )
        return replace(self, mean_scores=error_sums / np.where(scale_sums > 0, scale_sums, np.inf))

    def build_distribution(self, forecasts: PointForecasts, restored_points: StepValues) -> Distribution:
        """Return the distributions of `forecasts`, whose points are `restored_points` in the data's units."""
        statistics = forecasts.statistics
        points = _clip_points(forecasts)
        xp = points.__array_namespace__()
        features = compute_scale_features(statistics, points)[: len(self.weights)]
        scales = []
        for extra_features in [[spread] for spread in forecasts.spreads] if forecasts.spreads else [[]]:
            normalized = _normalize_features(features + extra_features, self.typical_features, statistics)
            scales.append(_mix_features(normalized, self.weights) * self.step_factors)
        relative_scales = _compute_relative_scales(statistics, points, (scales[0] + scales[-1]) / 2)
        scales = [scale * statistics.deviation for scale in scales]
        strata = _find_strata(self.stratum_edges, relative_scales)

        def clip_values(values: StepValues) -> StepValues:
            return xp.where(statistics.is_nonnegative & (values < 0), 0, values)

        centers = clip_values(restored_points)
        shifts = xp.asarray(self.mean_scores)[strata] * scales[-1] if self.mean_scores.any() else 0
        return Distribution(
            points=clip_values(centers + shifts),
            centers=centers,
            lower_scales=scales[0],
            upper_scales=scales[-1],
            strata=strata,
            is_nonnegative=statistics.is_nonnegative,
            is_integer=statistics.is_integer,
        )


def _clip_points(forecasts: PointForecasts) -> StepValues:
    statistics = forecasts.statistics
    xp = forecasts.points.__array_namespace__()
    zero = -statistics.scaler_mean / statistics.deviation
    return xp.where(statistics.is_nonnegative, xp.maximum(forecasts.points, zero), forecasts.points)


def _average_observed(values: np.ndarray, is_observed: np.ndarray) -> Float64[np.ndarray, " channels"]:
    """A channel without observed values gets the mean of the others."""
    sums = np.where(is_observed, values, 0).sum((0, 1))
    counts = is_observed.sum((0, 1))
    return np.where(counts > 0, sums / counts.clip(1), sums.sum() / counts.sum())


def _normalize_features(features: list[Any], typical_features: np.ndarray, statistics: WindowStatistics) -> list[Any]:
    """Divide each feature by its typical value, toward which it is shrunk in a window with few values."""
    evidence = statistics.evidence
    return [
        feature * (evidence / typical) + (1 - evidence)
        for feature, typical in zip(features, typical_features, strict=True)
    ]


def _mix_features(features: list[Any], weights: np.ndarray) -> Any:
    return sum(feature * step_weights[:, None] for feature, step_weights in zip(features, weights, strict=True))


def _fit_weights(features: list[np.ndarray], sizes: np.ndarray) -> Float64[np.ndarray, "features horizon"]:
    """Fit the mean of the error `sizes` by maximum Laplace likelihood, with nonnegative weights that sum to 1.

    Each feature has a weight at the first step and one at the last, between which the others are interpolated.
    """
    horizon = sizes.shape[1]
    indices = np.flatnonzero(np.isfinite(sizes))
    if len(indices) > _MAX_FITTED_ERRORS:
        indices = np.random.default_rng(0).choice(indices, _MAX_FITTED_ERRORS)
    positions = np.unravel_index(indices, sizes.shape)
    fractions = np.sqrt(np.linspace(0, 1, horizon))
    step_bases = np.stack([1 - fractions, fractions])
    inputs = np.stack([np.broadcast_to(feature, sizes.shape)[positions] for feature in features])
    inputs = (inputs[:, None] * step_bases[:, positions[1]]).reshape(-1, len(indices))
    targets = sizes[positions] + 1e-6
    weights = np.full(len(inputs), 1 / len(features))
    for _ in range(_FIT_ITERATIONS):
        scales = weights @ inputs + 1e-9
        scores = np.minimum(targets / scales, _MAX_SCORE)
        weights *= (inputs @ (scores / scales) + 1e-12) / (inputs @ (1 / scales) + 1e-12)
    step_weights = weights.reshape(-1, 2) @ step_bases
    step_weights[0] += 0.01 * step_weights.sum(0)  # A flat window's interval must have some width.
    return step_weights / step_weights.sum(0)


def _compute_step_factors(sizes: np.ndarray) -> Float64[np.ndarray, "horizon channels"]:
    """Return the mean `sizes` of each step and channel, shrunk toward the product of its step's and channel's."""
    sizes = np.minimum(sizes, 2 * _MAX_SCORE * (_average_observed(sizes, np.isfinite(sizes)) + 1e-9))
    sums = np.nansum(sizes, 0)
    counts = np.isfinite(sizes).sum(0)
    overall_mean = sums.sum() / counts.sum() + 1e-9
    channel_means = (sums.sum(0) + 1e-6 * overall_mean) / (counts.sum(0) + 1e-6)
    step_means = ((sums / channel_means).sum(1) + 1) / (counts.sum(1) + 1)
    prior_count = len(sums)
    return (sums + prior_count * step_means[:, None] * channel_means) / (counts + prior_count)


def _compute_relative_scales(statistics: WindowStatistics, points: StepValues, scales: StepValues) -> StepValues:
    """Return values from 0, for a forecast far from zero or one that may be negative, to 1, for a forecast of zero."""
    return statistics.is_nonnegative * scales / (scales + statistics.compute_levels(points))


def _choose_stratum_edges(relative_scales: np.ndarray, horizon: int) -> Float64[np.ndarray, " strata"]:
    """Return the lower edges of strata of about equal size."""
    count = min(len(relative_scales) // _MIN_STRATUM_SIZE, _MAX_STRATUM_COUNT, _MAX_STRATUM_STEPS // horizon)
    if count < 2:
        return np.array([-np.inf])
    edges = np.unique(np.quantile(relative_scales, np.arange(count) / count, method="lower"))
    return np.r_[-np.inf, edges[1:]]


def _find_strata(stratum_edges: np.ndarray, relative_scales: StepValues) -> Any:
    xp = relative_scales.__array_namespace__()
    return sum((relative_scales >= edge for edge in stratum_edges[1:]), xp.zeros(relative_scales.shape, dtype="int8"))


def _compute_score_quantiles(
    scores: np.ndarray, horizon_count: float, evidence: float, is_median: bool
) -> Float64[np.ndarray, "levels horizon"]:
    """Return the quantiles of the signed `scores` with the weight `evidence`, and of their sizes with the rest."""
    sides = np.sign(QUANTILE_LEVELS - 0.5)
    coverages = 1 - (1 - np.abs(2 * QUANTILE_LEVELS - 1)) ** (1 + _LEVEL_INFLATION / horizon_count)
    step_scores = [values[np.isfinite(values)] for values in scores.swapaxes(0, 1)]
    horizon = len(step_scores)
    radius = int(_MIN_ERROR_COUNT * horizon / sum(map(len, step_scores)) / 2 + 0.5)
    quantiles = np.empty((len(QUANTILE_LEVELS), horizon))
    for step in range(horizon):
        pooled = np.concatenate(step_scores[max(0, step - radius) : step + radius + 1])
        pooled = np.sort(pooled if len(pooled) >= _MIN_ERROR_COUNT // 8 else np.concatenate(step_scores))
        upper = _select_ranks(pooled, (1 + coverages) / 2)
        lower = -_select_ranks(-pooled[::-1], (1 + coverages) / 2)
        median = np.median(pooled)
        signed = np.where(sides > 0, upper, np.where(sides < 0, lower, median))
        symmetric = sides * _select_ranks(np.sort(np.abs(pooled)), coverages)
        blend = evidence * signed + (1 - evidence) * symmetric
        # The shift that makes the point the median fades toward the tails, whose coverage it must not change.
        blend -= is_median * evidence * median * (1 - np.abs(2 * QUANTILE_LEVELS - 1) / 0.8).clip(0)
        quantiles[:, step] = _enforce_order(blend, is_median)
    return quantiles


def _select_ranks(sorted_scores: np.ndarray, coverages: np.ndarray) -> np.ndarray:
    """Return the scores that a new one stays below with at least the probabilities in `coverages`."""
    ranks = np.ceil((len(sorted_scores) + 1) * coverages - 1e-9).astype(int)
    return sorted_scores[ranks.clip(1, len(sorted_scores)) - 1]


def _enforce_order(quantiles: np.ndarray, is_median: bool) -> np.ndarray:
    middle = len(quantiles) // 2
    center = 0.0 if is_median else quantiles[middle]
    lower = np.minimum.accumulate(np.r_[center, quantiles[:middle][::-1]])
    upper = np.maximum.accumulate(np.r_[center, quantiles[middle + 1 :]])
    return np.r_[lower[:0:-1], upper]
