"""Convolution and pooling on a CPU."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.kernels.cpu.winograd import convolve_winograd, suits_winograd
from jaxts.kernels.reference.convolution import Lengths, Steps, Weight, split_into_bins

# From this many steps on, the gradient of a pooled convolution is computed from the selected steps alone.
_MIN_SPARSE_STEPS = 512


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(inputs: Steps, weight: Weight, delays: tuple[int, ...]) -> Steps:
    """See `reference.convolution.convolve`."""
    if suits_winograd(inputs, delays):
        return convolve_winograd(inputs, weight, delays)
    return (_stack_taps(inputs, delays) @ weight.reshape(-1, weight.shape[-1])).reshape(*inputs.shape[:2], -1)


def _convolve_backward(
    delays: tuple[int, ...], residuals: tuple[Array, Array], cotangent: Steps
) -> tuple[Array, Array]:
    """Only the input is kept, not its delayed copies, and the cotangent's copies serve both products."""
    inputs, weight = residuals
    input_count = inputs.shape[-1]
    taps = _stack_taps(cotangent, (-delay for delay in delays))
    input_gradient = (taps @ weight.swapaxes(1, 2).reshape(-1, input_count)).reshape(inputs.shape)
    if input_count < cotangent.shape[-1]:
        return input_gradient, (_stack_taps(inputs, delays).T @ cotangent.reshape(len(taps), -1)).reshape(weight.shape)
    weight_gradient = inputs.reshape(-1, input_count).T @ taps
    return input_gradient, weight_gradient.reshape(input_count, len(delays), -1).swapaxes(0, 1)


convolve.defvjp(lambda inputs, weight, delays: (convolve(inputs, weight, delays), (inputs, weight)), _convolve_backward)


def _stack_taps(inputs: Steps, delays: Iterable[int]) -> Float[Array, "rows taps"]:
    batch_size, step_count, _ = inputs.shape
    delays = [max(-step_count, min(delay, step_count)) for delay in delays]
    left = max(delays)
    padded = jnp.pad(inputs, ((0, 0), (left, -min(delays)), (0, 0)))
    taps = [padded[:, left - delay :][:, :step_count] for delay in delays]
    return jnp.concatenate(taps, -1).reshape(batch_size * step_count, -1)


def max_pool(inputs: Steps, bin_count: int, lengths: Lengths = None) -> Array:
    """See `reference.convolution.max_pool`. Only the steps of the maxima are kept for the gradient."""
    return _max_pool(inputs, lengths, bin_count, inputs.shape[1])


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _max_pool(inputs: Steps, lengths: Lengths, bin_count: int, step_count: int) -> Array:
    return split_into_bins(inputs, bin_count, lengths)[0].max(2)


def _find_maxima(inputs: Steps, lengths: Lengths, bin_count: int, *_: int) -> tuple[Array, Array]:
    """Return the maxima and their steps. Two plain reductions find them faster than `argmax`."""
    bins, steps = split_into_bins(inputs, bin_count, lengths)
    maxima = bins.max(2)
    return maxima, jnp.where(bins == maxima[:, :, None], steps.astype(jnp.float32), 0).max(2)


def _max_pool_backward(bin_count: int, step_count: int, maximum_steps: Array, cotangent: Array) -> tuple[Array, None]:
    batch_size, _, feature_count = cotangent.shape
    indices = jnp.arange(batch_size)[:, None, None], maximum_steps.astype(jnp.int32), jnp.arange(feature_count)
    zeros = jnp.zeros((batch_size, step_count, feature_count), cotangent.dtype)
    return zeros.at[indices].add(cotangent, mode="promise_in_bounds"), None


_max_pool.defvjp(_find_maxima, _max_pool_backward)


def convolve_and_pool(
    inputs: Steps, weight: Weight, delays: tuple[int, ...], bin_count: int, lengths: Lengths
) -> Array:
    """See `reference.convolution.convolve_and_pool`."""
    if inputs.shape[1] < _MIN_SPARSE_STEPS:
        return max_pool(convolve(inputs, weight, delays), bin_count, lengths)
    return _convolve_and_pool(inputs, weight, lengths, delays, bin_count)


@partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _convolve_and_pool(
    inputs: Steps, weight: Weight, lengths: Lengths, delays: tuple[int, ...], bin_count: int
) -> Array:
    return max_pool(convolve(inputs, weight, delays), bin_count, lengths)


def _convolve_and_pool_forward(
    inputs: Steps, weight: Weight, lengths: Lengths, delays: tuple[int, ...], bin_count: int
) -> Any:
    maxima, maximum_steps = _find_maxima(convolve(inputs, weight, delays), lengths, bin_count)
    return maxima, (inputs, weight, maximum_steps)


def _convolve_and_pool_backward(
    delays: tuple[int, ...], bin_count: int, residuals: tuple[Array, ...], cotangent: Array
) -> Any:
    """Only the steps of the maxima have a gradient, so its cost does not grow with the length."""
    inputs, weight, maximum_steps = residuals
    steps = maximum_steps.astype(jnp.int32)[..., None] - jnp.array(delays)
    cotangent = jnp.where((steps >= 0) & (steps < inputs.shape[1]), cotangent[..., None], 0)[..., None]
    indices = jnp.arange(len(inputs))[:, None, None, None], steps.clip(0, inputs.shape[1] - 1)
    updates = cotangent * weight.transpose(2, 0, 1)
    input_gradient = jnp.zeros_like(inputs).at[indices].add(updates, mode="promise_in_bounds")
    return input_gradient, (cotangent * inputs[indices]).sum((0, 1)).transpose(1, 2, 0), None


_convolve_and_pool.defvjp(_convolve_and_pool_forward, _convolve_and_pool_backward)
