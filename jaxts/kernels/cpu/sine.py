"""A vectorized sine. On a CPU, XLA's own calls the C library once for each element."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def compute_sine(turns: Array) -> Array:
    """See `reference.sine.compute_sine`. The Taylor polynomial on a quarter turn is accurate to 1e-6."""
    turns -= jax.lax.stop_gradient(jnp.round(turns))
    angle = jnp.where(jnp.abs(turns) > 0.25, jnp.sign(turns) / 2 - turns, turns) * (2 * jnp.pi)
    polynomial = jnp.ones_like(angle)
    for order in (10, 8, 6, 4, 2):
        polynomial = 1 - polynomial * (angle * angle) * (1 / (order * (order + 1)))
    return polynomial * angle
