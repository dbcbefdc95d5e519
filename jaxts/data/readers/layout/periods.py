"""Tables that list the same series by year, by quarter and by month."""

import re

import numpy as np
import pyarrow.compute as pc

from jaxts.data.messages import format_rows, quote_cell
from jaxts.data.readers.cells.table import Column, Table, factorize_column, is_text, sample_cells
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import ID_NAMES, MONTH_NUMBERS, is_time_name, normalize_name

_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH = "|".join(sorted({name for name in MONTH_NUMBERS if len(name) == 3})) + r"|m(0?[1-9]|1[0-2])\b"
# From the longest period to the shortest. A period may stand beside its year, or in a column of its own.
_PERIOD_PATTERNS = {
    "years": re.compile(rf"{_YEAR}|({_YEAR}\W*)?(annual|year|yr|m13|a01)(\W.*)?"),
    "half years": re.compile(rf"({_YEAR}\W*)?[hs]0?[12](\W*{_YEAR})?"),
    "quarters": re.compile(rf"({_YEAR}\W*)?q0?[1-4](\W*{_YEAR})?"),
    "months": re.compile(
        rf"{_YEAR}[-/ ]?(0[1-9]|1[0-2])|\d\d?[-/]{_YEAR}|({_YEAR}\W*)?({_MONTH})[a-z]{{0,7}}(\W*{_YEAR})?"
    ),
}
_MAX_INSPECTED_COLUMNS = 4
_MIN_RECOGNIZED_FRACTION = 0.8
_MIN_FINEST_FRACTION = 0.2


def drop_coarse_periods(table: Table, ignored_columns: list[str], context: ReadContext) -> Table:
    """Return only the rows with the shortest periods, if a column of `table` mixes several lengths."""
    for index, (name, column) in enumerate(table.columns.items()):
        is_candidate = is_text(column) and (index < _MAX_INSPECTED_COLUMNS or is_time_name(name))
        if (
            not is_candidate
            or name in ignored_columns
            or normalize_name(name) in ID_NAMES
            or not _has_mixed_periods(column)
        ):
            continue
        cell_indices, distinct = factorize_column(column)
        levels = _classify_periods(pc.utf8_lower(distinct).to_pylist())[cell_indices]
        is_coarse = (levels >= 0) & (levels < levels.max())
        if np.mean(levels == levels.max()) >= _MIN_FINEST_FRACTION:
            example = quote_cell(column[int(is_coarse.argmax())].as_py())
            context.add_note(
                f"Column {quote_cell(name)} lists several lengths of period. Read the "
                f"{list(_PERIOD_PATTERNS)[levels.max()]}, and skipped {format_rows(table.row_numbers[is_coarse])}, "
                f"from {example}."
            )
            return table.filter_rows(~is_coarse)
    return table


def _has_mixed_periods(column: Column) -> bool:
    if (_classify_periods(pc.utf8_lower(sample_cells(column, 5)).to_pylist()) < 0).sum() > 2:
        return False
    levels = _classify_periods(pc.utf8_lower(sample_cells(column, 211)).to_pylist())
    return float(np.mean(levels >= 0)) >= _MIN_RECOGNIZED_FRACTION and len(np.unique(levels[levels >= 0])) > 1


def _classify_periods(cells: list[str]) -> np.ndarray:
    """Return the index in `_PERIOD_PATTERNS` of each cell's period, or -1."""
    patterns = list(enumerate(_PERIOD_PATTERNS.values()))
    return np.array(
        [next((level for level, pattern in patterns if pattern.fullmatch(cell.strip())), -1) for cell in cells]
    )
