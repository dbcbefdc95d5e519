"""Chronos-2's blocks. A row is one variable of a series, and the rows of a group inform each other."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxts.layers.adaptation import AdaptableDense, AdaptableModule, AdaptableRMSNorm
from jaxts.layers.dropout import Dropout
from jaxts.models.chronos2.architecture import Architecture

Tokens = Float[Array, "groups rows tokens width"]
TokenMask = Bool[Array, "groups rows tokens"]


class ResidualBlock(AdaptableModule):
    """A ReLU network of `hidden_width`, beside a linear map. It embeds patches, and maps tokens to quantiles."""

    hidden_width: int
    features: int

    @nn.compact
    def __call__(self, inputs: Array, dropout: Dropout) -> Array:
        def apply_dense(name: str, features: int, operand: Array) -> Array:
            return AdaptableDense(features, use_bias=True, name=name, **self.shared_fields)(operand)

        hidden = nn.relu(apply_dense("hidden", self.hidden_width, inputs))
        outputs = dropout(apply_dense("output", self.features, hidden), 0)
        return outputs + apply_dense("residual", self.features, inputs)


class Attention(AdaptableModule):
    """Attention along the second last axis, with unscaled scores. With `is_rotary`, queries are the last positions."""

    architecture: Architecture
    is_rotary: bool

    @nn.compact
    def __call__(self, queries: Array, memory: Array, is_visible: Bool[Array, "... keys"], dropout: Dropout) -> Array:
        heads = self.architecture.heads
        head_width = self.architecture.head_width

        def project(name: str, inputs: Array, gain: float = 1.0) -> Array:
            outputs = AdaptableDense(heads * head_width, gain=gain, name=name, **self.shared_fields)(inputs)
            return outputs.reshape(*inputs.shape[:-1], heads, head_width).swapaxes(-2, -3)

        query = project("query", queries, gain=1 / head_width)
        key = project("key", memory)
        value = project("value", memory)
        if self.is_rotary:
            positions = np.arange(key.shape[-2])
            query = _rotate(query, positions[-query.shape[-2] :], self.architecture.rotary_base)
            key = _rotate(key, positions, self.architecture.rotary_base)
        scores = jnp.where(is_visible[..., None, None, :], query @ key.mT, jnp.finfo(jnp.float32).min)
        attended = (dropout(nn.softmax(scores), 0) @ value).swapaxes(-2, -3).reshape(*queries.shape[:-1], -1)
        return AdaptableDense(queries.shape[-1], name="out", **self.shared_fields)(attended)


class EncoderBlock(AdaptableModule):
    """Attention over time, attention over the rows of a group, and a ReLU network, each with a norm before it."""

    architecture: Architecture

    @nn.compact
    def __call__(self, tokens: Tokens, is_visible: TokenMask, output_count: int, dropout: Dropout) -> Tokens:
        """Return the new states of the last `output_count` of the `tokens`."""
        architecture = self.architecture
        fields = self.shared_fields

        def normalize(name: str, inputs: Tokens) -> Tokens:
            return AdaptableRMSNorm(architecture.epsilon, name=name, **fields)(inputs)

        normed = normalize("time_norm", tokens)
        attention = Attention(architecture, is_rotary=True, name="time_attention", **fields)
        update = attention(normed[:, :, -output_count:], normed, is_visible, dropout.for_layer(0))
        tokens = tokens[:, :, -output_count:] + dropout(update, 0)

        normed = normalize("group_norm", tokens)
        if tokens.shape[1] == 1 and self.adaptation.is_frozen:  # A row alone attends only to itself.
            update = AdaptableDense(architecture.width, name="value_out", **fields)(normed)
        else:
            normed = normed.swapaxes(1, 2)
            attention = Attention(architecture, is_rotary=False, name="group_attention", **fields)
            is_row_visible = is_visible[:, :, -output_count:].swapaxes(1, 2)
            update = attention(normed, normed, is_row_visible, dropout.for_layer(1)).swapaxes(1, 2)
        tokens += dropout(update, 1)

        hidden = nn.relu(
            AdaptableDense(architecture.feedforward, name="expand", **fields)(normalize("mlp_norm", tokens))
        )
        return tokens + dropout(AdaptableDense(architecture.width, name="contract", **fields)(dropout(hidden, 2)), 3)


def _rotate(heads: Float[Array, "... tokens head_width"], positions: np.ndarray, base: float) -> Array:
    """Apply the rotary embedding, which pairs each feature of the first half with one of the second."""
    first, second = jnp.split(heads, 2, axis=-1)
    angles = positions[:, None] * base ** -(np.arange(first.shape[-1]) / first.shape[-1])
    cosine = np.cos(angles).astype(np.float32)
    sine = np.sin(angles).astype(np.float32)
    return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1)
