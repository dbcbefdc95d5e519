"""SCINet's filters on a GPU."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.kernels.reference import scinet as reference
from jaxts.kernels.reference.scinet import FilterPair, Nodes

# Below this many multiplications, a matrix product takes less time than its launch.
_MAX_ELEMENTWISE_MULTIPLICATIONS = 2**21


def apply_filter_pair(
    filters: FilterPair, even: Nodes, odd: Nodes, seeds: Array | None, dropout_rate: float
) -> tuple[Nodes, Nodes]:
    """See `reference.scinet.apply_filter_pair`. Small filters, and those of one channel, are multiply-adds."""
    channel_count = even.shape[-3]
    multiplication_count = filters.first.size * math.prod(even.shape[-2:])
    is_elementwise = channel_count == 1 or multiplication_count <= _MAX_ELEMENTWISE_MULTIPLICATIONS
    convolve = _convolve_elementwise if is_elementwise else reference.convolve_steps
    return reference.apply_filter_pair(filters, even, odd, seeds, dropout_rate, convolve)


def _convolve_elementwise(weights: Array, inputs: Array) -> Array:
    """XLA fuses this with the shifts, so no copy of the inputs is written for each tap."""
    tap_count = weights.shape[-2]
    step_count = inputs.shape[-2] - tap_count + 1
    products = (
        weights[..., tap, :, None, None] * inputs[..., None, :, tap : tap + step_count, :] for tap in range(tap_count)
    )
    return jnp.sum(sum(products), axis=-3)
