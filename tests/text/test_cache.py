"""The embedding store under corruption and concurrent writers."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.text.cache import EmbeddingStore, compute_prompt_keys

KEYS = np.sort(compute_prompt_keys(map(str, range(600))))
VECTORS = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)


def open_store():
    return EmbeddingStore("weights", "float32", 4)


def assert_store_has_all_vectors():
    rows = open_store().find_rows(KEYS)
    assert (rows >= 0).all()
    np.testing.assert_array_equal(open_store().map_vectors()[rows], VECTORS)


def overwrite_bytes(path):
    with path.open("r+b") as file:
        file.seek(64)
        file.write(b"junk")


@pytest.mark.parametrize("filename", ["index", "vectors"])
@pytest.mark.parametrize(
    ("corrupt_file", "expected_missing_count"),
    [
        (overwrite_bytes, 1),
        (lambda path: os.truncate(path, path.stat().st_size - 3), 1),
        (lambda path: os.truncate(path, 0), 600),
        (lambda path: path.unlink(), 600),
    ],
    ids=["overwritten", "truncated", "emptied", "removed"],
)
def test_appending_only_corrupt_rows_repairs_store(filename, corrupt_file, expected_missing_count):
    store = open_store()
    store.append_vectors(KEYS, VECTORS)
    corrupt_file(store.directory / filename)

    is_missing = store.find_rows(KEYS) < 0
    store.append_vectors(KEYS[is_missing], VECTORS[is_missing])

    assert is_missing.sum() == expected_missing_count
    assert_store_has_all_vectors()


def test_concurrent_writers_lose_no_rows():
    def append_row(index):
        open_store().append_vectors(KEYS[index : index + 1], VECTORS[index : index + 1])

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(append_row, range(len(KEYS))))

    assert_store_has_all_vectors()


def test_later_vector_does_not_replace_stored_one():
    open_store().append_vectors(KEYS, VECTORS)
    open_store().append_vectors(KEYS, VECTORS + 1e-6)

    assert_store_has_all_vectors()


def test_unwritable_cache_error_names_environment_variable(cache_directory):
    cache_directory.write_text("a file")

    with pytest.raises(JaxtsError, match="Set JAXTS_CACHE"):
        open_store().append_vectors(KEYS, VECTORS)
