"""Applying a function to a batch."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Array


def map_examples(function: Callable[..., Array], inputs: tuple[Any, ...], cached_example_count: int) -> Array:
    """Return `function(*inputs)`, for a function that treats each example along the first axis alone.

    Args:
        function: A pure function. An implementation may call it on parts of the batch.
        inputs: Arrays with the same number of examples, or None.
        cached_example_count: The number of examples whose activations fit the cache of a CPU core.
    """
    return function(*inputs)
