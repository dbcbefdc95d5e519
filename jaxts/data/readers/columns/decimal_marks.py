"""Deciding whether a point or a comma is the decimal mark of each column."""

import pyarrow.compute as pc

from jaxts.data.messages import format_names, quote_cell
from jaxts.data.readers.cells.table import Column, Table, sample_cells
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import DIGIT_SEPARATORS
from jaxts.errors import JaxtsError

OTHER_MARK = {".": ",", ",": "."}


def find_decimal_marks(columns: dict[str, Column], table: Table, context: ReadContext) -> dict[str, str]:
    """Return the mark of some `columns` of `table`: by their own cells, an earlier table, or the other columns.

    Raises:
        JaxtsError: If a column has only numbers such as 1,234, and nothing settles them.
    """
    if context.options.decimal:
        return dict.fromkeys(columns, context.options.decimal)
    evident_marks = {
        name: _find_evident_mark(sample_cells(column)) or _find_evident_mark(column) for name, column in columns.items()
    }
    table_marks = {mark for mark in evident_marks.values() if mark}
    previous_marks = _get_previous_marks(table, context)
    if not table_marks <= set(previous_marks.values()):
        previous_marks = {}
    common_marks = table_marks or set(previous_marks.values())
    common_mark = next(iter(common_marks)) if len(common_marks) == 1 else None
    marks = {
        name: evident_marks[name] or previous_marks.get(name) or common_mark or _resolve_ambiguity(name, table, context)
        for name in columns
    }
    if comma_names := [name for name, mark in evident_marks.items() if mark == ","]:
        scope = f" in {format_names(comma_names)}" if len(table_marks) > 1 else ""
        context.add_note(f"The decimal mark is a comma{scope}.")
    return marks


def contains_mark(column: Column) -> bool:
    """Return whether any cell of `column` has a point or a comma."""
    return _matches_any(sample_cells(column), "[.,]") or _matches_any(column, "[.,]")


def _matches_any(column: Column, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())


def _get_previous_marks(table: Table, context: ReadContext) -> dict[str, str]:
    """A file that now has commas between its fields was saved by another program, and so were its numbers."""
    if context.conventions.separator == "," != context.previous.separator:
        return {}
    marks = context.previous.decimal_marks
    return marks | {name: marks[previous_name] for previous_name, name in table.match_columns(marks).items()}


def _find_evident_mark(column: Column) -> str | None:
    def count_evidence(mark: str) -> int:
        other_mark = OTHER_MARK[mark]
        decimal = rf"\d*[{mark}](\d\d?|\d{{4,}}|\d+[eE][-+]?\d+)|(0?|\d{{4,}})[{mark}]\d+"
        grouped_decimal = rf"\d+([{other_mark}{DIGIT_SEPARATORS}\x{{a0}}\x{{202f}}]\d{{3}})+[{mark}]\d+"
        grouped_integer = rf"\d+([{other_mark}]\d\d\d?)+[{other_mark}]\d{{3}}"
        pattern = rf"^(\D*[^\d.,])?({decimal}|{grouped_decimal}|{grouped_integer})([eE][-+]?\d+)?([^\d.,]\D*)?$"
        return int(pc.sum(pc.match_substring_regex(column, pattern)).as_py())

    if not _matches_any(column, "[.,]"):
        return None
    point_count = count_evidence(".")
    return "," if count_evidence(",") > point_count else "." if point_count else None


def _resolve_ambiguity(name: str, table: Table, context: ReadContext) -> str:
    column = table.columns[name]
    separator = context.conventions.separator
    is_ambiguous = pc.match_substring_regex(column, r"^\D*\d{1,3}[.,]\d{3}\D*$")
    if not pc.any(is_ambiguous).as_py():
        return "."
    ambiguous_cells = column.filter(is_ambiguous)
    example = ambiguous_cells[0].as_py()
    mark = "," if "," in example else "."
    subject = f"{quote_cell(example)} in {quote_cell(name)}"
    # Whoever writes the zero of 1.250 as a decimal would also write 786 as 786.000.
    hundreds = column.filter(pc.match_substring_regex(column, r"^\D*[1-9]\d\d\D*$")).unique()
    is_grouped = len(hundreds) > 1 and _matches_any(ambiguous_cells, r"0\D*$")
    if is_grouped or mark == separator == ",":
        context.add_note(f"{subject} is read as thousands. If it is not, set decimal to {mark!r}.")
        return OTHER_MARK[mark]
    if mark == "," or (separator == ";" and len(hundreds)):
        row_number = table.row_numbers[pc.index(is_ambiguous, True).as_py()]
        raise JaxtsError(
            f"{quote_cell(example)} in column {quote_cell(name)}, row {row_number}, could be thousands or a decimal. "
            "Set decimal to '.' or ','."
        )
    if separator == ";":
        context.add_note(f"{subject} is read as a decimal. If it is thousands, set decimal to ','.")
    return "."
