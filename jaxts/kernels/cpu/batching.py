"""Applying a function to a few examples at a time, so that their activations stay in the cache."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array


def map_examples(function: Callable[..., Array], inputs: tuple[Any, ...], cached_example_count: int) -> Array:
    """See `reference.batching.map_examples`."""
    example_count = len(inputs[0])
    chunk_size = max(size for size in range(1, max(1, cached_example_count) + 1) if example_count % size == 0)
    if chunk_size == example_count:
        return function(*inputs)
    chunks = jax.tree.map(lambda array: array.reshape(-1, chunk_size, *array.shape[1:]), inputs)
    outputs = jax.lax.map(lambda chunk: function(*chunk), chunks)
    return outputs.reshape(example_count, *outputs.shape[2:])
