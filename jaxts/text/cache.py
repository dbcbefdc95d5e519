"""Embeddings on disk, keyed by the content of their prompts.

A store is two append-only files. Row `i` of `vectors` is a float32 embedding, and row `i` of `index` is its prompt's
key with a checksum of both. A row is valid only if that checksum matches, so whatever a killed process, a full disk or
later corruption leaves is ignored and computed again.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from jaxtyping import Float32, Int64, Shaped

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import get_local_cache_directory
from jaxts.text.precision import PRECISION_POLICIES, Precision

FORMAT_VERSION = 1
KEY_DTYPE = np.dtype("S16")
_ENTRY_DTYPE = np.dtype([("key", KEY_DTYPE), ("checksum", "<u4")])
_VECTOR_DTYPE = np.dtype("<f4")
_ENTRIES_PER_READ = 1 << 18

Keys = Shaped[np.ndarray, " prompts"]


def compute_prompt_keys(prompts: Iterable[str]) -> Keys:
    """Return the key of each of `prompts`, which is a prefix of its SHA-256."""
    return np.array([hashlib.sha256(prompt.encode()).digest()[: KEY_DTYPE.itemsize] for prompt in prompts], KEY_DTYPE)


class EmbeddingStore:
    """The embeddings that one set of weights computes at one precision.

    Its methods raise `JaxtsError` if the directory cannot be read or written.

    Args:
        fingerprint: The `Backbone.fingerprint` of the weights.
        precision: A precision other than "auto".
        width: The length of an embedding.
    """

    def __init__(self, fingerprint: str, precision: Precision, width: int) -> None:
        name = f"{fingerprint}-{PRECISION_POLICIES[precision].cache_name}"
        self.directory = get_local_cache_directory() / "embeddings" / f"v{FORMAT_VERSION}" / name
        self.width = width
        self._index_path = self.directory / "index"
        self._vectors_path = self.directory / "vectors"
        self._vector_bytes = width * _VECTOR_DTYPE.itemsize

    def find_rows(self, keys: Keys) -> Int64[np.ndarray, " prompts"]:
        """Return the first valid row of each of the sorted, distinct `keys`, or -1 where there is none."""
        rows = np.full(len(keys), -1)
        with self._translate_errors():
            if not (len(keys) and self._index_path.exists() and self._vectors_path.exists()):
                return rows
            with self._vectors_path.open("rb") as vectors_file:
                for row, key_index, key, checksum in self._iterate_matching_entries(keys):
                    if rows[key_index] < 0:
                        vectors_file.seek(row * self._vector_bytes)
                        if _compute_checksum(key, vectors_file.read(self._vector_bytes)) == checksum:
                            rows[key_index] = row
        return rows

    def append_vectors(self, keys: Keys, vectors: Float32[np.ndarray, "prompts width"]) -> None:
        """Store `vectors` under `keys`. Other processes may append at the same time."""
        vectors = np.ascontiguousarray(vectors, _VECTOR_DTYPE)
        entries = np.empty(len(keys), _ENTRY_DTYPE)
        entries["key"] = keys
        entries["checksum"] = [
            _compute_checksum(key, vector.tobytes()) for key, vector in zip(keys, vectors, strict=True)
        ]
        with self._translate_errors():
            self.directory.mkdir(parents=True, exist_ok=True)
            with FileLock(self.directory / "lock"):
                entry_count = _count_rows(self._index_path, _ENTRY_DTYPE.itemsize)
                vector_count = _count_rows(self._vectors_path, self._vector_bytes)
                # Writing past the end of both files never changes a row that a reader has mapped.
                first_row = max(entry_count, vector_count)
                _write_at_offset(self._vectors_path, first_row * self._vector_bytes, vectors.tobytes())
                _write_at_offset(self._index_path, first_row * _ENTRY_DTYPE.itemsize, entries.tobytes())

    def map_vectors(self) -> Float32[np.ndarray, "rows width"]:
        """Return a memory map of all present rows."""
        with self._translate_errors():
            row_count = _count_rows(self._vectors_path, self._vector_bytes)
            if not row_count:
                return np.empty((0, self.width), _VECTOR_DTYPE)
            return np.memmap(self._vectors_path, _VECTOR_DTYPE, "r", shape=(row_count, self.width))

    def _iterate_matching_entries(self, keys: Keys) -> Iterator[tuple[int, int, bytes, int]]:
        """Yield the row, the index in `keys`, the key and the checksum of each entry whose key is among `keys`."""
        with self._index_path.open("rb") as index_file:
            for first_row in range(0, _count_rows(self._index_path, _ENTRY_DTYPE.itemsize), _ENTRIES_PER_READ):
                entries = np.fromfile(index_file, _ENTRY_DTYPE, _ENTRIES_PER_READ)
                key_indices = np.searchsorted(keys, entries["key"]).clip(max=len(keys) - 1)
                matches = np.flatnonzero(keys[key_indices] == entries["key"])
                matched = entries[matches]
                columns = (first_row + matches, key_indices[matches], matched["key"], matched["checksum"])
                yield from zip(*(column.tolist() for column in columns), strict=True)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JaxtsError(
                f"Cannot use the embedding cache in {self.directory} ({error.strerror}). "
                "Set JAXTS_CACHE to a writable directory with free space."
            ) from error


def _compute_checksum(key: bytes, vector: bytes) -> int:
    return zlib.crc32(vector, zlib.crc32(key))


def _count_rows(path: Path, row_bytes: int) -> int:
    return path.stat().st_size // row_bytes if path.exists() else 0


def _write_at_offset(path: Path, offset: int, content: bytes) -> None:
    with path.open("r+b" if path.exists() else "wb") as file:
        file.seek(offset)
        file.write(content)
