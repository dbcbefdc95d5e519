"""Traced programs on disk, beside XLA's compiled ones. Tracing a model takes longer than loading both.

A trace's key is all that it can depend on: this package's files, the libraries' versions, JAX's settings, the values
that the function closes over, and its arguments' shapes. Only a command caches traces, since a program that imports the
package may have changed it in memory.
"""

import dataclasses
import hashlib
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np

from jaxts.runtime import process
from jaxts.runtime.paths import get_local_cache_directory
from jaxts.runtime.platforms import get_platform

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
_TYPES_WITH_STABLE_REPR = (str, int, float, type(None), jax.sharding.AbstractMesh, jax.tree_util.PyTreeDef)
_IGNORED_JAX_SETTINGS = ("jax_default_device", "jax_compilation_cache_dir", "jax_log_compiles")


class _UncacheableValue(Exception):
    """A value that has no stable key, such as a user's own module, whose code may have changed."""


def register_trace_output[Result](tuple_class: type[Result]) -> type[Result]:
    """Let the named tuple `tuple_class` be part of the result of a function whose trace is cached."""
    serialized_name = f"{tuple_class.__module__}.{tuple_class.__name__}"
    return jax.export.register_namedtuple_serialization(tuple_class, serialized_name=serialized_name)


def cache_trace(function: Callable[..., Any], *closure_values: Any) -> Callable[..., Any]:
    """Wrap `function` for use under `jit`, with its trace cached. `closure_values` is all that it closes over."""

    @wraps(function)
    def call_cached(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        leaf_types = [jax.typeof(leaf) for leaf in leaves]
        type_names = [str(leaf_type) for leaf_type in leaf_types]
        path = _get_trace_path(function.__module__, function.__qualname__, closure_values, structure, type_names)
        if path is None:
            return function(*arguments)
        try:
            content = zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            flat_function = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
            content = bytes(jax.export.export(flat_function)(*map(_get_shape_struct, leaf_types)).serialize())
            _write_trace(path, zlib.compress(content, 1))
        return jax.export.deserialize(bytearray(content)).call(*leaves)

    return call_cached


def _get_shape_struct(leaf_type: Any) -> jax.ShapeDtypeStruct:
    sharding = None if leaf_type.sharding.mesh.empty else leaf_type.sharding
    return jax.ShapeDtypeStruct(leaf_type.shape, leaf_type.dtype, sharding=sharding, weak_type=leaf_type.weak_type)


def _get_trace_path(*key_values: Any) -> Path | None:
    if not process.is_command:
        return None
    jax_settings = sorted(item for item in jax.config.values.items() if item[0] not in _IGNORED_JAX_SETTINGS)
    try:
        source_paths, code_key = _hash_code()
        if any(path.stat().st_mtime > process.START_TIME for path in source_paths):
            return None  # After an edit, the running code may differ from the files.
        key = repr((code_key, jax_settings, get_platform(), _build_key(key_values)))
    except (_UncacheableValue, OSError):
        return None
    return get_local_cache_directory() / "traced" / hashlib.sha256(key.encode()).hexdigest()


@cache
def _hash_code() -> tuple[list[Path], Any]:
    """Return the package's source files, and their hash with the versions of Python and the libraries."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()
    return paths, (digest, sys.version, *map(version, _LIBRARIES))


def _build_key(value: Any) -> Any:
    if isinstance(value, _TYPES_WITH_STABLE_REPR):
        return value
    if isinstance(value, np.dtype | type(jax.numpy.float32)):
        return np.dtype(value).name
    definition = value if isinstance(value, FunctionType) else type(value)
    name = f"{definition.__module__}.{definition.__qualname__}"
    if definition not in (tuple, list) and (not name.startswith("jaxts.") or "<" in name):
        raise _UncacheableValue
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value) if field.name != "parent"]
    if isinstance(value, tuple | list):
        return name, [_build_key(element) for element in value]
    if definition is not value:
        raise _UncacheableValue
    return name


def _write_trace(path: Path, content: bytes) -> None:
    """Write atomically, since several processes may write at once. A read-only cache is only slower."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_suffix(f".{uuid.uuid4().hex}")
        partial_path.write_bytes(content)
        partial_path.replace(path)
