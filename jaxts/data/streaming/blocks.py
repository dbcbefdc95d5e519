"""Reading a prepared data set's records, through Grain."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from jaxts.data.panel import concatenate_ranges
from jaxts.data.streaming.catalog import TFDS_SPLIT, import_tfds
from jaxts.errors import JaxtsError
from jaxts.runtime.paths import is_remote

_CACHE_BYTES = 2**26
# A bucket has high latency but serves many requests at once. On a disk, threads would only contend for the GIL.
_REMOTE_THREAD_COUNT = 32

Columns = dict[str, np.ndarray]


class BlockReader:
    """Reads records of `block_length` rows. The latest ones are cached, since consecutive steps read the same ones."""

    def __init__(self, directory: Path, block_length: int) -> None:
        self._directory = directory
        self._block_length = block_length
        self._source = import_tfds().builder_from_directory(str(directory)).as_data_source(TFDS_SPLIT)
        self._cache = OrderedDict[int, Columns]()
        self._lock = threading.Lock()

    def read_ranges(self, starts: np.ndarray, ends: np.ndarray) -> tuple[Columns, np.ndarray]:
        """Return the concatenated records that cover some ranges of rows, and where each range starts in them."""
        first_blocks, offsets = np.divmod(starts, self._block_length)
        block_indices = np.unique(concatenate_ranges(first_blocks, (ends - 1) // self._block_length + 1))
        records = self._get_records(block_indices.tolist())
        columns = {name: np.concatenate([record[name] for record in records]) for name in records[0]}
        return columns, np.searchsorted(block_indices, first_blocks) * self._block_length + offsets

    def _get_records(self, block_indices: list[int]) -> list[Columns]:
        with self._lock:
            uncached_indices = [index for index in block_indices if index not in self._cache]
            self._cache.update(zip(uncached_indices, self._fetch_records(uncached_indices), strict=True))
            records = [self._cache[index] for index in block_indices]
            for index in block_indices:
                self._cache.move_to_end(index)
            max_record_count = _CACHE_BYTES // sum(array.nbytes for array in records[0].values())
            while len(self._cache) > max_record_count:
                self._cache.popitem(last=False)
        return records

    def _fetch_records(self, block_indices: list[int]) -> list[Any]:
        import grain

        if not block_indices:
            return []
        thread_count = _REMOTE_THREAD_COUNT if is_remote(self._directory) else 0
        options = grain.ReadOptions(num_threads=thread_count, prefetch_buffer_size=4 * thread_count)
        try:
            return list(grain.MapDataset.source(block_indices).map(self._source.__getitem__).to_iter_dataset(options))
        except Exception as error:  # ArrayRecord and protobuf each have their own exceptions.
            raise JaxtsError(f"The data in {self._directory} cannot be read ({error}). Prepare it again.") from error
