"""The sine of an angle in turns."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def compute_sine(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return `sin(2 pi turns)`. Whole turns are removed first, which keeps the precision of large angles."""
    return jnp.sin(2 * jnp.pi * (turns - jnp.round(turns)))
