"""From files to a TFDS data set. Each record is a block of rows as models see them."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from jaxts.data.calendars.features import compute_calendar_slots
from jaxts.data.config import DataConfig
from jaxts.data.date_split import SplitBy, align_split
from jaxts.data.moments import Moments
from jaxts.data.panel import Panel, concatenate_ranges
from jaxts.data.readers import ReadOptions
from jaxts.data.scaling import Scaler
from jaxts.data.sources import build_standard_split
from jaxts.data.streaming.blocks import Columns
from jaxts.data.streaming.catalog import (
    ARRAYS_FILE,
    METADATA_FILE,
    TFDS_SPLIT,
    TFDS_VERSION,
    Catalog,
    get_dataset_directory,
    import_tfds,
)
from jaxts.data.streaming.chunks import iterate_panels
from jaxts.data.streaming.staging import Staging
from jaxts.data.windows import DataSpec, PanelArrays
from jaxts.errors import JaxtsError
from jaxts.runtime.locks import lock_directory
from jaxts.runtime.paths import is_remote

_BLOCK_CELLS = 2**13
_CHUNK_CELLS = 2**20
_SHARD_CELLS = 2**26
_UNFINISHED_MARKER = ".unfinished"
_SCRATCH_PREFIX = ".staging"


def prepare_dataset(
    sources: Sequence[str], name: str, options: ReadOptions, split_by: SplitBy = "auto"
) -> tuple[Catalog, Path]:
    """Write `sources` as the data set `name`, in the standard split. What an interrupted call left is replaced.

    Returns:
        Its catalog and its directory.

    Raises:
        JaxtsError: If the data set exists, or the sources cannot be read as one table.
    """
    import_tfds()
    directory = get_dataset_directory(name)
    is_other_dataset = (directory / "dataset_info.json").exists() and not (directory / _UNFINISHED_MARKER).exists()
    if (directory / METADATA_FILE).exists() or is_other_dataset:
        raise JaxtsError(f"{directory.parent} already holds a data set. Remove it, or choose another --name.")
    scratch_parent = None if is_remote(directory) else directory.parent
    with (
        lock_directory(directory.parent),
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=scratch_parent) as scratch_directory,
    ):
        for path in directory.parent.glob(f"{_SCRATCH_PREFIX}*"):
            if path != Path(scratch_directory):
                shutil.rmtree(path)
        staging = Staging(Path(scratch_directory))
        for panel in iterate_panels(sources, options):
            staging.add_panel(panel)
        staging.finish()
        catalog = _build_catalog(staging, DataConfig(source=sources[0]).source if len(sources) == 1 else "", split_by)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / _UNFINISHED_MARKER).write_bytes(b"")
        catalog = _write_records(staging, catalog, directory)
        catalog.save(directory)
        (directory / _UNFINISHED_MARKER).unlink()
    return catalog, directory.parent


def _build_catalog(staging: Staging, source: str, split_by: SplitBy) -> Catalog:
    """Return the catalog, but for its `digest` and `has_gaps`, which are known once the rows are written."""
    bounds = staging.bounds
    ends = staging.ends.max(1)
    split, rule = build_standard_split(source, bounds, np.where(ends > bounds[:-1], ends, bounds[1:]))
    split, split_notes = align_split(split, staging.first_steps, rule, split_by, staging.calendar.is_dated)
    series_moments = [
        _compute_part_moments(staging, series, edges - edges[0]) for series, edges in enumerate(split.edges)
    ]
    part_moments = Moments(*np.stack(series_moments, axis=2))
    scaler = Scaler.from_moments(part_moments.select(0))
    for part_index in (1, 2):
        scaler = scaler.replace_where(np.isnan(scaler.mean), Scaler.from_moments(part_moments.select(part_index)))
    return Catalog(
        channels=staging.channels,
        ids=tuple(staging.ids),
        notes=(*staging.notes, *split_notes),
        calendar=staging.calendar,
        time_zone=staging.time_zone,
        block_length=int(np.clip(_BLOCK_CELLS // len(staging.channels), 16, 1024)),
        digest="",
        has_gaps=np.zeros(len(staging.channels), bool),
        bounds=bounds,
        first_times=staging.first_times,
        ends=staging.ends,
        split=split,
        scaler=scaler,
        part_moments=part_moments,
        split_by=split_by,
        conventions=staging.conventions,
    )


def _compute_part_moments(staging: Staging, series: int, edges: np.ndarray) -> Moments:
    """Summarize the three parts of one series, whose rows are read in chunks of bounded size."""
    chunk_length = max(1, _CHUNK_CELLS // len(staging.channels))

    def summarize_chunk(start: int) -> Moments:
        end = min(start + chunk_length, edges[-1])
        return Moments.from_segments(staging.read_rows(series, start, end), edges.clip(start, end) - start)

    return reduce(Moments.merge, map(summarize_chunk, range(0, edges[-1], chunk_length)))


def _write_records(staging: Staging, catalog: Catalog, directory: Path) -> Catalog:
    tfds = import_tfds()
    block_length = catalog.block_length
    channel_count = len(catalog.channels)
    row_types = {
        "values": (np.float32, channel_count),
        "observed": (np.uint8, channel_count),
        "times": (np.int32,),
        "calendar": (np.int16, 2),
    }
    features = {
        name: tfds.features.Tensor(shape=(block_length, *shape), dtype=dtype, encoding=tfds.features.Encoding.BYTES)
        for name, (dtype, *shape) in row_types.items()
    }
    identity = tfds.core.DatasetIdentity(
        directory.parent.name, tfds.core.Version(TFDS_VERSION), str(directory), __name__
    )
    description = f"Standardized rows, {block_length} to a record. {METADATA_FILE} and {ARRAYS_FILE} describe them."
    info = tfds.core.DatasetInfo(
        builder=identity, description=description, features=tfds.features.FeaturesDict(features)
    )
    writer = tfds.core.SequentialWriter(
        info, _SHARD_CELLS // (block_length * channel_count), file_format="array_record"
    )
    writer.initialize_splits([TFDS_SPLIT], fail_if_exists=False)
    digest = hashlib.sha256(catalog.split.edges.tobytes())
    has_gaps = catalog.has_gaps.copy()

    def iterate_hashed_chunks() -> Iterator[Columns]:
        for chunk in _iterate_standardized_chunks(staging, catalog):
            has_gaps[~chunk["observed"].all(0)] = True
            for column in chunk.values():
                digest.update(column.tobytes())
            yield chunk

    for record in _iterate_blocks(iterate_hashed_chunks(), block_length):
        writer.add_examples({TFDS_SPLIT: [record]})
    writer.close_all()
    return replace(catalog, digest=digest.hexdigest(), has_gaps=has_gaps)


def _iterate_standardized_chunks(staging: Staging, catalog: Catalog) -> Iterator[Columns]:
    """Yield all rows in order, a bounded number at a time. A missing value is filled forward across chunks."""
    bounds = catalog.bounds
    calendar = catalog.calendar
    first_step = catalog.first_step
    channel_count = len(catalog.channels)
    chunk_length = max(1, _CHUNK_CELLS // channel_count)
    previous_row = np.zeros(channel_count, np.float32)
    for start in range(0, bounds[-1], chunk_length):
        end = min(start + chunk_length, bounds[-1])
        series = np.arange(np.searchsorted(bounds, start, "right") - 1, np.searchsorted(bounds, end))
        edges = bounds[np.r_[series, series[-1] + 1]].clip(start, end)
        values = np.concatenate(
            list(map(staging.read_rows, series, edges[:-1] - bounds[series], edges[1:] - bounds[series]))
        )
        times = catalog.get_times(series.repeat(np.diff(edges)), concatenate_ranges(edges[:-1], edges[1:]))
        panel = Panel(values, catalog.channels, (), edges - start, times, calendar)
        with np.errstate(over="ignore"):
            arrays = PanelArrays.from_panel(
                panel, catalog.scaler.select(series), first_step, DataSpec(1, 1, channel_count)
            )
        arrays.require_bounded_values(catalog.channels)
        is_observed = np.ones(values.shape, bool) if arrays.observed is None else arrays.observed
        if start > bounds[series[0]]:
            continued_rows = slice(edges[1] - start)
            precedes_values = ~np.logical_or.accumulate(is_observed[continued_rows])
            np.copyto(arrays.values[continued_rows], previous_row, where=precedes_values)
        previous_row = arrays.values[-1]
        slots = compute_calendar_slots(calendar, times) if calendar.is_dated else np.zeros((len(values), 2), np.int16)
        yield {
            "values": arrays.values,
            "observed": is_observed.view(np.uint8),
            "times": arrays.times,
            "calendar": slots,
        }


def _iterate_blocks(chunks: Iterator[Columns], block_length: int) -> Iterator[Columns]:
    """Yield the rows of `chunks` in blocks, of which the last is padded with zeros."""
    pending: Columns = {}
    for chunk in chunks:
        pending = {name: np.concatenate([pending.get(name, array[:0]), array]) for name, array in chunk.items()}
        while len(pending["times"]) >= block_length:
            yield {name: array[:block_length] for name, array in pending.items()}
            pending = {name: array[block_length:] for name, array in pending.items()}
    if padding := -len(pending["times"]) % block_length:
        yield {name: np.pad(array, [(0, padding)] + [(0, 0)] * (array.ndim - 1)) for name, array in pending.items()}
