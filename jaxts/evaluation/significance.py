"""Whether a difference between two variants is more than chance."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft, stats

CONFIDENCE_LEVEL = 0.95
# The horizons that must fit end to end among the origins, for each degree of freedom.
_HORIZONS_PER_TERM = 3


class Interval(NamedTuple):
    """A mean with its confidence interval."""

    mean: float
    low: float
    high: float


def compute_t_interval(values: Float[np.ndarray, " seeds"]) -> Interval:
    """Return the mean of `values` with its t interval, whose ends are NaN for a single value."""
    mean = float(np.mean(values))
    count = len(values)
    if count == 1:
        return Interval(mean, np.nan, np.nan)
    half_width = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, count - 1) * np.std(values, ddof=1) / count**0.5
    return Interval(mean, mean - half_width, mean + half_width)


def compute_p_value(differences: Float[np.ndarray, "seeds origins"], overlap: float | None) -> float:
    """Return the p-value of a Diebold-Mariano test that the mean difference in loss is 0; NaN with too few origins.

    Origins less than `overlap` apart share targets; None stands for independent cases. So the variance comes from
    the lowest cosine terms alone, against a t distribution (Lazarus, Lewis, Stock and Watson, 2018). A seed's effect is
    the same at every origin, so the variance between seeds is added, less the part that both include.
    """
    seed_count, origin_count = differences.shape
    term_count = origin_count - 1
    if overlap is not None:
        term_count = int(min(0.4 * origin_count ** (2 / 3), origin_count / _HORIZONS_PER_TERM / overlap))
    if term_count < 1:
        return np.nan
    cosine_terms = fft.dct(differences, norm="ortho")[:, 1 : term_count + 1]
    variance = np.square(cosine_terms.mean(0)).mean() / origin_count
    components = [variance]
    degrees_of_freedom = [term_count]
    if seed_count > 1:
        components.append(differences.mean(1).var(ddof=1) / seed_count)
        degrees_of_freedom.append(seed_count - 1)
        shared_variance = cosine_terms.var(0, ddof=1).mean() / origin_count / seed_count
        variance = max(sum(components) - shared_variance, min(components) or max(components))
    if not sum(components):
        return float(differences.mean() == 0)
    # Each component's t distribution is weighted by its variance (Cochran and Cox): Welch's rejects too often here.
    tail_probabilities = stats.t.sf(abs(differences.mean()) / variance**0.5, degrees_of_freedom)
    return float(2 * np.average(tail_probabilities, weights=components))


def apply_holm_correction(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Adjust `p_values` so that the chance of any false finding stays at the level. NaN is no test."""
    test_count = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values)[:test_count]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * (test_count - np.arange(test_count))).clip(max=1)
    return adjusted
