"""The residual connection of a deep stack of blocks."""

from jaxtyping import Array


def add_residual(hidden: Array, update: Array) -> Array:
    """Return `hidden + update`."""
    return hidden + update
