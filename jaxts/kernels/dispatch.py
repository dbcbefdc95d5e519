"""The one place where a kernel's implementation is selected."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp

# JAX includes a user context in the keys of its tracing and compilation caches.
_selected_platform = jax.make_user_context(default_value=None)


def select_kernels(platform: str | None) -> AbstractContextManager:
    """Return a context in which kernels are traced with their implementations for `platform`.

    Those may have hand-written gradients, which support neither forward-mode differentiation nor the checks of
    `shard_map`.

    Args:
        platform: "cpu", "gpu" or "tpu". None selects the references.
    """
    return _selected_platform(platform)


class Kernel[**Parameters, Result]:
    """An operation that runs the implementation for the selected platform, or else its reference.

    Args:
        reference: The definition, in plain JAX with automatic differentiation.
        accepts_any_float: Whether the implementations get floats other than float32. If not, the reference gets those.
        implementations: Equivalent functions by platform.
    """

    def __init__(
        self,
        reference: Callable[Parameters, Result],
        *,
        accepts_any_float: bool = False,
        **implementations: Callable[..., Any],
    ) -> None:
        self.reference = reference
        self.accepts_any_float = accepts_any_float
        self.implementations = implementations

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        implementation = self.implementations.get(_selected_platform.value)
        has_other_float = any(map(_is_other_float, jax.tree.leaves((args, kwargs))))
        if implementation is None or (has_other_float and not self.accepts_any_float):
            return self.reference(*args, **kwargs)
        return implementation(*args, **kwargs)


def _is_other_float(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype != jnp.float32
