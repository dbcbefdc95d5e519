"""Reading files of any size as panels that each fit in memory."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.panel import Panel
from jaxts.data.readers import ReadOptions, read
from jaxts.data.sources import read_source
from jaxts.data.train_test_files import prefix_errors
from jaxts.errors import JaxtsError

CHUNK_CELLS = 2**22
# A directory such as year=2024 only sorts the files, whereas one such as store=12 names their series.
_TIME_PARTITIONS = {"year", "quarter", "month", "week", "day", "hour", "date", "dt", "ds", "part", "partition"}


def iterate_panels(sources: Sequence[str], options: ReadOptions) -> Iterator[Panel]:
    """Yield the chunks of `sources`. Parquet files form one table, in name order; any other file is read whole."""
    paths = [Path(source).expanduser() for source in sources]
    parquet_paths = [path for path in paths if path.is_dir() or _is_parquet_file(path)]
    conventions = NO_CONVENTIONS
    for source, path in zip(sources, paths, strict=True):
        if path not in parquet_paths:
            with prefix_errors(path):
                panel = read_source(source, options, conventions)
            conventions = update_conventions(conventions, panel)
            yield panel
    for index, table in enumerate(_iterate_chunks(_iterate_batches(parquet_paths))):
        panel = _read_table(table, options, conventions)
        if index == 0:
            id_columns = panel.conventions.id_columns or _find_constant_id_columns(table, parquet_paths, options)
            options = options.model_copy(update={"id": options.id or ",".join(id_columns) or None})
            if id_columns != panel.conventions.id_columns:
                panel = _read_table(table, options, conventions)
        conventions = update_conventions(conventions, panel)
        yield panel


def update_conventions(conventions: Conventions, panel: Panel) -> Conventions:
    """Complete `conventions` by those of a later chunk, whose calendar may have gained extra times."""
    return conventions.merge(panel.conventions).model_copy(update={"calendar": panel.calendar})


def _read_table(table: pa.Table, options: ReadOptions, conventions: Conventions = NO_CONVENTIONS) -> Panel:
    return read(table.to_pandas(date_as_object=False), options, conventions)


def _find_constant_id_columns(first_chunk: pa.Table, paths: list[Path], options: ReadOptions) -> tuple[str, ...]:
    """If one series fills the first chunk, its id shows as one only beside the rows of the next series."""
    constants = {
        name: first_chunk[name][0].as_py() for name in first_chunk.column_names if len(first_chunk[name].unique()) == 1
    }
    conditions = [pc.field(name) != value for name, value in constants.items() if isinstance(value, str | int)]
    if not conditions:
        return ()
    batches = (batch for batch in _iterate_batches(paths) if constants.keys() <= {*batch.column_names})
    other_chunk = next(_iterate_chunks(filter(len, (batch.filter(reduce(or_, conditions)) for batch in batches))), None)
    if other_chunk is None:
        return ()
    both_chunks = _concatenate_tables([first_chunk[: len(other_chunk)], other_chunk[: len(first_chunk)]])
    return _read_table(both_chunks, options).conventions.id_columns


def _is_parquet_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _get_natural_sort_key(path: Path) -> str:
    """Rows without times follow the order of their files, so part-2 must come before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))


def _iterate_batches(sources: list[Path]) -> Iterator[pa.Table]:
    return chain.from_iterable(map(_iterate_source_batches, sources))


def _iterate_source_batches(source: Path) -> Iterator[pa.Table]:
    paths = sorted(source.rglob("*"), key=_get_natural_sort_key) if source.is_dir() else [source]
    paths = [path for path in paths if not any(part.startswith((".", "_")) for part in path.relative_to(source).parts)]
    if not (paths := list(filter(_is_parquet_file, paths))):
        raise JaxtsError(f"{source} holds no Parquet file. Name any other tables one by one.")
    for path in paths:
        partitions = dict(part.split("=", 1) for part in path.relative_to(source).parts[:-1] if "=" in part)
        try:
            with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(max(1, CHUNK_CELLS // 4 // file.metadata.num_columns)):
                    table = pa.Table.from_batches([batch])
                    for name, value in partitions.items():
                        if name.lower() not in {*_TIME_PARTITIONS, *table.column_names}:
                            table = table.append_column(name, pa.repeat(value, len(table)))
                    yield table
        except (OSError, pa.ArrowException) as error:
            raise JaxtsError(f"{path} is not a whole Parquet file. Save or download it again.") from error


def _iterate_chunks(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Join `batches` into large chunks, since a few rows do not show their calendar. A small last one is merged."""
    complete_batches: list[pa.Table] = []
    pending_batches: list[pa.Table] = []
    pending_cell_count = 0
    for batch in batches:
        pending_batches.append(batch)
        pending_cell_count += len(batch) * batch.num_columns
        if complete_batches and pending_cell_count >= CHUNK_CELLS // 8:
            yield _concatenate_tables(complete_batches)
            complete_batches = []
        if pending_cell_count >= CHUNK_CELLS:
            complete_batches = pending_batches
            pending_batches = []
            pending_cell_count = 0
    if complete_batches or pending_batches:
        yield _concatenate_tables(complete_batches + pending_batches)


def _concatenate_tables(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise JaxtsError(f"The files disagree on a column ({error}). Save them with the same types.") from error
