"""A convolution of three evenly spaced taps, with four products for two steps in place of six (Winograd, 1980)."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.kernels.reference.convolution import Steps, Weight

_MIN_INPUT_FEATURES = 32
_MAX_WORK_FRACTION = 0.85


def suits_winograd(inputs: Steps, delays: tuple[int, ...]) -> bool:
    """Return whether the form saves work. Steps are paired a dilation apart, so a long one wastes it on padding."""
    _, step_count, input_count = inputs.shape
    if len(delays) != 3 or delays[0] + delays[2] != 2 * delays[1] or input_count < _MIN_INPUT_FEATURES:
        return False
    padded_count = step_count + -step_count % (2 * abs(delays[1] - delays[0]))
    return 2 * padded_count <= _MAX_WORK_FRACTION * 3 * step_count


def convolve_winograd(inputs: Steps, weight: Weight, delays: tuple[int, ...]) -> Steps:
    """See `reference.convolution.convolve`. An output is rounded from its own three steps, so it stays causal."""
    batch_size, step_count, input_count = inputs.shape
    dilation = abs(delays[1] - delays[0])
    left = max(delays)
    early, middle, late = weight if delays[0] == left else weight[::-1]
    padded = jnp.pad(inputs, ((0, 0), (left, -step_count % (2 * dilation) + 2 * dilation - left), (0, 0)))
    pairs = padded.reshape(batch_size, -1, 2, dilation, input_count)
    a, b, c, d = pairs[:, :-1, 0], pairs[:, :-1, 1], pairs[:, 1:, 0], pairs[:, 1:, 1]

    def multiply(values: Array, matrix: Array) -> Array:
        return (values.reshape(-1, input_count) @ matrix).reshape(batch_size, -1, 1, dilation, matrix.shape[1])

    plus = multiply(b + c, (early + middle + late) / 2)
    minus = multiply(c - b, (early - middle + late) / 2)
    outputs = jnp.concatenate([multiply(a - c, early) + plus + minus, plus - minus + multiply(d - b, late)], 2)
    return outputs.reshape(batch_size, -1, weight.shape[2])[:, :step_count]
