"""Named columns, before anything is known of their meaning."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.messages import format_names, quote_cell
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import normalize_name
from jaxts.errors import JaxtsError

type Column = pa.ChunkedArray


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of strings, or of the types that the source stored.

    Attributes:
        row_numbers: The number by which a message names each row: as a spreadsheet shows it, or as `iloc` counts.
        library: The library of the source, if it is a data frame.
        originals: The columns of such a frame, with all their rows and in their own types.
        id_columns: The columns that name each row's series, if reshaping has settled that.
    """

    columns: dict[str, Column]
    row_numbers: np.ndarray
    library: str = "pandas"
    originals: dict[str, pd.Series] | pa.Table | None = None
    id_columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.row_numbers)

    def filter_rows(self, mask: np.ndarray) -> Self:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        arrow_mask = pa.array(mask)
        columns = {name: column.filter(arrow_mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[mask])

    def truncate_rows(self, row_count: int) -> Self:
        """Return the first `row_count` rows."""
        if row_count == len(self):
            return self
        columns = {name: column[:row_count] for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[:row_count])

    def drop_columns(self, names: Iterable[str]) -> Self:
        """Return the table without the columns `names`."""
        dropped = set(names)
        return replace(self, columns={name: column for name, column in self.columns.items() if name not in dropped})

    def find_blank_rows(self, names: Iterable[str] | None = None) -> np.ndarray:
        """Return a mask of the rows that are empty in the columns `names`, or in all columns."""
        is_blank = np.ones(len(self), bool)
        for name in self.columns if names is None else names:
            if not is_blank.any():
                break
            column = self.columns[name]
            is_empty = pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)) if is_text(column) else column.is_null()
            is_blank &= is_empty.to_numpy()
        return is_blank

    def find_column(self, name: str, option_name: str) -> str:
        """Return the column that an option calls `name`, in any case and spacing, or raise `JaxtsError`."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if normalize_name(column) == normalize_name(name)]
        if len(matches) != 1:
            candidates = format_names(list(self.columns), 12)
            raise JaxtsError(f"There is no column {quote_cell(name)}. Set {option_name} to one of {candidates}.")
        return matches[0]

    def find_columns(self, names: str, option_name: str) -> list[str]:
        """Apply `find_column` to `names`, which are separated by commas."""
        return [
            self.find_column(name, option_name) for name in ([names] if names in self.columns else names.split(","))
        ]

    def find_first_column(self, normalized_names: Iterable[str]) -> str | None:
        """Return the column with the first of `normalized_names` that the table has."""
        columns = {normalize_name(name): name for name in reversed(self.columns)}
        return next((columns[name] for name in normalized_names if name in columns), None)

    def match_columns(self, names: Iterable[str]) -> dict[str, str]:
        """Map those of `names` that the table has, in any case and spacing, to the table's own names."""
        if not (names := list(names)):
            return {}
        columns = {normalize_name(name): name for name in self.columns} | {name: name for name in self.columns}
        matches = {name: columns.get(name) or columns.get(normalize_name(name)) for name in names}
        return {name: column for name, column in matches.items() if column}

    def match_all_columns(self, names: Sequence[str]) -> list[str]:
        """Return the table's own spelling of `names`, or an empty list unless it has them all."""
        matches = self.match_columns(names)
        return list(matches.values()) if len(matches) == len(names) else []

    def take_originals(self, names: Sequence[str], row_indices: np.ndarray) -> pa.Table | None:
        """Return some cells of the source frame in their own types, or None if there is no frame or no such type."""
        source_rows = self.row_numbers[row_indices]
        if self.originals is None:
            return None
        try:
            if isinstance(self.originals, pa.Table):
                return _take_arrow_rows(self.originals.select(names), source_rows)
            columns = {name: self.originals[name].iloc[source_rows].reset_index(drop=True) for name in names}
            return pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False)
        except (KeyError, OverflowError, pa.ArrowException):  # Reshaping made the column, or it mixes types.
            return None


def _take_arrow_rows(table: pa.Table, row_indices: np.ndarray) -> pa.Table:
    """Arrow cannot take rows of string views, which is how Polars exports strings."""
    fields = [field.with_type(pa.large_string()) if field.type == pa.string_view() else field for field in table.schema]
    return table.cast(pa.schema(fields)).take(row_indices)


def make_unique_names(header: list[str], context: ReadContext) -> list[str]:
    """Return `header` with distinct names: an unnamed third column is "column 3", and a second "x" is "x 2"."""
    names: dict[str, None] = {}
    header = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in header]
    copy_counts = dict.fromkeys(header, 1)
    for number, original_name in enumerate(header, 1):
        stem = original_name or f"column {number}"
        name = stem
        while name in names or (name != original_name and name in copy_counts):
            copy_counts[original_name] += 1
            name = f"{stem} {copy_counts[original_name]}"
        if original_name and name != original_name:
            context.add_note(
                f"Column {number} repeats the name {quote_cell(original_name)}, and is called {quote_cell(name)}."
            )
        names[name] = None
    return list(names)


def is_text(column: Column) -> bool:
    """Return whether `column` holds strings."""
    return bool(pa.types.is_string(column.type))


def cast_to_text(column: Column) -> Column:
    """Return `column` as strings, which are empty where it is null."""
    column = column.cast(pa.string())
    return pc.fill_null(column, "") if column.null_count else column


def to_string_array(column: Column) -> np.ndarray:
    """Return `column` as trimmed Python strings, with one object for equal cells."""
    indices, distinct = factorize_column(cast_to_text(column))
    return pc.utf8_trim_whitespace(distinct).to_numpy(zero_copy_only=False)[indices]


def sample_cells(column: Column, cell_count: int = 200) -> Column:
    """Return at most `cell_count` cells, evenly spaced over `column`."""
    if len(column) <= cell_count:
        return column
    return take_cells(column, np.linspace(0, len(column) - 1, cell_count).astype(int))


def take_cells(column: Column, sorted_indices: np.ndarray) -> Column:
    """Return the cells at a few indices. Arrow's own `take` would first copy all chunks into one."""
    if column.num_chunks == 1:
        return column.take(sorted_indices)
    starts = np.cumsum([0, *map(len, column.chunks)])
    groups = np.split(sorted_indices, np.searchsorted(sorted_indices, starts[1:-1]))
    parts = [chunk.take(group - start) for chunk, group, start in zip(column.chunks, groups, starts, strict=False)]
    return pa.chunked_array([pa.chunked_array(parts, column.type).combine_chunks()])


def factorize_column(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Return each cell's index among the distinct cells, and those cells in order of appearance."""
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary
