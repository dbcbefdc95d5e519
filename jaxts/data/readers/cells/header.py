"""Finding the header of a table among titles, prose and units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxts.data.messages import format_rows, quote_cell
from jaxts.data.readers.cells.kinds import (
    MAX_INSPECTED_COLUMNS,
    ColumnKinds,
    RowKinds,
    classify_row,
    count_mismatches,
    infer_column_kinds,
    list_matches,
    shares_label,
)
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import ID_NAMES, MISSING_WORDS, CellKind, is_time_name, normalize_name

HEAD_ROW_COUNT = 240
"""The header is searched for in this many rows."""
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|in .*|.*[%°$€£=].*|\w{1,3}/\w{1,3}|[kmg]?(wh?|g|m|l|pa)|hpa|eur|usd|pcs|units?")
_PROSE_WORDS = frozenset({"the", "is", "are", "was", "were", "of", "with", "by", "for", "from", "and"})

Rows = list[list[str]]


class Header(NamedTuple):
    """The column `names`, none without a header, the index of the first row of data, and the columns' kinds."""

    names: list[str]
    data_start: int
    column_kinds: ColumnKinds


def find_header(head: Rows, context: ReadContext) -> Header:
    """The data starts where the rows of `head` begin to resemble later ones, and the header is the best row above."""
    kinds = [classify_row(row) for row in head]
    if len(counting_rows := [index for index, row in enumerate(head) if _is_counting_header(row)]) == 1:
        index = counting_rows[0]
        kinds[index] = [CellKind.EMPTY if kind == CellKind.EMPTY else CellKind.WORD for kind in kinds[index]]
    filled_rows = [index for index, row in enumerate(head) if any(cell.strip() for cell in row)]
    column_kinds = infer_column_kinds(_select_largest_block(kinds, filled_rows))
    data_start = _find_first_data_row(kinds, column_kinds, filled_rows)
    rows_above = [index for index in filled_rows if index < data_start]

    has_header = context.options.header
    header_index = (
        None if has_header is False else _select_header_row(head, kinds, column_kinds, rows_above, data_start)
    )
    if header_index is None and filled_rows and has_header is not False:
        if has_header or not column_kinds or _is_numeric_header(head[data_start:], column_kinds):
            header_index = data_start
            if column_kinds and not has_header:
                context.add_note(f"Row {data_start + 1} is read as column names. If it is data, set header to false.")
        else:
            context.add_note("There is no header, so columns are named by number. If there is, set header to true.")

    names: list[str] = []
    if header_index is not None:
        names = _complete_names(head, header_index, rows_above)
        context.record(header_row=header_index + 1)
        data_rows = head[data_start:]
        data_start = header_index + 1
        # Units follow the names. A row with a value, or with a marker of a missing one, is already data.
        for index in (index for index in rows_above if index > header_index):
            has_marker = any(cell.strip().lower() in MISSING_WORDS for cell in head[index])
            has_value = list_matches(kinds[index], column_kinds)
            if has_value or has_marker or shares_label(head[index], data_rows, column_kinds):
                break
            data_start = index + 1
    if skipped_rows := [index for index in rows_above if index < data_start and index != header_index]:
        first_cell = next(cell for cell in head[skipped_rows[0]] if cell.strip())
        row_numbers = format_rows(index + 1 for index in skipped_rows)
        context.add_note(f"Skipped {row_numbers} above the data, from {quote_cell(first_cell)}.")
    return Header(names, data_start, column_kinds)


def _select_largest_block(kinds: list[RowKinds], filled_rows: list[int]) -> list[RowKinds]:
    """A block starts with a row of words after an empty row. The first counts double, since summaries follow data."""
    block_starts = [
        index
        for previous_index, index in pairwise(filled_rows)
        if index > previous_index + 1 and not {CellKind.NUMBER, CellKind.DATE}.intersection(kinds[index])
    ]
    blocks = [kinds[start:end] for start, end in zip([0, *block_starts], [*block_starts, None], strict=True)]
    sizes = [sum(CellKind.NUMBER in row or CellKind.DATE in row for row in block) for block in blocks]
    return next(block for block, size in zip(blocks, sizes, strict=True) if 2 * size > max(sizes) or size == max(sizes))


def _is_counting_header(row: list[str]) -> bool:
    """Return whether `row` names its columns by years, or as pandas does beside an unnamed index."""
    cells = [cell.strip() for cell in row[:MAX_INSPECTED_COLUMNS]]
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
    if len(numbers) > 2 and 1800 < numbers[0] < 2100:
        return set(np.diff(numbers).tolist()) in ({1}, {-1}, {5}, {10})
    return len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]


def _find_first_data_row(kinds: list[RowKinds], column_kinds: ColumnKinds, filled_rows: list[int]) -> int:
    def is_data(row: RowKinds) -> bool:
        matches = list_matches(row, column_kinds)
        if CellKind.DATE in column_kinds.values():
            return CellKind.DATE in matches
        return bool(matches) and not count_mismatches(row, column_kinds)

    def is_header(row: RowKinds) -> bool:
        return count_mismatches(row, column_kinds) >= max(2, len(column_kinds))

    for rank, index in enumerate(filled_rows):
        if not is_data(kinds[index]):
            continue
        # A date in a title also looks like data. It has the header soon after it, and not already above it.
        header_index = next((later for later in filled_rows[rank + 1 : rank + 4] if is_header(kinds[later])), None)
        if header_index is None or kinds[header_index] in kinds[:index] or not any(map(is_data, kinds[header_index:])):
            return index
    return filled_rows[0] if filled_rows else 0


def _select_header_row(
    head: Rows, kinds: list[RowKinds], column_kinds: ColumnKinds, rows_above: list[int], data_start: int
) -> int | None:
    data_widths = [len(row) for row in head[data_start : data_start + 20] if any(row)]
    data_width = Counter(data_widths).most_common(1)[0][0] if data_widths else 0

    def names_most_columns(index: int) -> bool:
        row = head[index]
        named_count = sum(column < len(row) and bool(row[column].strip()) for column in column_kinds)
        names_half = 2 * named_count == len(column_kinds) and len(row) > 1
        return (2 * named_count > len(column_kinds) or names_half) and count_mismatches(kinds[index], column_kinds) > 0

    def score_row(index: int) -> tuple[float, int]:
        row = head[index]
        cells = {cell.strip(): kind for cell, kind in zip(row[:data_width], kinds[index], strict=False) if cell.strip()}
        score = sum(0.5 if kind != CellKind.WORD or _UNIT.fullmatch(cell) else 1 for cell, kind in cells.items())
        score += any(is_time_name(cell) and ":" not in cell for cell in cells) and CellKind.DATE not in cells.values()
        score -= 0.1 * bool(re.search(r"\s\d", row[0]))
        # Prose splits at the separator too, into any number of cells.
        score -= 0.6 * any(cell.strip() for cell in row[data_width:]) + 2 * len(_PROSE_WORDS.intersection(row))
        # Equally good rows are names then units in a wide table, and details then names in a narrow one.
        return score, -index if len(cells) > 2 or not row[0].strip() else index

    candidates = [index for index in rows_above if names_most_columns(index)]
    if not candidates:
        # A table with one column beside its dates may name only the dates.
        return next((index for index in rows_above[-1:] if is_time_name(head[index][0])), None)
    block_start = candidates[-1]
    while block_start - 1 in rows_above:
        block_start -= 1
    return max((index for index in candidates if index >= block_start), key=score_row)


def _complete_names(head: Rows, header_index: int, rows_above: Sequence[int]) -> list[str]:
    """Names that repeat are told apart by the adjacent row, as "Close" is by "AAPL" and "MSFT" below it."""
    names = [cell.strip() for cell in head[header_index]]
    filled_names = [name for name in names if name]
    adjacent_index = next((index for index in (header_index + 1, header_index - 1) if index in rows_above), None)
    if (
        len(set(filled_names)) == len(filled_names)
        or adjacent_index is None
        or sum(map(bool, head[adjacent_index])) < 2
    ):
        return names
    completed_names = []
    group = ""
    for name, cell in zip(names, head[adjacent_index] + [""] * len(names), strict=False):
        group = cell.strip() or group
        joined_name = f"{name} {group}" if adjacent_index > header_index else f"{group} {name}"
        completed_names.append(joined_name.strip() if filled_names.count(name) > 1 else name)
    return completed_names


def _is_numeric_header(rows: Rows, column_kinds: ColumnKinds) -> bool:
    """Return whether the first row labels the columns: as 0, 1, 2, as 10m and 100m, or unlike any measurement."""
    first_row, *body = rows
    if any(normalize_name(cell) in ID_NAMES for cell in first_row):
        return True
    has_letters = [any(re.search(r"\d ?[^\W\deE]", cell) for cell in row) for row in rows]
    if has_letters[0] and sum(has_letters) == 1 and CellKind.DATE not in column_kinds.values():
        return True
    label_cells = {
        index: first_row[index] for index in column_kinds if index < len(first_row) and first_row[index].strip()
    }
    if not label_cells or not all(cell.strip().isdecimal() and len(cell) < 16 for cell in label_cells.values()):
        return False
    labels = np.array([int(cell) for cell in label_cells.values()])
    columns = [[row[index].strip() for row in body if index < len(row)] for index in label_cells]
    values = [[float(cell) for cell in cells if re.fullmatch(r"-?\d*\.?\d+", cell)] for cells in columns]
    if len(set(labels)) < len(labels) or min(map(len, values)) < 2:
        return False
    if (np.diff(labels) == 1).all() and labels[0] in (0, 1):
        if all("." in cell for cells in columns for cell in cells if cell) and labels[0] == 0:
            return True
        if len(labels) > 2 and not (np.diff([column[0] for column in values]) == 1).all():
            return True
    is_outlier = [
        abs(label - np.median(column)) > 20 * np.ptp(column) > 0 for label, column in zip(labels, values, strict=True)
    ]
    return len(labels) > 1 and bool(np.mean(is_outlier) > 0.7)
