"""GPT-2 as a plain Flax module. `jaxts.text.weights` loads its parameters."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Int

from jaxts.errors import JaxtsError
from jaxts.kernels.reference.attention import compute_attention
from jaxts.text.backbone import Architecture
from jaxts.text.layers import (
    Heads,
    MixedPrecisionDense,
    States,
    create_layer_norm,
    initialize_weights,
    merge_heads,
    split_heads,
)


class Block(nn.Module):
    """One pre-norm Transformer block. The steps around its attention are methods, which `PackedBlock` reuses.

    The attributes are those of `GPT2`. The attention weights are sown as the intermediate "attention".
    """

    architecture: Architecture
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        width = self.architecture.width
        dense = partial(MixedPrecisionDense, dtype=self.dtype)
        self.attention_norm = create_layer_norm(self.architecture.epsilon)
        self.query = dense(width)
        self.key = dense(width)
        self.value = dense(width)
        self.out = dense(width)
        self.mlp_norm = create_layer_norm(self.architecture.epsilon)
        self.expand = dense(4 * width)
        self.contract = dense(width)
        self.dropout_layer = nn.Dropout(self.dropout)

    def __call__(self, hidden: States, train: bool = False) -> States:
        def transform_weights(weights: Array) -> Array:
            self.sow("intermediates", "attention", weights)
            return self.dropout_layer(weights, deterministic=not train)

        query = self.project_queries(hidden)
        key, value = self.project_keys_and_values(hidden)
        causal_mask = jnp.tri(hidden.shape[-2], dtype=bool)
        return self.update_states(hidden, compute_attention(query, key, value, causal_mask, transform_weights), train)

    def project_queries(self, hidden: States) -> Heads:
        """Return the queries of the states `hidden`."""
        return self._split_heads(self.query(self.attention_norm(hidden)))

    def project_keys_and_values(self, hidden: States) -> tuple[Heads, Heads]:
        """Return the keys and the values of the states `hidden`."""
        normalized = self.attention_norm(hidden)
        return self._split_heads(self.key(normalized)), self._split_heads(self.value(normalized))

    def update_states(self, hidden: States, attended: Heads, train: bool = False) -> States:
        """Add to `hidden` the projection of the attention's result `attended`, and then the feed-forward network's."""
        apply_dropout = partial(self.dropout_layer, deterministic=not train)
        hidden += apply_dropout(self.out(merge_heads(attended)))
        expanded = nn.gelu(self.expand(self.mlp_norm(hidden)), approximate=True)
        return hidden + apply_dropout(self.contract(expanded))

    def _split_heads(self, states: States) -> Heads:
        return split_heads(states.astype(self.dtype), self.architecture.heads)


class GPT2(nn.Module):
    """GPT-2 (Radford et al., 2019) up to its final norm, without the language-model head.

    It takes integer token ids [..., tokens] or input embeddings [..., tokens, width]. With the latter it has no token
    table. With `train=True` it needs a "dropout" key.

    Attributes:
        architecture: The sizes.
        layers: The number of leading blocks to keep. None keeps all.
        dropout: The dropout rate in training.
        dtype: The dtype of the operands of matrix products. Accumulation, norms and residuals are float32.
    """

    architecture: Architecture = Architecture()
    layers: int | None = None
    dropout: float = 0.1
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        architecture = self.architecture
        layer_count = architecture.layers if self.layers is None else self.layers
        if not 0 <= layer_count <= architecture.layers:
            raise JaxtsError(
                f"layers={layer_count} is out of range: the backbone has {architecture.layers} layers. "
                f"Set layers between 0 and {architecture.layers}."
            )
        self.tokens = nn.Embed(architecture.vocabulary, architecture.width, embedding_init=initialize_weights)
        self.positions = nn.Embed(architecture.positions, architecture.width, embedding_init=initialize_weights)
        self.blocks = [Block(architecture, self.dropout, self.dtype) for _ in range(layer_count)]
        self.final_norm = create_layer_norm(architecture.epsilon)
        self.dropout_layer = nn.Dropout(self.dropout)

    def __call__(self, inputs: Int[Array, "*batch tokens"] | States, train: bool = False) -> States:
        token_count = inputs.shape[-1 if _is_integer(inputs) else -2]
        if token_count > self.architecture.positions:
            raise JaxtsError(
                f"inputs has {token_count} tokens, but the backbone has {self.architecture.positions} positions. "
                "Shorten inputs."
            )
        hidden = self.embed_inputs(inputs, jnp.arange(token_count))
        hidden = self.dropout_layer(hidden, deterministic=not train)
        for block in self.blocks:
            hidden = block(hidden, train)
        return self.normalize_outputs(hidden)

    def embed_inputs(self, inputs: Array, positions: Int[Array, "... tokens"]) -> States:
        """Return the first block's input, for the token ids or input embeddings `inputs` at `positions`."""
        return (self.tokens(inputs) if _is_integer(inputs) else inputs) + self.positions(positions)

    def normalize_outputs(self, hidden: States) -> States:
        """Apply the final norm to the last block's output `hidden`."""
        return self.final_norm(hidden)


def _is_integer(inputs: Array) -> bool:
    return bool(jnp.issubdtype(inputs.dtype, jnp.integer))
