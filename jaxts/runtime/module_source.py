"""The source of a user's module: read and hashed without running it, and recorded once the user has trained it."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import write_file_atomically

# The code of an imported module stays in memory when its file is edited, until a reload gives it a new spec.
_imported_sources: dict[str, tuple[ModuleSpec | None, bytes]] = {}


class ModuleSource(NamedTuple):
    """The files of a module and of the user's other modules that it imports, by module name, and their hash."""

    files: dict[str, bytes]
    digest: str


def read_module_source(name: str, key: str = "model.name") -> ModuleSource:
    """Read the source behind `file.py:Class` or `package.module:Class`.

    Import statements are followed into the module's own package and into any file outside the installed libraries.

    Args:
        name: The reference.
        key: The setting that holds it, for error messages.

    Raises:
        JaxtsError: If there is no such file or module.
    """
    location, _, class_name = name.rpartition(":")
    files: dict[str, bytes] = {}
    try:
        if location.endswith(".py"):
            module_name = ""
            files[module_name] = _read_file(location)
            pending = list(_list_imports(files[module_name], package=""))
        else:
            module_name = location
            pending = [module_name]
            if module_name not in sys.modules and not _find_spec(module_name):
                raise ModuleNotFoundError(f"No module named {module_name!r}")
        visited = set()
        while pending:
            imported_name = pending.pop()
            if imported_name and imported_name not in visited:
                visited.add(imported_name)
                pending.append(imported_name.rpartition(".")[0])
                pending += _add_module(imported_name, module_name.partition(".")[0], files)
    except (ImportError, OSError, ValueError, SyntaxError) as error:
        raise JaxtsError(f"{key}: cannot load {location!r} ({error}). Give a .py file or a module's name.") from error
    file_hashes = sorted((file_name, hashlib.sha256(content).hexdigest()) for file_name, content in files.items())
    return ModuleSource(files, hashlib.sha256(repr((module_name, class_name, file_hashes)).encode()).hexdigest())


def is_installed_library(name: str) -> bool:
    """Return whether the reference `name` is to an installed library, and not to the user's own code."""
    location = name.rpartition(":")[0]
    spec = None if location.endswith(".py") else _find_spec(location)
    return bool(spec and spec.origin and _is_library(Path(spec.origin)))


def record_trained_source(source: ModuleSource) -> None:
    """Keep a copy of a source that the user trains, which marks it as trusted. Without one, loading asks for trust."""
    directory = _get_record_directory(source.digest)
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        for module_name, content in source.files.items():
            write_file_atomically(directory / f"{module_name or '__main__'}.py", content)


def find_trained_source(digest: str) -> Path | None:
    """Return the directory with the copy of a source, if this user has trained it on this machine."""
    directory = _get_record_directory(digest)
    return directory if digest.isalnum() and directory.is_dir() else None


def _get_record_directory(digest: str) -> Path:
    # Not JAXTS_CACHE, which users may share.
    return user_state_path("jaxts") / "trained-sources" / digest


def _add_module(module_name: str, own_package: str, files: dict[str, bytes]) -> list[str]:
    """Add a module to `files` if it is the user's, and return the names of the modules that it imports."""
    top_level_name = module_name.partition(".")[0]
    spec = None if top_level_name == "jaxts" else _find_spec(module_name)
    if not (spec and spec.origin and spec.has_location):
        return []
    if top_level_name != own_package and _is_library(Path(spec.origin)):
        return []
    content = _read_file(spec.origin)
    if module := sys.modules.get(module_name):
        if module_name not in _imported_sources or _imported_sources[module_name][0] is not module.__spec__:
            _imported_sources[module_name] = module.__spec__, content
        content = _imported_sources[module_name][1]
    files[module_name] = content
    return list(_list_imports(content, spec.parent or "")) if spec.origin.endswith(".py") else []


def _is_library(path: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))


def _find_spec(module_name: str) -> ModuleSpec | None:
    """Locate a module. Unlike `importlib.util.find_spec`, this does not import its parent packages."""
    if module := sys.modules.get(module_name):
        path = getattr(module, "__file__", None)
        return module.__spec__ or (importlib.util.spec_from_file_location(module_name, path) if path else None)
    parent_name, _, last_name = module_name.rpartition(".")
    if not parent_name:
        return importlib.util.find_spec(module_name)
    parent = _find_spec(parent_name)
    spec = parent and PathFinder.find_spec(last_name, list(parent.submodule_search_locations or ()))
    if spec:
        spec.submodule_search_locations = spec.submodule_search_locations and list(spec.submodule_search_locations)
        spec.name = module_name
    return spec


def _read_file(path: str) -> bytes:
    return Path(path).read_bytes().replace(b"\r\n", b"\n")


def _list_imports(content: bytes, package: str) -> Iterator[str]:
    """Yield the absolute name of every module that an import statement may refer to."""
    for node in ast.walk(ast.parse(content)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base_name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base_name}.{alias.name}" for alias in node.names)
