"""BTSF's two views of a series: along time, and along frequency."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Initializer
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxts import kernels
from jaxts.kernels.reference.convolution import Lengths, Steps
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule

Positions = Float[Array, "batch positions width"]

FIRST_KERNEL_SIZE = 7
KERNEL_SIZE = 3


def compute_receptive_field(block_count: int) -> int:
    """Return the number of steps that a temporal encoder with `block_count` blocks sees at once."""
    return FIRST_KERNEL_SIZE + sum((KERNEL_SIZE - 1) * KERNEL_SIZE**block for block in range(1, block_count + 1))


class Convolution(PrecisionModule):
    """A sum of linear maps of the input at several delays.

    Attributes:
        features: The number of outputs.
        delays: How many steps back each tap reads. With no negative delay, the convolution is causal.
        weight_init: By default uniform, with a variance that keeps the input's.
    """

    features: int
    delays: Sequence[int]
    weight_init: Initializer | None = None

    @nn.compact
    def __call__(self, inputs: Steps, bin_count: int | None = None, lengths: Lengths = None) -> Steps:
        """Convolve `inputs`. With `bin_count`, return only the maxima in that many parts of each of the `lengths`."""
        shape = len(self.delays), inputs.shape[-1], self.features
        weight = self.create_param("weight", self.weight_init or uniform(shape[0] * shape[1] / 3), shape)
        bias = self.create_param("bias", uniform(100), (self.features,))
        inputs = inputs.astype(self.dtype)
        if bin_count:
            return kernels.convolve_and_pool(inputs, weight, tuple(self.delays), bin_count, lengths) + bias
        return kernels.convolve(inputs, weight, tuple(self.delays)) + bias


class TemporalEncoder(PrecisionModule):
    """Dilated causal convolutions with residual connections. Its fields are those of `BTSF`.

    Every layer's output is pooled to `bins` positions, and with `present` its last step is one more.
    """

    width: int
    blocks: int
    bins: int
    present: bool

    @nn.compact
    def __call__(self, values: Steps, lengths: Lengths) -> Positions:
        hidden = Convolution(self.width, range(FIRST_KERNEL_SIZE), _initialize_sparse, name="first", **self.dtypes)(
            values
        )
        outputs = [hidden]
        last_positions = []
        for block in range(1, self.blocks + 1):
            delays = tuple(tap * KERNEL_SIZE**block for tap in range(KERNEL_SIZE))
            convolution = Convolution(self.width, delays, name=f"block{block}", **self.dtypes)
            if block == self.blocks and not self.present:  # Only the maxima of the last block are read.
                last_positions.append(convolution(nn.relu(hidden), self.bins, lengths))
            else:
                outputs.append(convolution(nn.relu(hidden)))
                hidden += outputs[-1]
        if self.present:
            last_positions = [_get_last_step(output, lengths) for output in outputs]
        pooled = [kernels.max_pool(output, self.bins, lengths) for output in outputs]
        return jnp.concatenate(pooled + last_positions, axis=1)


class SpectralEncoder(PrecisionModule):
    """Convolutions over the logarithm of the amplitude spectrum. Its fields are those of `BTSF`."""

    width: int
    bands: int
    segment: int

    @nn.compact
    def __call__(self, values: Steps, lengths: Lengths) -> Positions:
        spectrum = jnp.log1p(compute_amplitudes(jax.lax.stop_gradient(values), self.segment, lengths))
        hidden = Convolution(self.width, (-1, 0, 1), name="first", **self.dtypes)(spectrum)
        hidden += Convolution(self.width, (-1, 0, 1), name="block", **self.dtypes)(nn.relu(hidden))
        return kernels.max_pool(hidden, self.bands)


def compute_amplitudes(values: Steps, segment: int, lengths: Lengths) -> Float[Array, "batch frequencies channels"]:
    """Return the amplitude spectrum of `values`, with the power summed over parts of `segment` steps.

    It is normalized by each series' number of steps, which `lengths` may shorten.
    """
    batch_size, step_count, channel_count = values.shape
    padded = jnp.pad(values.swapaxes(1, 2).astype(jnp.float32), ((0, 0), (0, 0), (0, -step_count % segment)))
    spectrum = jnp.fft.rfft(padded.reshape(batch_size, channel_count, -1, segment))
    power = (jnp.square(spectrum.real) + jnp.square(spectrum.imag)).sum(2)
    return jnp.sqrt(power / (step_count if lengths is None else lengths[:, None, None])).swapaxes(1, 2)


def _get_last_step(hidden: Steps, lengths: Lengths) -> Positions:
    return hidden[:, -1:] if lengths is None else jnp.take_along_axis(hidden, lengths[:, None, None] - 1, axis=1)


def _initialize_sparse(key: Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Array:
    """Draw filters of unit norm that each favor a few channels, so that a channel of low variance still counts."""
    draws = uniform(1)(key, (shape[0] + 1, *shape[1:]))
    weight = draws[1:] * jnp.square(draws[0])
    return (weight * jax.lax.rsqrt(jnp.square(weight).sum((0, 1)) + 1e-30)).astype(dtype)
