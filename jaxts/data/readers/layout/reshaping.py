"""Tables whose time runs across the columns."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.messages import format_count, format_names
from jaxts.data.readers.cells.table import Column, Table, cast_to_text, sample_cells
from jaxts.data.readers.columns.numbers import cast_to_floats
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.series import label_rows
from jaxts.data.readers.layout.timeline import holds_dates
from jaxts.data.readers.vocabulary import MONTH_NUMBERS, CellKind, classify_cell, is_time_name, normalize_name

_YEAR_PATTERN = r"^\s*(1[5-9]|2[01])\d\d(\.0)?\s*$"
_DATE_NAME_PATTERN = r"\d{4}|\d[-/.]\d+[-/.]\d|^\w+-\d\d$|\d-\w{3}-\d"
_COMPLETE_YEARS = (list(range(1, 13)), [1, 4, 7, 10])


def unpivot_table(table: Table, context: ReadContext) -> Table:
    """Give a table with months or dates across its columns a row for each time. Any other stays as it is."""
    period_months = {name: month for name in table.columns if (month := _parse_period_name(name))}
    if sorted(period_months.values()) not in _COMPLETE_YEARS:
        period_months = {name: month for name, month in period_months.items() if normalize_name(name) in MONTH_NUMBERS}
    if sorted(period_months.values()) in _COMPLETE_YEARS:
        year_column = next((name for name, column in table.columns.items() if _holds_years(column)), None)
        if year_column:
            return _unpivot_periods(table, year_column, period_months, context)

    date_names = [name for name in table.columns if _is_date_name(name)]
    other_columns = table.drop_columns(date_names).columns
    if len(date_names) < max(3, len(other_columns)) or context.options.time:
        return table
    if any(is_time_name(name) or holds_dates(column) for name, column in other_columns.items()):
        return table
    return _unpivot_dates(table, date_names, context)


def _parse_period_name(name: str) -> int:
    """Return the first month of the month or quarter `name`, or 0."""
    quarter = re.fullmatch(r"(?:q|qtr|quarter)([1-4])", normalize_name(name))
    return 3 * int(quarter[1]) - 2 if quarter else MONTH_NUMBERS.get(normalize_name(name), 0)


def _is_date_name(name: str) -> bool:
    return bool(
        re.match(_YEAR_PATTERN, name) or (re.search(_DATE_NAME_PATTERN, name) and classify_cell(name) == CellKind.DATE)
    )


def _holds_years(column: Column) -> bool:
    return bool(pc.mean(pc.match_substring_regex(cast_to_text(sample_cells(column)), _YEAR_PATTERN)).as_py() > 0.7)


def _holds_words(column: Column) -> bool:
    kinds = [classify_cell(cell) for cell in cast_to_text(sample_cells(column)).to_pylist()]
    return kinds.count(CellKind.WORD) > kinds.count(CellKind.NUMBER)


def _unpivot_periods(table: Table, year_column: str, period_months: dict[str, int], context: ReadContext) -> Table:
    remainder = table.drop_columns([year_column, *period_months])
    label_names = table.find_columns(context.options.id, "id") if context.options.id else []
    label_names += [
        name for name, column in remainder.columns.items() if name not in label_names and _holds_words(column)
    ]
    years = pc.replace_substring_regex(cast_to_text(table.columns[year_column]), r"\s|\.0$", "")
    times = [pc.binary_join_element_wise(years, f"{month:02}", "-") for month in period_months.values()]
    periods = "months" if len(period_months) == 12 else "quarters"
    context.add_note(f"Years run down and {periods} across: read as one sequence.")
    if skipped_names := [name for name in remainder.columns if name not in label_names]:
        context.add_note(
            f"Skipped the columns {format_names(skipped_names)}, which are not single periods, such as yearly averages."
        )
    return _stack_table(table, label_names, _concatenate_columns(times), list(period_months), context)


def _unpivot_dates(table: Table, date_names: list[str], context: ReadContext) -> Table:
    remainder = table.drop_columns(date_names)
    if context.options.id:
        id_columns = table.find_columns(context.options.id, "id")
    else:
        word_names = [name for name, column in remainder.columns.items() if _holds_words(column)] or list(
            remainder.columns
        )
        id_columns = next(
            ([name] for name in word_names if len(table.columns[name].unique()) == len(table)), word_names
        )
        if len(label_rows(table, id_columns).ids) < len(table):
            id_columns = ["row"]
            row_names = pa.chunked_array([[f"row {number}" for number in table.row_numbers]])
            table = replace(table, columns=table.columns | {"row": row_names}, originals=None)
    context.add_note(f"Time runs across {format_count(len(date_names), 'column')}, so each row is read as a series.")
    if skipped_names := [name for name in remainder.columns if name not in id_columns]:
        context.add_note(f"Skipped the columns {format_names(skipped_names)}, which are not dates.")
    times = pa.chunked_array([date_names]).take(np.arange(len(date_names)).repeat(len(table)))
    return replace(_stack_table(table, id_columns, times, date_names, context), id_columns=tuple(id_columns))


def _stack_table(
    table: Table, label_names: list[str], times: Column, value_names: list[str], context: ReadContext
) -> Table:
    """Return the columns `value_names` one below the other as "value", beside their `times` and labels."""
    row_indices = np.tile(np.arange(len(table)), len(value_names))
    columns = {name: table.columns[name].take(row_indices) for name in label_names}
    columns |= {"ds": times, "value": _concatenate_columns([table.columns[name] for name in value_names])}
    context.update_options(time="ds")
    return replace(table, columns=columns, row_numbers=table.row_numbers[row_indices])


def _concatenate_columns(columns: list[Column]) -> Column:
    if len({column.type for column in columns}) > 1:
        numbers = [cast_to_floats(column) for column in columns]
        if all(values is not None for values in numbers):
            return pa.chunked_array(numbers)
        columns = [cast_to_text(column) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
