"""A module's initial variables."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxts.errors import JaxtsError
from jaxts.kernels.compilation import compile_function, compile_unoptimized
from jaxts.models.variables import Variables, remove_pretrained

_MAX_PARAMETERS = 10**9


def infer_shapes(module: nn.Module, example: Any) -> tuple[Any, Variables]:
    """Return the shapes of the output and of the variables of `module` for `example`, without computing either."""
    return _create_zeros.eval_shape(module, example, np.uint32(0))


def initialize_variables(module: nn.Module, example: Any, seed: int) -> Variables:
    """Return the random variables of `module` for `example` and `seed`, in NumPy, without the pretrained ones."""
    count_parameters(infer_shapes(module, example)[1])
    return jax.device_get(_initialize(module, example, np.uint32(seed)))


def count_parameters(variables: Variables) -> int:
    """Return the number of weights in the "params" of `variables`, which may be shapes.

    Raises:
        JaxtsError: If that exceeds the limit.
    """
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(variables.get("params", {})))
    if parameter_count > _MAX_PARAMETERS:
        raise JaxtsError(
            f"The model would have {parameter_count:,} weights, and the limit is {_MAX_PARAMETERS:,}. "
            "Make it smaller, or choose fewer columns with data.targets."
        )
    return parameter_count


@partial(jax.jit, static_argnums=0)
def _initialize_with_output(module: nn.Module, example: Any, seed: Any) -> tuple[Any, Any]:
    return module.init_with_output(jax.random.key(seed), example)


@compile_function
def _create_zeros(module: nn.Module, example: Any, seed: Any) -> tuple[Any, Any]:
    return jax.tree.map(jnp.zeros_like, _initialize_with_output.eval_shape(module, example, seed))


@compile_unoptimized
def _initialize(module: nn.Module, example: Any, seed: Any) -> Variables:
    return remove_pretrained(_initialize_with_output(module, example, seed)[1])
