"""A learned embedding of the attributes of a series."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


class StaticEmbedding(nn.Module):
    """The sum of a vector for each attribute's value, and of a linear map of the attributes that are numbers.

    All start at zero, so that a value without training windows has no effect.

    Attributes:
        value_counts: The number of known values of each attribute. An unknown value adds nothing.
        width: The size of the embedding.
    """

    value_counts: tuple[int, ...]
    width: int = 16

    @nn.compact
    def __call__(self, static: Float[Array, "batch attributes 2"]) -> Float[Array, "batch width"]:
        initializer = nn.initializers.zeros
        indices = static[..., 0].astype(jnp.int32)
        embedding = static[..., 1] @ self.param("numbers", initializer, (len(self.value_counts), self.width))
        for attribute, value_count in enumerate(self.value_counts):
            table = self.param(f"values_{attribute}", initializer, (max(value_count, 1), self.width))
            embedding += jnp.where(indices[:, attribute, None] >= 0, jnp.asarray(table)[indices[:, attribute]], 0)
        return embedding
