"""The base class of modules that have a precision."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.typing import Initializer
from jax.typing import DTypeLike
from jaxtyping import Array


class PrecisionModule(nn.Module, kw_only=True):
    """A module with Flax's two precision fields, which are keyword-only.

    Attributes:
        dtype: The dtype of the computation. The statistics of norms are float32 with any `dtype`.
        param_dtype: The dtype in which parameters are stored.
    """

    dtype: DTypeLike = jnp.float32
    param_dtype: DTypeLike = jnp.float32

    @property
    def dtypes(self) -> dict[str, Any]:
        """The two fields, as keyword arguments for a submodule."""
        return {"dtype": self.dtype, "param_dtype": self.param_dtype}

    @nn.nowrap
    def create_param(self, name: str, initializer: Initializer, shape: tuple[int, ...]) -> Array:
        """Declare a parameter of `shape` that is stored in `param_dtype`, and return it in `dtype`."""
        return jnp.asarray(self.param(name, initializer, shape, self.param_dtype), self.dtype)
