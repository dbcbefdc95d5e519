"""TimeCMA's channel-wise cross-modality attention (Liu et al., 2025)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.layers.dropout import Dropout
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule
from jaxts.layers.transformer import ATTENTION, LayerNorm

Signal = Float[Array, "batch channels dimensions"]


class ChannelLinear(PrecisionModule):
    """A linear map of the channel axis to `features` outputs."""

    features: int

    @nn.compact
    def __call__(self, inputs: Signal) -> Signal:
        channel_count = inputs.shape[1]
        weight = self.create_param("weight", uniform(channel_count), (self.features, channel_count))
        bias = self.create_param("bias", uniform(channel_count), (self.features,))
        # A copy for each example, sharded like the batch, saves transposing the inputs.
        weights = weight + jnp.zeros_like(inputs[:, :1, :1])
        return weights @ inputs + bias[:, None]


class CrossModalityAttention(PrecisionModule):
    """Each dimension of the series attends to the dimensions of the prompts, with the channels as their features.

    Without prompts, only the residual path is left. `feedforward` is the hidden width of the network that follows.
    """

    feedforward: int

    @nn.compact
    def __call__(self, series: Signal, prompts: Signal | None, dropout: Dropout) -> Signal:
        channel_count = series.shape[1]
        linear = partial(ChannelLinear, **self.dtypes)
        # Over one channel a norm would leave nothing, and over two only a sign.
        norm = partial(LayerNorm, reduction_axes=1 if channel_count > 2 else 2, feature_axes=1, **self.dtypes)

        input_norm = norm(name="norm1")
        series = input_norm(series)
        if prompts is not None:
            prompts = input_norm(prompts)
            query = linear(features=channel_count, name="query")(series) * channel_count**-0.5
            key = linear(features=channel_count, name="key")(prompts)
            value = linear(features=channel_count, name="value")(prompts)
            similarity = nn.softmax(jnp.einsum("bcs,bcp->bsp", query, key))
            self.sow("intermediates", ATTENTION, similarity)
            retrieved = jnp.einsum("bcp,bsp->bcs", value, dropout(similarity, 0))
            series += dropout(dropout(linear(features=channel_count, name="out")(retrieved), 1), 2)

        series = norm(name="norm2")(series)
        hidden = dropout(nn.gelu(linear(features=self.feedforward, name="linear1")(series), approximate=False), 3)
        return series + dropout(linear(features=channel_count, name="linear2")(hidden), 4)
