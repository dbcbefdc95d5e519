"""Packed attention one tile at a time, so that the scores stay in the cache and a tile skips most of its padding."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxts.kernels.reference.attention import PackedMask, compute_tile_attention, split_tiles

# Each branch has its own number of keys. More branches compute less padding, but each is compiled.
_MAX_BRANCH_COUNT = 6
_KEY_COUNT_MULTIPLE = 32


def compute_packed_attention(query: Array, key: Array, value: Array, mask: PackedMask, *, fused: bool = False) -> Array:
    """See `reference.attention.compute_packed_attention`."""

    def compute_branch(key_count: int, tile_query: Array, key_indices: Array, is_visible: Array) -> Array:
        return compute_tile_attention(key, value, tile_query, key_indices[:key_count], is_visible[:, :key_count])

    tile_count, max_key_count = jnp.shape(mask.tile_keys)
    # Branches would not repay their compilation in a last block, which has one tile or one head.
    max_branch_count = _MAX_BRANCH_COUNT if min(tile_count, len(query)) > 1 else 1
    stride = _KEY_COUNT_MULTIPLE * -(-max_key_count // (_KEY_COUNT_MULTIPLE * max_branch_count))
    key_counts = [*range(stride, max_key_count, stride), max_key_count]
    branches = [partial(compute_branch, key_count) for key_count in key_counts]
    branch_indices = (jnp.asarray(mask.tile_key_counts) - 1) // stride
    tiles = (branch_indices, *split_tiles(query, mask))
    outputs = jax.lax.map(lambda tile: jax.lax.switch(tile[0], branches, *tile[1:]), tiles)
    return outputs.swapaxes(0, 1).reshape(query.shape)
