"""Removing what lies below a table: a second block, totals, remarks and empty rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.messages import format_rows, quote_cell
from jaxts.data.readers.cells.header import Header
from jaxts.data.readers.cells.kinds import (
    MAX_INSPECTED_COLUMNS,
    classify_row,
    count_mismatches,
    infer_column_kinds,
    list_matches,
    shares_label,
)
from jaxts.data.readers.cells.table import Table, cast_to_text, take_cells
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import TOTAL_LABEL, CellKind, normalize_name

_FOOTER_ROW_COUNT = 50
_MAX_BLOCK_CANDIDATES = 100
# The title, the header and the first data of a block lie within this many rows.
_BLOCK_HEAD_ROW_COUNT = 8


def trim_footer(table: Table, header: Header, context: ReadContext) -> Table:
    """Return `table` without the rows below its data. Empty rows within the data stay: they may be missing steps."""
    is_blank = table.find_blank_rows()
    if (block_start := _find_second_block(table, is_blank, header)) is not None:
        first_cell = next(cell for cell in _take_rows(table, np.array([block_start]))[0] if cell.strip())
        row_numbers = format_rows(table.row_numbers[block_start : _find_end(is_blank)])
        context.add_note(f"Skipped a second block below the table, in {row_numbers}, from {quote_cell(first_cell)}.")
        is_blank[block_start:] = True

    end = _find_end(is_blank)
    row_indices = np.arange(max(end - _FOOTER_ROW_COUNT, 0), end)
    row_indices = row_indices[~is_blank[row_indices]]
    rows = _take_rows(table, row_indices)
    kinds = [classify_row(row) for row in rows]
    column_kinds = infer_column_kinds(kinds)
    data_rows = [row for row, row_kinds in zip(rows, kinds, strict=True) if list_matches(row_kinds, column_kinds)]
    footer_labels = {}
    for index, row, row_kinds in reversed(list(zip(row_indices, rows, kinds, strict=True)) if column_kinds else []):
        label = next((cell.strip() for cell in row if cell.strip()), "")
        matches = list_matches(row_kinds, column_kinds)
        has_prose = CellKind.WORD in row_kinds or len(label) > 3
        is_remark = not matches and has_prose and not shares_label(row, data_rows, column_kinds)
        is_total = TOTAL_LABEL.fullmatch(label) and sum(label in other_row for other_row in rows) == 1
        is_statistic = 0 in column_kinds and row_kinds[0] == CellKind.WORD and label.endswith(":")
        if CellKind.DATE in matches or not (is_remark or is_total or is_statistic):
            break
        footer_labels[index] = label
    if footer_labels:
        footer_start = min(footer_labels)
        row_numbers = format_rows(table.row_numbers[list(footer_labels)])
        context.add_note(f"Skipped {row_numbers} below the data, from {quote_cell(footer_labels[footer_start])}.")
        is_blank[footer_start:] = True
    return table.truncate_rows(_find_end(is_blank))


def _find_second_block(table: Table, is_blank: np.ndarray, header: Header) -> int | None:
    """Return the first row of a block that follows an empty row, and that does not continue the table."""
    if not header.column_kinds:
        return None
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    starts = starts[starts > is_blank.argmin()]
    value_column = list(table.columns.values())[min(*header.column_kinds, len(table.columns) - 1)]
    lacks_value = ~pc.match_substring_regex(take_cells(value_column, starts), r"^\W*\d").to_numpy()
    for start in starts[lacks_value][:_MAX_BLOCK_CANDIDATES].tolist():
        row_indices = np.arange(start, min(start + _BLOCK_HEAD_ROW_COUNT, len(table)))
        if _starts_other_table(table, start, _take_rows(table, row_indices[~is_blank[row_indices]]), header):
            return start
    return None


def _starts_other_table(table: Table, start: int, rows: list[list[str]], header: Header) -> bool:
    kinds = [classify_row(row) for row in rows]
    data_index = next(
        (index for index, row in enumerate(kinds) if CellKind.NUMBER in row[1:] or row[0] == CellKind.DATE), 0
    )
    if not data_index:
        return False
    names = [normalize_name(cell) for cell in rows[data_index - 1]]
    has_names = sum(map(bool, names)) > 1 and count_mismatches(kinds[data_index - 1], header.column_kinds) > 0
    if has_names and not any(list(map(normalize_name, row[: len(header.names)])) == _normalize(header) for row in rows):
        return True
    # Under the same header or none, other dates or a new id continue the table, as after a page break.
    first_row = rows[data_index]
    if header.column_kinds.get(0) == CellKind.DATE and kinds[data_index][0] != CellKind.DATE:
        return not any(row[0] == CellKind.DATE for row in kinds[data_index:])
    key_indices = [index for index, kind in enumerate(kinds[data_index]) if not index or kind != CellKind.NUMBER]
    columns = list(table.columns.values())
    is_equal = pa.array(np.ones(start, bool))
    for index in key_indices:
        is_equal = pc.and_(is_equal, pc.equal(columns[index][:start], first_row[index]))
    has_title = data_index > 1 or not has_names
    return has_title and CellKind.DATE in kinds[data_index] and bool(pc.any(is_equal).as_py())


def _normalize(header: Header) -> list[str]:
    return [normalize_name(name) for name in header.names[:MAX_INSPECTED_COLUMNS]]


def _take_rows(table: Table, row_indices: np.ndarray) -> list[list[str]]:
    columns = list(table.columns.values())[:MAX_INSPECTED_COLUMNS]
    cells = (cast_to_text(take_cells(column, row_indices)).to_pylist() for column in columns)
    return [list(row) for row in zip(*cells, strict=True)]


def _find_end(is_blank: np.ndarray) -> int:
    return 0 if is_blank.all() else len(is_blank) - int(is_blank[::-1].argmin())
