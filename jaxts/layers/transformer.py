"""Attention and a pre-norm Transformer layer, as PyTorch defines them."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.kernels.reference.linear import AffineInputs
from jaxts.layers.dense import Dense
from jaxts.layers.dropout import Dropout
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule

ATTENTION = "attention"
"""The name under which attention weights are sown in "intermediates"."""

LayerNorm = partial(nn.LayerNorm, epsilon=1e-5, use_fast_variance=False)
Tokens = Float[Array, "batch tokens width"]


class DeferredLayerNorm(PrecisionModule):
    """A `LayerNorm` that leaves its scale and bias for the `Dense` layers after it to apply."""

    @nn.compact
    def __call__(self, tokens: Tokens) -> AffineInputs:
        return AffineInputs(
            LayerNorm(use_scale=False, use_bias=False, **self.dtypes)(tokens),
            self.create_param("scale", nn.initializers.ones, tokens.shape[-1:]),
            self.create_param("bias", nn.initializers.zeros, tokens.shape[-1:]),
        )


class Attention(PrecisionModule):
    """Scaled dot-product attention of `tokens` to `memory`, with `heads` heads and no mask."""

    heads: int

    @nn.compact
    def __call__(self, tokens: AffineInputs, memory: Tokens | AffineInputs, dropout: Dropout) -> Tokens:
        width = tokens.shape[-1]
        dense = partial(Dense, width, bias_init=nn.initializers.zeros, **self.dtypes)

        def project(name: str, inputs: Tokens | AffineInputs) -> Float[Array, "batch heads tokens head_width"]:
            # Xavier initialization of the three projections as one matrix.
            outputs = dense(weight_init=uniform(4 * width / 6), name=name)(inputs)
            return outputs.reshape(*inputs.shape[:2], self.heads, -1).swapaxes(1, 2)

        query = project("query", tokens)
        key = project("key", memory)
        value = project("value", memory)
        weights = nn.softmax(query @ key.mT * (width // self.heads) ** -0.5)
        self.sow("intermediates", ATTENTION, weights)
        attended = jnp.swapaxes(dropout(weights, 0) @ value, 1, 2).reshape(tokens.shape)
        return dropout(dense(name="out")(attended), 1)


class TransformerLayer(PrecisionModule):
    """Self-attention, attention to any `memory`, and a ReLU network, each with a norm before it.

    Attributes:
        heads: The number of attention heads.
        feedforward: The hidden width of the ReLU network.
    """

    heads: int
    feedforward: int

    @nn.compact
    def __call__(self, tokens: Tokens, dropout: Dropout, memory: Tokens | None = None) -> Tokens:
        normed = DeferredLayerNorm(name="self_norm", **self.dtypes)(tokens)
        tokens += Attention(self.heads, name="self_attention", **self.dtypes)(normed, normed, dropout)
        if memory is not None:
            normed = DeferredLayerNorm(name="cross_norm", **self.dtypes)(tokens)
            tokens += Attention(self.heads, name="cross_attention", **self.dtypes)(normed, memory, dropout.for_layer(0))
        normed = DeferredLayerNorm(name="norm", **self.dtypes)(tokens)
        hidden = dropout(nn.relu(Dense(self.feedforward, name="linear1", **self.dtypes)(normed)), 2)
        return tokens + dropout(Dense(tokens.shape[-1], name="linear2", **self.dtypes)(hidden), 3)
