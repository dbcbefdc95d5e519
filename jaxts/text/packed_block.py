"""A GPT-2 block over one pack of a prefix tree, in the layout of `jaxts.text.packing`."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxts import kernels
from jaxts.kernels.reference.attention import PackedMask
from jaxts.text.gpt2 import Block
from jaxts.text.layers import Heads, States
from jaxts.text.packing import TILE_SIZE, Pack

# With at most this many queries in a tile, projecting the queries costs less than projecting every key and value.
_MAX_ABSORBING_QUERIES = 2


class PathCache(NamedTuple):
    """One block's keys and values of the nodes between the root and the start of the next pack, by depth."""

    keys: Float[Array, "heads depths head_width"]
    values: Float[Array, "heads depths head_width"]


class PackedBlock(Block):
    """A `Block`, with the same parameters, in which each node attends to its ancestors.

    Attributes:
        fused_attention: The argument `fused` of `kernels.compute_packed_attention`.
    """

    fused_attention: bool = False

    def encode_pack(self, hidden: States, cache: PathCache, pack: Pack, outputs_only: bool) -> tuple[States, PathCache]:
        """Apply the block to the nodes of one pack.

        Args:
            hidden: The states of the nodes.
            cache: This block's cache from the previous pack.
            pack: The nodes' layout.
            outputs_only: Whether to compute new states only for `pack.output_nodes`.

        Returns:
            The new states, and the cache for the next pack.
        """
        query_nodes = pack.output_nodes if outputs_only else jnp.arange(len(hidden)).reshape(-1, TILE_SIZE)
        query_states = hidden[query_nodes.ravel()] if outputs_only else hidden
        mask = PackedMask(query_nodes, pack.key_starts, pack.key_ends, pack.tile_keys, pack.tile_key_counts)
        # The fused kernel has no form for heads as wide as the states.
        is_absorbed = query_nodes.shape[1] <= _MAX_ABSORBING_QUERIES and not self.fused_attention
        attend = self._attend_to_states if is_absorbed else self._attend_to_keys
        attended, cache = attend(self.project_queries(query_states), hidden, cache, mask, pack.path_keys)
        return self.update_states(query_states, attended), cache

    def _attend_to_keys(
        self, query: Heads, hidden: States, cache: PathCache, mask: PackedMask, path_keys: ArrayLike
    ) -> tuple[Heads, PathCache]:
        key, value = self.project_keys_and_values(hidden)
        key = jnp.concatenate([cache.keys, key], axis=1)
        value = jnp.concatenate([cache.values, value], axis=1)
        attended = kernels.compute_packed_attention(query, key, value, mask, fused=self.fused_attention)
        return attended, PathCache(_take_keys(key, path_keys), _take_keys(value, path_keys))

    def _attend_to_states(
        self, query: Heads, hidden: States, cache: PathCache, mask: PackedMask, path_keys: ArrayLike
    ) -> tuple[Heads, PathCache]:
        """Compute the same attention, with the key and value projections absorbed into the few queries.

        Every head then attends to the normalized states, which `cache.keys` stores instead of keys. The bias of the
        keys cancels in the softmax.
        """
        head_count = self.architecture.heads
        width = self.architecture.width
        params = self.variables["params"]

        def project(subscripts: str, inputs: Array, name: str) -> Array:
            kernel = params[name]["kernel"].reshape(width, head_count, -1).astype(self.dtype)
            return jnp.einsum(subscripts, inputs, kernel, preferred_element_type=jnp.float32)

        normalized = self.attention_norm(hidden).astype(self.dtype)
        states = jnp.concatenate([cache.keys.reshape(1, -1, width), normalized[None]], axis=1)
        # The kernel divides the scores by sqrt(width), where a head's scores need sqrt(width / head_count).
        wide_query = project("hqd,whd->qhw", query, "key") * head_count**0.5
        wide_query = wide_query.reshape(1, -1, width).astype(self.dtype)
        wide_mask = mask._replace(query_tokens=jnp.repeat(mask.query_tokens, head_count, axis=1))
        averages = kernels.compute_packed_attention(wide_query, states, states, wide_mask)
        attended = project("qhw,whd->hqd", averages.reshape(-1, head_count, width), "value")
        attended += params["value"]["bias"].reshape(head_count, 1, -1)
        return attended, cache._replace(keys=_take_keys(states, path_keys).reshape(cache.keys.shape))


def _take_keys(heads: Heads, key_indices: Int[ArrayLike, " depths"]) -> Heads:
    return jnp.take(heads, key_indices, axis=1, mode="clip")
