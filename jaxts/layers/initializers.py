"""PyTorch's default initialization, which the papers' recipes assume."""

import math

import jax
import jax.numpy as jnp
from flax.typing import Initializer
from jax.typing import DTypeLike

from jaxts.layers.dropout import generate_random_bits


def uniform(fan_in: float) -> Initializer:
    """Return an initializer that is uniform between plus and minus `fan_in ** -0.5`.

    The numbers come from the dropout hash: `jax.random.uniform` takes a fifth of a second to compile for each shape.
    """

    def initialize(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> jax.Array:
        first_word, second_word = jax.random.key_data(key)[-2:]
        random_bits = generate_random_bits(first_word ^ second_word, math.prod(shape))
        return ((((random_bits >> 8) + 0.5) / 2**23 - 1) * fan_in**-0.5).reshape(shape).astype(dtype)

    return initialize
