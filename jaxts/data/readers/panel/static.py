"""The attributes of each series, such as its store or its floor area."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Float32

from jaxts.data.messages import UNSEEN_NOTE_PREFIX, format_names, format_rows, quote_cell
from jaxts.data.readers.columns.numbers import parse_numbers
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.data.readers.vocabulary import normalize_label, normalize_name
from jaxts.errors import JaxtsError

_MAX_STANDARDIZED_NUMBER = 5.0
_MAX_NAMED_VALUES = 8


def encode_static_columns(
    records: Records, columns: Sequence[str], context: ReadContext
) -> Float32[np.ndarray, "series attributes 2"] | None:
    """Return `Panel.static` for each of `records.ids`, and record the known values unless an earlier table did.

    Values match in any case, and numbers in any spelling. A value that is empty or unknown has the index -1.

    Raises:
        JaxtsError: If a column has several values in one series.
    """
    values = {name: _get_series_values(records, name, context) for name in columns}
    known_values = context.previous.static_values or {
        name: tuple(sorted(set(cells) - {""})) for name, cells in values.items()
    }
    if not known_values:
        return None
    context.record(static_values=known_values)
    values = {normalize_name(name): cells for name, cells in values.items()} | values
    empty_cells = np.full(len(records.ids), "", object)
    attributes = [
        _encode_values(name, values.get(name, values.get(normalize_name(name), empty_cells)), known, context)
        for name, known in known_values.items()
    ]
    return np.stack(attributes, 1).astype(np.float32)


def _get_series_values(records: Records, name: str, context: ReadContext) -> np.ndarray:
    """Return the one value that each series has in the column `name`, in a canonical spelling."""
    cell_indices, cells = pd.factorize(records.text[name])
    previous_values = {normalize_name(key): known for key, known in context.previous.static_values.items()}
    may_be_numeric = np.isfinite(_parse_values(previous_values.get(normalize_name(name), ()))).all()
    cells = _normalize_cells(cells, context, may_be_numeric)
    cell_indices = pd.Index(distinct_cells := pd.unique(cells)).get_indexer(cells)[cell_indices]
    rows = np.flatnonzero((distinct_cells != "")[cell_indices])
    series_cells = np.full(len(records.ids), -1)
    series_cells[records.series_indices[rows[::-1]]] = cell_indices[rows[::-1]]
    if len(conflicts := rows[series_cells[records.series_indices[rows]] != cell_indices[rows]]):
        row = conflicts[0]
        series = records.series_indices[row]
        raise JaxtsError(
            f"static column {quote_cell(name)} changes within the series {quote_cell(records.ids[series])}, from "
            f"{quote_cell(distinct_cells[series_cells[series]])} to {quote_cell(distinct_cells[cell_indices[row]])} in "
            f"{format_rows(records.row_numbers[[row]])}. Give it as past or future, or add it to id."
        )
    return np.append(distinct_cells, "")[series_cells]


def _normalize_cells(cells: np.ndarray, context: ReadContext, may_be_numeric: bool) -> np.ndarray:
    marks = [context.options.decimal, *context.conventions.decimal_marks.values(), ".", ","]
    for mark in filter(None, marks) if may_be_numeric else ():
        parsed = parse_numbers(pa.chunked_array([cells], pa.string()), mark)
        numbers = parsed.values
        if not parsed.is_invalid.any() and not (np.abs(numbers) >= 1e15).any() and not parsed.has_unit:
            return np.array(["" if np.isnan(number) else f"{number:.15g}" for number in numbers], object)
    return np.array([normalize_label(cell) for cell in cells], object)


def _parse_values(values: Sequence[str] | np.ndarray) -> np.ndarray:
    return pd.to_numeric(np.array(values, object), errors="coerce").astype(float)


def _encode_values(name: str, cells: np.ndarray, known_values: tuple[str, ...], context: ReadContext) -> np.ndarray:
    indices = pd.Index(known_values, object).get_indexer(cells)
    known_numbers = _parse_values(known_values)
    numbers = np.zeros(len(cells))
    if len(known_values) > 1 and np.isfinite(known_numbers).all():
        numbers = (_parse_values(cells) - known_numbers.mean()) / (known_numbers.std() or 1)
    elif len(unknown_values := pd.unique(cells[(indices < 0) & (cells != "")])):
        names = format_names(unknown_values.tolist(), _MAX_NAMED_VALUES)
        context.add_note(f"{UNSEEN_NOTE_PREFIX}, so without an effect: {names} in {quote_cell(name)}.")
    numbers = np.nan_to_num(numbers).clip(-_MAX_STANDARDIZED_NUMBER, _MAX_STANDARDIZED_NUMBER)
    return np.stack([indices, numbers], -1)
