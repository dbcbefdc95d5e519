"""Populating an `EmbeddingStore`: from a cache in a bucket, and by all processes together."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float32, Int64

from jaxts.errors import JaxtsError
from jaxts.runtime import distributed
from jaxts.runtime.paths import get_cache_directory, get_local_cache_directory, is_remote, write_file_atomically
from jaxts.text.cache import EmbeddingStore, Keys
from jaxts.text.packing import Tokens, divide_rounding_up
from jaxts.text.progress import track_progress

# A process holds the text and the tokens of at most two chunks of this many prompts.
CHUNK_SIZE = 8192
_is_embedding_skipped = ContextVar("is_embedding_skipped", default=False)

Indices = Int64[np.ndarray, " prompts"]


class EmbeddingBatch(NamedTuple):
    """The embeddings of one step, and the indices of their sequences."""

    sequence_indices: Indices
    vectors: Float32[np.ndarray, "prompts width"]


class Encoder(Protocol):
    """See `replication.ReplicatedEncoder`."""

    def plan_packs(self, sequences: Sequence[Tokens]) -> Any: ...

    def encode_plan(self, plan: Any) -> Iterator[EmbeddingBatch]: ...


@contextmanager
def skip_embedding() -> Iterator[None]:
    """Return a context in which all embeddings are zeros, for work that needs only their shapes."""
    token = _is_embedding_skipped.set(True)
    try:
        yield
    finally:
        _is_embedding_skipped.reset(token)


def is_embedding_skipped() -> bool:
    """Return whether the caller is inside `skip_embedding`."""
    return _is_embedding_skipped.get()


def split_chunks(indices: Indices, process_count: int = 1) -> list[Indices]:
    """Split `indices` into chunks of at most `CHUNK_SIZE` for each of `process_count` processes."""
    chunk_size = process_count * CHUNK_SIZE
    return [indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size)]


def find_cached_rows(store: EmbeddingStore, keys: Keys) -> tuple[Indices, Bool[np.ndarray, " prompts"]]:
    """Return the rows in `store` of the sorted, distinct `keys`, and whether any process lacks each key."""
    rows = store.find_rows(keys)
    if (rows < 0).any() and _download_chunks(store):
        rows = store.find_rows(keys)
    return rows, np.logical_or.reduce(distributed.gather_arrays(rows < 0))


def populate_store(
    store: EmbeddingStore,
    keys: Keys,
    missing_indices: Indices,
    tokenize_keys: Callable[[Indices], Sequence[Tokens]],
    encoder: Encoder,
    show_progress: bool,
) -> Indices:
    """Compute and store the missing embeddings, of which each process computes a shard.

    While the devices encode a chunk, other threads prepare the next one and upload the previous one.

    Args:
        store: The destination.
        keys: Sorted, distinct keys.
        missing_indices: The indices in `keys` to compute. Adjacent ones are encoded together.
        tokenize_keys: A function from indices in `keys` to their token sequences. Another thread calls it.
        encoder: The model.
        show_progress: Whether process 0 reports its progress.

    Returns:
        The row of each of `keys` in `store`.

    Raises:
        JaxtsError: If an embedding is not finite, or `store` is unusable.
    """
    process_count = distributed.get_process_count()
    chunks = split_chunks(missing_indices, process_count)
    shards = [_get_local_shard(chunk) for chunk in chunks]
    local_count = sum(len(shard) for shard in shards)
    should_upload = is_remote(get_cache_directory()) and distributed.is_primary_process()
    upload: Future[None] | None = None

    def plan_shard(shard: Indices) -> Any:
        return encoder.plan_packs(tokenize_keys(shard)) if len(shard) else None

    with (
        ThreadPoolExecutor(max_workers=2) as executor,
        track_progress(local_count, show_progress and distributed.is_primary_process()) as advance_progress,
    ):
        for chunk, shard, plan in zip(chunks, shards, _prefetch_results(executor, plan_shard, shards), strict=True):
            shard_vectors = np.zeros((divide_rounding_up(len(chunk), process_count), store.width), np.float32)
            for indices, vectors in encoder.encode_plan(plan) if len(shard) else ():
                _require_finite(vectors)
                store.append_vectors(keys[shard[indices]], vectors)
                shard_vectors[indices] = vectors
                advance_progress(len(indices))
            chunk_vectors = distributed.gather_arrays(shard_vectors).reshape(-1, store.width)[: len(chunk)]
            if process_count > 1:
                _append_absent_vectors(store, keys[chunk], chunk_vectors)
            if upload:
                upload.result()
            if should_upload:
                upload = executor.submit(_upload_chunk, store, keys[chunk], chunk_vectors)
        if upload:
            upload.result()
    rows = store.find_rows(keys)
    if (rows < 0).any():
        raise JaxtsError(f"{store.directory} was removed or corrupted during embedding. Run the command again.")
    return rows


def _prefetch_results(executor: Executor, function: Callable[[Any], Any], arguments: Sequence[Any]) -> Iterator[Any]:
    """Yield `function` of each of `arguments`, while `executor` computes the next result."""
    future = None
    for index, argument in enumerate(arguments):
        result = future.result() if future else function(argument)
        if index + 1 < len(arguments):
            future = executor.submit(function, arguments[index + 1])
        yield result


def _get_local_shard(chunk: Indices) -> Indices:
    shard_size = divide_rounding_up(len(chunk), distributed.get_process_count())
    start = distributed.get_process_index() * shard_size
    return chunk[start : start + shard_size]


def _require_finite(vectors: np.ndarray) -> None:
    if not np.isfinite(vectors).all():
        raise JaxtsError(
            "The language model's embeddings are not finite. Set its precision to float32 if float16 overflows, "
            "or download its weights again."
        )


def _append_absent_vectors(store: EmbeddingStore, keys: Keys, vectors: np.ndarray) -> None:
    """Append only the `keys` that `store` lacks, since on a shared disk other processes have appended theirs."""
    order = np.argsort(keys)
    absent_indices = order[store.find_rows(keys[order]) < 0]
    if len(absent_indices):
        store.append_vectors(keys[absent_indices], vectors[absent_indices])


def _get_bucket_directory(store: EmbeddingStore) -> Path:
    """Return the directory of `store` in a remote cache. It holds whole chunks, since an object is immutable."""
    return get_cache_directory() / store.directory.relative_to(get_local_cache_directory()).as_posix()


def _get_marker_path(store: EmbeddingStore, chunk_name: str) -> Path:
    """Return the path of the empty file which records that `store` contains the bucket's chunk `chunk_name`."""
    return store.directory / f"{chunk_name}.seen"


def _upload_chunk(store: EmbeddingStore, keys: Keys, vectors: np.ndarray) -> None:
    chunk_name = f"{hashlib.sha256(keys.tobytes()).hexdigest()[:32]}.npz"
    content = io.BytesIO()
    np.savez(content, keys=keys, vectors=vectors)
    bucket_directory = _get_bucket_directory(store)
    bucket_directory.mkdir(parents=True, exist_ok=True)
    write_file_atomically(bucket_directory / chunk_name, content.getvalue())
    _get_marker_path(store, chunk_name).touch()


def _download_chunks(store: EmbeddingStore) -> bool:
    """Append the bucket's new chunks to `store`, except corrupt ones, and return whether there were any."""
    if not (is_remote(get_cache_directory()) and _get_bucket_directory(store).exists()):
        return False
    paths = _get_bucket_directory(store).glob("*.npz")
    new_paths = [path for path in paths if not _get_marker_path(store, path.name).exists()]
    for path in new_paths:
        with suppress(zipfile.BadZipFile, ValueError, EOFError), np.load(io.BytesIO(path.read_bytes())) as arrays:
            _append_absent_vectors(store, arrays["keys"], arrays["vectors"])
            _get_marker_path(store, path.name).touch()
    return bool(new_paths)
