"""BERT as a plain Flax module. `jaxts.text.weights` loads its parameters."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Int

from jaxts import kernels
from jaxts.kernels.reference.attention import PackedMask, compute_attention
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

BERT_BASE = Architecture(vocabulary=30522, positions=512, epsilon=1e-12)


class BertBlock(nn.Module):
    """One post-norm Transformer block.

    Attributes:
        architecture: The sizes.
        dtype: As in `BERT`.
        fused_attention: The argument `fused` of `kernels.compute_packed_attention`, for `encode_pack`.
    """

    architecture: Architecture
    dtype: DTypeLike = jnp.float32
    fused_attention: bool = False

    def __call__(self, hidden: States, is_visible: Bool[Array, "... tokens tokens"]) -> States:
        return self._update_states(hidden, hidden, partial(compute_attention, is_visible=is_visible))

    def encode_pack(self, hidden: States, mask: PackedMask, outputs_only: bool) -> States:
        """Apply the block to texts that are packed along one axis.

        Args:
            hidden: The states of all tokens.
            mask: The keys of each query.
            outputs_only: Whether `mask.query_tokens` selects the tokens to return. If not, it lists all in order.
        """
        query_states = hidden[jnp.ravel(mask.query_tokens)] if outputs_only else hidden
        attend = partial(kernels.compute_packed_attention, mask=mask, fused=self.fused_attention)
        return self._update_states(query_states, hidden, attend)

    @nn.compact
    def _update_states(self, hidden: States, context: States, attend: Callable[..., Heads]) -> States:
        width = self.architecture.width
        dense = partial(MixedPrecisionDense, dtype=self.dtype)
        norm = partial(create_layer_norm, self.architecture.epsilon)

        def project(states: States, name: str) -> Heads:
            return split_heads(dense(width, name=name)(states).astype(self.dtype), self.architecture.heads)

        attended = attend(project(hidden, "query"), project(context, "key"), project(context, "value"))
        hidden = norm("attention_norm")(hidden + dense(width, name="out")(merge_heads(attended)))
        expanded = nn.gelu(dense(4 * width, name="expand")(hidden), approximate=False)
        return norm("mlp_norm")(hidden + dense(width, name="contract")(expanded))


class BERT(nn.Module):
    """BERT (Devlin et al., 2019) for single texts, without dropout or its pooler.

    It takes token ids, and optionally a `mask` that is false on padding.

    Attributes:
        architecture: The sizes.
        dtype: The dtype of the operands of matrix products. Accumulation, norms and residuals are float32.
    """

    architecture: Architecture = BERT_BASE
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        architecture = self.architecture
        self.tokens = nn.Embed(architecture.vocabulary, architecture.width, embedding_init=initialize_weights)
        self.positions = nn.Embed(architecture.positions, architecture.width, embedding_init=initialize_weights)
        self.first_sentence = self.param("first_sentence", initialize_weights, (architecture.width,))
        self.first_norm = create_layer_norm(architecture.epsilon)
        self.blocks = [BertBlock(architecture, self.dtype) for _ in range(architecture.layers)]

    def __call__(self, ids: Int[Array, "*batch tokens"], mask: Bool[Array, "*batch tokens"] | None = None) -> States:
        mask = jnp.ones(ids.shape, bool) if mask is None else mask
        is_visible = mask[..., None, :, None] == mask[..., None, None, :]
        hidden = self.embed_inputs(ids, jnp.arange(ids.shape[-1]))
        for block in self.blocks:
            hidden = block(hidden, is_visible)
        return hidden

    def embed_inputs(self, ids: Int[Array, "*batch tokens"], positions: Int[Array, "... tokens"]) -> States:
        """Return the first block's input, for the token `ids` at `positions`."""
        return self.first_norm(self.tokens(ids) + self.positions(positions) + self.first_sentence)
