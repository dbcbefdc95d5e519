"""Output heads: what a forecaster's outputs mean, and the loss that trains them. All values are standardized."""

from collections.abc import Hashable
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln, ndtri
from jaxtyping import Array, Float

from jaxts.layers.elementwise_losses import LossFunction, compute_elementwise_loss

HeadName = Literal["point", "quantile", "student_t", "negative_binomial"]

Parameters = Float[Array, "*targets parameters"]
Values = Float[Array, "*targets"]
Levels = Float[Array, " levels"]
Quantiles = Float[Array, "*targets levels"]

_QUANTILE_LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975], np.float32)
_NORMAL_SCORES = np.array([NormalDist().inv_cdf(level) for level in _QUANTILE_LEVELS.tolist()], np.float32)
_MIN_DEGREES_OF_FREEDOM = 3.0
_EXACT_COUNT_LIMIT = 128


class OutputHead(Hashable, Protocol):
    """The meaning of a module's output, which has `parameter_count` values for each target."""

    @property
    def parameter_count(self) -> int:
        """The size of the output's last axis."""

    def compute_loss(self, parameters: Parameters, targets: Values) -> Values:
        """Return the loss of each target."""

    def compute_mean(self, parameters: Parameters) -> Values:
        """Return the point forecast."""

    def compute_quantiles(self, parameters: Parameters, levels: Levels) -> Quantiles:
        """Return the quantiles at `levels`, before any calibration."""


class HeadInputs(NamedTuple):
    """What a head's parameters are built from.

    Attributes:
        location: A model's point forecast.
        scale: A rough size of its error.
        outputs: Unconstrained values, of which zeros give a reasonable distribution.
        units: The mean and the standard deviation of the scaler, if the head needs them.
    """

    location: Values
    scale: Values
    outputs: Parameters
    units: Float[Array, "... 2"] | None


@dataclass(frozen=True)
class PointHead:
    """The output is the forecast itself, without an axis of parameters, and is trained by an elementwise `loss`."""

    loss: str | LossFunction = "mae"
    parameter_count: ClassVar[int] = 1

    def compute_loss(self, parameters: Values, targets: Values) -> Values:
        return compute_elementwise_loss(self.loss, parameters, targets)

    def compute_mean(self, parameters: Values) -> Values:
        return parameters

    def compute_quantiles(self, parameters: Values, levels: Levels) -> Quantiles:
        return jnp.repeat(parameters[..., None], len(levels), -1)


@dataclass(frozen=True)
class QuantileHead:
    """Seven ordered quantiles under the pinball loss. Others are linear in the normal score of their level."""

    parameter_count: ClassVar[int] = len(_QUANTILE_LEVELS)

    def build_parameters(self, inputs: HeadInputs) -> Parameters:
        """The location is the median, and the gaps between quantiles start as those of a normal distribution."""
        gaps = _make_positive(inputs.outputs[..., 1:]) * np.diff(_NORMAL_SCORES) * inputs.scale[..., None]
        offsets = jnp.cumulative_sum(gaps, axis=-1, include_initial=True)
        return inputs.location[..., None] + offsets - offsets[..., self.parameter_count // 2, None]

    def compute_loss(self, parameters: Parameters, targets: Values) -> Values:
        return compute_pinball_loss(parameters, targets, _QUANTILE_LEVELS)

    def compute_mean(self, parameters: Parameters) -> Values:
        probabilities = np.diff(np.r_[0, (_QUANTILE_LEVELS[1:] + _QUANTILE_LEVELS[:-1]) / 2, 1])
        return (parameters * probabilities).sum(-1)

    def compute_quantiles(self, parameters: Parameters, levels: Levels) -> Quantiles:
        scores = ndtri(levels)
        known_scores = jnp.asarray(_NORMAL_SCORES)
        indices = (jnp.searchsorted(known_scores, scores) - 1).clip(0, self.parameter_count - 2)
        fractions = (scores - known_scores[indices]) / jnp.diff(known_scores)[indices]
        return parameters[..., indices] + fractions * jnp.diff(parameters)[..., indices]


@dataclass(frozen=True)
class StudentTHead:
    """The location, the scale and the degrees of freedom of Student's t-distribution, under its log-likelihood."""

    parameter_count: ClassVar[int] = 3

    def build_parameters(self, inputs: HeadInputs) -> Parameters:
        """There are at least 3 degrees of freedom, so that the mean and the variance exist."""
        scale = inputs.scale * _make_positive(inputs.outputs[..., 1])
        degrees_of_freedom = _MIN_DEGREES_OF_FREEDOM + 3 * _make_positive(inputs.outputs[..., 2])
        return jnp.stack([inputs.location, scale, degrees_of_freedom], -1)

    def compute_loss(self, parameters: Parameters, targets: Values) -> Values:
        location, scale, degrees_of_freedom = jnp.unstack(parameters, axis=-1)
        return -jax.scipy.stats.t.logpdf(targets, degrees_of_freedom, location, scale)

    def compute_mean(self, parameters: Parameters) -> Values:
        return parameters[..., 0]

    def compute_quantiles(self, parameters: Parameters, levels: Levels) -> Quantiles:
        """Use the Cornish-Fisher expansion, to the fourth power of the inverse degrees of freedom."""
        location, scale, degrees_of_freedom = jnp.split(parameters, 3, axis=-1)
        z = ndtri(levels)
        terms = [
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        ]
        return location + scale * (z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1)))


@dataclass(frozen=True)
class NegativeBinomialHead:
    """Counts, under the log-likelihood. The parameters are the mean count, the dispersion and the scaler's `units`.

    The variance is `mean + mean**2 / dispersion`.
    """

    parameter_count: ClassVar[int] = 4

    def build_parameters(self, inputs: HeadInputs) -> Parameters:
        """The mean is the location, smoothly kept above zero."""
        assert inputs.units is not None
        offset, deviation = jnp.unstack(jnp.broadcast_to(inputs.units, (*inputs.location.shape, 2)), axis=-1)
        softness = 0.1 * deviation
        mean = softness * (jax.nn.softplus((inputs.location * deviation + offset) / softness) + 1e-3)
        excess_deviation = inputs.scale * deviation * _make_positive(inputs.outputs[..., 1])
        dispersion = 0.05 + 1 / (jnp.square(excess_deviation / (mean + deviation / 2)) + 1e-4)
        return jnp.stack([mean, dispersion, offset, deviation], -1)

    def compute_loss(self, parameters: Parameters, targets: Values) -> Values:
        mean, dispersion, offset, deviation = jnp.unstack(parameters, axis=-1)
        counts = jnp.maximum(targets * deviation + offset, 0)
        log_coefficient = -betaln(dispersion, counts + 1) - jnp.log(counts + dispersion)
        return dispersion * jnp.log1p(mean / dispersion) + counts * jnp.log1p(dispersion / mean) - log_coefficient

    def compute_mean(self, parameters: Parameters) -> Values:
        return (parameters[..., 0] - parameters[..., 2]) / parameters[..., 3]

    def compute_quantiles(self, parameters: Parameters, levels: Levels) -> Quantiles:
        """Sum the probabilities of small counts, and beyond them use the Wilson-Hilferty approximation of a gamma."""
        mean, dispersion, offset, deviation = jnp.split(parameters, 4, axis=-1)
        log_odds = -jnp.log1p(dispersion / mean)

        def add_count(count: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            log_probability, cumulative, quantiles = state
            cumulative += jnp.exp(log_probability)
            log_probability += jnp.log((count + dispersion) / (count + 1)) + log_odds
            return log_probability, cumulative, quantiles + (cumulative < levels)

        state = -dispersion * jnp.log1p(mean / dispersion), jnp.zeros_like(mean), jnp.zeros_like(mean * levels)
        counts = jax.lax.fori_loop(0, _EXACT_COUNT_LIMIT, add_count, state)[2]
        variance = (1 / mean + 1 / dispersion) / 9
        approximate_counts = mean * (1 - variance + ndtri(levels) * jnp.sqrt(variance)) ** 3
        counts = jnp.where(counts < _EXACT_COUNT_LIMIT, counts, jnp.maximum(approximate_counts.round(), counts))
        return (counts - offset) / deviation


DistributionHead = QuantileHead | StudentTHead | NegativeBinomialHead
DISTRIBUTION_HEADS: dict[str, DistributionHead] = {
    "quantile": QuantileHead(),
    "student_t": StudentTHead(),
    "negative_binomial": NegativeBinomialHead(),
}


def compute_pinball_loss(quantiles: Quantiles, targets: Values, levels: np.ndarray) -> Values:
    """Return twice the mean pinball loss of the `quantiles` at `levels`."""
    errors = targets[..., None] - quantiles
    return 2 * jnp.maximum(levels * errors, (levels - 1) * errors).mean(-1)


def _make_positive(outputs: Array) -> Array:
    """Map 0 to about 1."""
    return jax.nn.softplus(outputs) / np.log(2) + 1e-3
