"""Comparing a row with the kinds of value that the columns of its table hold."""

from collections import Counter
from collections.abc import Sequence

from jaxts.data.readers.vocabulary import VALUE_KINDS, CellKind, classify_cell

MAX_INSPECTED_COLUMNS = 40

RowKinds = list[CellKind]
ColumnKinds = dict[int, CellKind]
"""The kind of each column that holds numbers or dates, by its index."""


def classify_row(row: Sequence[str]) -> RowKinds:
    """Return the kinds of the first cells of `row`."""
    return [classify_cell(cell) for cell in row[:MAX_INSPECTED_COLUMNS]]


def infer_column_kinds(rows: list[RowKinds]) -> ColumnKinds:
    """Return the columns that mostly hold numbers or dates, without regard to the first third of `rows`."""
    value_rows = [row for row in rows if any(kind in VALUE_KINDS for kind in row)]
    body = value_rows[len(value_rows) // 3 :]
    column_kinds = {}
    for index in range(max(map(len, body), default=0)):
        counts = Counter(row[index] for row in reversed(body) if index < len(row) and row[index] != CellKind.EMPTY)
        if counts and (kind := counts.most_common(1)[0][0]) in VALUE_KINDS:
            column_kinds[index] = kind
    return column_kinds


def list_matches(row: RowKinds, column_kinds: ColumnKinds) -> RowKinds:
    """Return the kinds in `row` that are those of their columns."""
    return [kind for index, kind in enumerate(row) if column_kinds.get(index) == kind]


def count_mismatches(row: RowKinds, column_kinds: ColumnKinds) -> int:
    """Return the number of cells of `row` that are neither empty nor of their columns' kinds."""
    return sum(kind not in (CellKind.EMPTY, column_kinds.get(index, kind)) for index, kind in enumerate(row))


def shares_label(row: Sequence[str], data_rows: Sequence[Sequence[str]], column_kinds: ColumnKinds) -> bool:
    """Return whether `row` has an id or a class of `data_rows`, and so is data even without a date or a number."""
    labels = {index: cell.strip() for index, cell in enumerate(row) if index not in column_kinds and cell.strip()}
    return any(
        data_row[index].strip() == label
        for data_row in data_rows
        for index, label in labels.items()
        if index < len(data_row)
    )
