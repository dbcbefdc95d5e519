"""Reversible normalization of each window (Kim et al., 2022)."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.layers.precision import PrecisionModule

Steps = Float[Array, "batch steps channels"]


def compute_moments(values: Any, axis: int) -> tuple[Any, Any]:
    """Return the mean of NumPy or JAX `values` along `axis`, and a standard deviation that is never zero."""
    mean = values.mean(axis, keepdims=True)
    return mean, values.__array_namespace__().sqrt(((values - mean) ** 2).mean(axis, keepdims=True) + 1e-5)


class InstanceNorm(PrecisionModule):
    """Standardizes each window and channel over time. Returns the result, and a function that reverses it in float32.

    Attributes:
        affine: Whether each channel has a learned weight and bias.
    """

    affine: bool = True

    @nn.compact
    def __call__(self, values: Steps) -> tuple[Steps, Callable[[Steps], Steps]]:
        mean, standard_deviation = compute_moments(values.astype(jnp.float32), axis=1)
        shape = values.shape[-1:]
        weight = self.param("weight", nn.initializers.ones, shape, self.param_dtype) if self.affine else 1.0
        bias = self.param("bias", nn.initializers.zeros, shape, self.param_dtype) if self.affine else 0.0
        scale = standard_deviation / weight
        normalized = (values - mean) / scale + bias
        return normalized.astype(self.dtype), lambda forecast: (forecast - bias) * scale + mean
