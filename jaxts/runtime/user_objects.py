"""References by which a configuration names a user's module class, loss or optimizer.

A reference is `file.py:name`, `package.module:name`, or `<memory-TOKEN>:name` for an object that cannot be imported,
such as one defined in a notebook.
"""

import importlib
import runpy
import secrets
import sys
from functools import cache
from pathlib import Path
from typing import Any

from jaxts.errors import JaxtsError
from jaxts.runtime import distributed
from jaxts.runtime.module_source import read_module_source

_MEMORY_PREFIX = "<memory-"
_objects_in_memory: dict[str, Any] = {}


def is_reference(name: str) -> bool:
    """Return whether `name` refers to a user's object, and not to a built-in one."""
    return ":" in name


def is_in_memory(reference: str) -> bool:
    """Return whether `reference` names an object that exists only in the process that created the reference."""
    return reference.startswith(_MEMORY_PREFIX)


def normalize_reference(reference: str) -> str:
    """Return `reference` with any file's path made absolute."""
    location, _, name = reference.rpartition(":")
    return f"{Path(location).expanduser().absolute()}:{name}" if location.endswith(".py") else reference


def create_reference(value: Any, is_shared: bool = True) -> str:
    """Return the import path of `value` or, if it has none, register it in memory. A string is returned as it is.

    If `is_shared`, every connected process must make this call, and all get the same reference.
    """
    if isinstance(value, str):
        return value
    name = getattr(value, "__name__", type(value).__name__)
    module = sys.modules.get(getattr(value, "__module__", ""))
    has_source = str(getattr(module, "__file__", "")).endswith(".py")
    # Importing a script would run its training again.
    if module and has_source and module.__name__ != "__main__" and getattr(module, name, None) is value:
        return f"{module.__name__}:{name}"
    existing = (reference for reference, registered in _objects_in_memory.items() if registered is value)
    with distributed.enable_collectives(is_shared):
        reference = distributed.broadcast_json(next(existing, f"{_MEMORY_PREFIX}{secrets.token_hex(4)}>:{name}"))
    register_object(reference, value)
    return reference


def register_object(reference: str, value: Any) -> None:
    """Make the in-memory `reference` name `value` in this process."""
    _objects_in_memory[reference] = value


def find_object_in_memory(reference: str) -> Any:
    """Return the object that this process registered under `reference`, or None."""
    return _objects_in_memory.get(reference)


def resolve_reference(reference: str, key: str, source_hash: str | None = None) -> Any:
    """Return the object that `reference` names. This runs its module, once for each version of the source.

    Args:
        reference: The reference.
        key: The setting that holds it, for error messages.
        source_hash: The hash of the version of a file that has already been run; by default, the current one's.

    Raises:
        JaxtsError: If there is no such object.
    """
    location, _, name = reference.rpartition(":")
    if is_in_memory(reference):
        if reference not in _objects_in_memory:
            raise JaxtsError(
                f"{key}: {name} was defined in the notebook or script of another process. Put it in a file, and set "
                f"{key}=file.py:{name}."
            )
        return _objects_in_memory[reference]
    try:
        if location.endswith(".py"):
            namespace = run_source_file(location, source_hash or read_module_source(reference, key).digest)
        else:
            namespace = vars(importlib.import_module(location))
    except (ImportError, OSError, ValueError) as error:
        raise JaxtsError(f"{key}: cannot load {location!r} ({error}). Give a .py file or a module's name.") from error
    if name not in namespace:
        raise JaxtsError(f"{key}: {location} does not define {name!r}. Give the object's name after the colon.")
    return namespace[name]


@cache
def run_source_file(path: str, source_hash: str) -> dict[str, Any]:
    """Run the file at `path`, once for each `source_hash`, and return its global variables."""
    return runpy.run_path(path)
