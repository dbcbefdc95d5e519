"""The meaning of Chronos-2's output."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxts.layers.output_heads import Levels, Parameters, Quantiles, Values, compute_pinball_loss


@dataclass(frozen=True)
class ArcsinhQuantileHead:
    """Quantiles at `levels` of `arcsinh((value - mean) / deviation)`, followed by that mean and deviation."""

    levels: tuple[float, ...]

    @property
    def parameter_count(self) -> int:
        return len(self.levels) + 2

    def compute_loss(self, parameters: Parameters, targets: Values) -> Values:
        """Return the pinball loss of the scaled targets."""
        scaled_targets = jnp.arcsinh((targets - parameters[..., -2]) / parameters[..., -1])
        return compute_pinball_loss(parameters[..., :-2], scaled_targets, np.array(self.levels, np.float32))

    def compute_mean(self, parameters: Parameters) -> Values:
        """Return the median, which is the model's point forecast."""
        return self.compute_quantiles(parameters, jnp.array([0.5]))[..., 0]

    def compute_quantiles(self, parameters: Parameters, levels: Levels) -> Quantiles:
        """Interpolate between the model's own quantiles, which may cross."""
        positions = jnp.interp(levels, jnp.array(self.levels), jnp.arange(len(self.levels), dtype=jnp.float32))
        weights = jax.nn.relu(1 - jnp.abs(positions[:, None] - np.arange(len(self.levels))))
        return jnp.sinh((parameters[..., None, :-2] * weights).sum(-1)) * parameters[..., -1:] + parameters[..., -2:-1]
