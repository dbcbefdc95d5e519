"""Files on a disk or in a bucket, and the location of the cache."""

import errno
import io
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from platformdirs import user_cache_path

from jaxts.errors import JaxtsError


def as_path(location: str | Path) -> Path:
    """Convert `location` to a `Path` or, if it is a URL such as gs://bucket/run, to an `etils.epath.Path`."""
    if not is_remote(location):
        return Path(location).expanduser()
    from etils import epath

    return epath.Path(location)


def is_remote(location: str | Path) -> bool:
    """Return whether `location` is in a bucket."""
    return "://" in str(location)


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for writing, whose new content replaces the old only when it is complete."""
    if is_remote(path):  # An object in a bucket is replaced in one step, but an interrupted upload would be committed.
        yield (buffer := io.BytesIO())
        path.write_bytes(buffer.getvalue())
        return
    if path.exists() and not path.is_file():  # Such as a pipe or /dev/stdout.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: str | bytes) -> None:
    """Write a file atomically. Text is encoded as UTF-8."""
    with open_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def require_writable(path: Path) -> None:
    """Raise `OSError` if the output file `path` cannot be written, without creating it or its directories."""
    if is_remote(path):
        return
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.is_file() or not path.exists():
        tempfile.TemporaryFile(dir=next(parent for parent in path.resolve().parents if parent.exists())).close()


def remove_directory(directory: Path) -> None:
    """Remove a directory with its contents, on a disk or in a bucket."""
    from etils import epath

    epath.Path(directory).rmtree()


def read_versioned_json(path: Path, max_format: int) -> dict[str, Any]:
    """Read a JSON object with a "format" key.

    Raises:
        JaxtsError: If the file is damaged, or its format is newer than `max_format`.
    """
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format"] > max_format
    except (ValueError, KeyError, TypeError) as error:
        raise JaxtsError(
            f"{path} is damaged or was not written by jaxts. Restore it, or use another directory."
        ) from error
    if is_newer:
        raise JaxtsError(
            f"{path} has format {content['format']}, and this jaxts reads up to {max_format}. Upgrade jaxts."
        )
    return content


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    """Write `content` to `path` as JSON, atomically."""
    write_file_atomically(path, json.dumps(content, indent=indent) + "\n")


def get_cache_directory() -> Path:
    """Return the directory of downloads, embeddings, prepared data and compiled programs."""
    return as_path(os.environ.get("JAXTS_CACHE") or user_cache_path("jaxts"))


def get_local_cache_directory() -> Path:
    """Return the directory of cached files that are mapped, locked or appended to, which a bucket does not allow."""
    return user_cache_path("jaxts") if is_remote(get_cache_directory()) else get_cache_directory()
