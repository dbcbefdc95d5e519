"""Compiling a function of a module with the kernels of the default devices."""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import jax

from jaxts.kernels.dispatch import select_kernels
from jaxts.runtime.platforms import get_compiler_options, get_platform
from jaxts.runtime.trace_cache import cache_trace


def compile_function(function: Callable[..., Any]) -> Any:
    """Return `jax.jit` of a `function` of a static module and arrays, with its trace cached."""
    return _jit(function, ())


def compile_unoptimized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `compile_function`, for a small `function` that a CPU would spend longer optimizing than running."""

    def call(*arguments: Any) -> Any:
        options = get_compiler_options(get_platform(), xla_backend_optimization_level=0)
        return _jit(function, tuple(options.items()))(*arguments)

    return call


@cache
def _jit(function: Callable[..., Any], options: tuple[tuple[str, Any], ...]) -> Any:
    @wraps(function)
    def call(module: Any, *arguments: Any) -> Any:
        with select_kernels(get_platform()):
            return cache_trace(wraps(function)(partial(function, module)), module)(*arguments)

    return jax.jit(call, static_argnums=0, compiler_options=dict(options))
