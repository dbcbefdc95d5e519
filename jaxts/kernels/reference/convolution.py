"""Convolution and pooling of [batch, steps, features]."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Steps = Float[Array, "batch steps features"]
Weight = Float[Array, "taps inputs features"]
Lengths = Int[Array, " batch"] | None


def delay_steps(inputs: Array, delay: int, axis: int = 1) -> Array:
    """Shift `inputs` along `axis`, so that step `t` holds step `t - delay`, or zero where there is none."""
    delay = max(-inputs.shape[axis], min(delay, inputs.shape[axis]))
    padding = [(0, 0, 0)] * inputs.ndim
    padding[axis] = delay, -delay, 0
    return jax.lax.pad(inputs, jnp.zeros((), inputs.dtype), padding)


def convolve(inputs: Steps, weight: Weight, delays: tuple[int, ...]) -> Steps:
    """Sum a linear map of `inputs` at each of the `delays`. With no negative delay, the convolution is causal."""
    return jnp.einsum("btki,kio->bto", jnp.stack([delay_steps(inputs, delay) for delay in delays], axis=2), weight)


def split_into_bins(inputs: Steps, bin_count: int, lengths: Lengths) -> tuple[Array, Array]:
    """Return [batch, bins, steps, features] with minus infinity outside each bin, and the step of each entry."""
    batch_size, step_count, feature_count = inputs.shape
    steps = jnp.arange(step_count)
    if lengths is None and step_count % bin_count == 0:
        return inputs.reshape(batch_size, bin_count, -1, feature_count), steps.reshape(bin_count, -1, 1)
    length = step_count if lengths is None else lengths[:, None, None]
    bins = jnp.arange(bin_count)[:, None]
    is_inside = (steps >= bins * length // bin_count) & (steps * bin_count < (bins + 1) * length)
    return jnp.where(is_inside[..., None], inputs[:, None], -jnp.inf), steps[:, None]


def max_pool(inputs: Steps, bin_count: int, lengths: Lengths = None) -> Float[Array, "batch bins features"]:
    """Return the largest value in each of `bin_count` equal parts of a series' length, which `lengths` may shorten.

    A step on a border is in both parts. Implementations may divide the gradient differently among equal values.
    """
    return split_into_bins(inputs, bin_count, lengths)[0].max(2)


def convolve_and_pool(
    inputs: Steps, weight: Weight, delays: tuple[int, ...], bin_count: int, lengths: Lengths
) -> Float[Array, "batch bins features"]:
    """Return `max_pool` of `convolve`, for a convolution whose steps nothing else reads."""
    return max_pool(convolve(inputs, weight, delays), bin_count, lengths)
