"""Scaled dot-product attention, within one sequence or within many that are packed along one axis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int


class PackedMask(NamedTuple):
    """The keys that each query attends to, for packed sequences and for the nodes of a prefix tree alike.

    The query of token `i` attends to key `k` if `key_starts[k] <= i < key_ends[k]`, and must attend to at least one.
    Consecutive queries form tiles, and each tile lists its keys, so that the cost is linear in the number of tokens.

    Attributes:
        query_tokens: The token index of each query.
        key_starts: The first token index that attends to each key.
        key_ends: The token index after the last that attends to each key.
        tile_keys: For each tile, distinct key indices that include all keys of its queries, followed by padding.
        tile_key_counts: The number of indices before the padding in each row of `tile_keys`.
    """

    query_tokens: Int[ArrayLike, "tiles tile_queries"]
    key_starts: Int[ArrayLike, " keys"]
    key_ends: Int[ArrayLike, " keys"]
    tile_keys: Int[ArrayLike, "tiles tile_keys"]
    tile_key_counts: Int[ArrayLike, " tiles"]


def compute_attention(
    query: Float[Array, "*batch queries head_width"],
    key: Float[Array, "*batch keys head_width"],
    value: Float[Array, "*batch keys head_width"],
    is_visible: Bool[Array, "... queries keys"],
    transform_weights: Callable[[Array], Array] = lambda weights: weights,
) -> Float[Array, "*batch queries head_width"]:
    """Return `softmax(query @ key.T / sqrt(head_width)) @ value`, accumulated in at least float32.

    Args:
        query: The queries.
        key: The keys.
        value: The values, whose dtype the result has.
        is_visible: Whether each query attends to each key.
        transform_weights: A function that is applied to the result of the softmax, such as dropout.
    """
    accumulator_dtype = jnp.promote_types(query.dtype, jnp.float32)
    scaled_query = query * query.shape[-1] ** -0.5
    scores = jnp.einsum("...qd,...kd->...qk", scaled_query, key, preferred_element_type=accumulator_dtype)
    weights = jax.nn.softmax(jnp.where(is_visible, scores, jnp.finfo(scores.dtype).min))
    weights = transform_weights(weights.astype(value.dtype))
    return jnp.matmul(weights, value, preferred_element_type=accumulator_dtype).astype(value.dtype)


def compute_packed_attention(
    query: Float[Array, "heads queries head_width"],
    key: Float[Array, "heads keys head_width"],
    value: Float[Array, "heads keys head_width"],
    mask: PackedMask,
    *,
    fused: bool = False,
) -> Float[Array, "heads queries head_width"]:
    """Return `compute_attention` under `mask`.

    Args:
        query: The queries, in the order of `mask.query_tokens`.
        key: The keys.
        value: The values.
        mask: The keys that each query attends to.
        fused: Whether a GPU may run the Pallas kernel, which writes no scores to memory and has no gradient.
    """
    outputs = jax.vmap(partial(compute_tile_attention, key, value))(*split_tiles(query, mask))
    return outputs.swapaxes(0, 1).reshape(query.shape)


def split_tiles(query: Float[Array, "heads queries head_width"], mask: PackedMask) -> tuple[Array, Array, Array]:
    """Return the last three arguments of `compute_tile_attention`, each with a leading axis of tiles."""
    query_tokens, key_starts, key_ends, tile_keys, tile_key_counts = map(jnp.asarray, mask)
    is_listed = jnp.arange(tile_keys.shape[1]) < tile_key_counts[:, None]
    starts = key_starts[tile_keys][:, None]
    ends = jnp.where(is_listed, key_ends[tile_keys], 0)[:, None]
    is_visible = (starts <= query_tokens[..., None]) & (query_tokens[..., None] < ends)
    return query.reshape(len(query), *query_tokens.shape, -1).swapaxes(0, 1), tile_keys, is_visible


def compute_tile_attention(
    key: Float[Array, "heads keys head_width"],
    value: Float[Array, "heads keys head_width"],
    query: Float[Array, "heads tile_queries head_width"],
    key_indices: Int[Array, " tile_keys"],
    is_visible: Bool[Array, "tile_queries tile_keys"],
) -> Float[Array, "heads tile_queries head_width"]:
    """Return the attention of one tile's queries to the keys at `key_indices`."""
    tile_key = jnp.take(key, key_indices, axis=1, mode="clip")
    tile_value = jnp.take(value, key_indices, axis=1, mode="clip")
    return compute_attention(query, tile_key, tile_value, is_visible)
