"""Making XLA write an array to memory."""

import jax
from jaxtyping import Array


@jax.custom_vjp
def materialize_array(array: Array) -> Array:
    """Return `array`, such that it and its gradient are each computed once.

    XLA fuses a chain of cheap operations into every one of its readers, even through an optimization barrier, but it
    never repeats a division.
    """
    return jax.lax.div(array, (array == 0).astype(array.dtype) + 1)


materialize_array.defvjp(
    lambda array: (materialize_array(array), None), lambda _, cotangent: (materialize_array(cotangent),)
)


def add_residual(hidden: Array, update: Array) -> Array:
    """See `reference.residual.add_residual`. Without a barrier, each block would add up all earlier ones again."""
    return materialize_array(hidden + update)
