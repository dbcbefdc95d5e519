"""Finding the columns that give each row's time."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.calendars.patterns import DAY
from jaxts.data.messages import format_names, format_rows, quote_cell
from jaxts.data.readers.cells.table import Column, Table, cast_to_text, factorize_column, is_text, sample_cells
from jaxts.data.readers.columns.dates import parse_clock_times, parse_dates
from jaxts.data.readers.columns.days import combine_fields
from jaxts.data.readers.columns.numbers import cast_to_floats, parse_numbers
from jaxts.data.readers.columns.numeric_dates import DateEncoding, decode_numeric_dates
from jaxts.data.readers.columns.weeks import convert_weeks
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import (
    DATE_NAMES,
    MONTH_NUMBERS,
    STEP_NAMES,
    TIME_PART_NAMES,
    CellKind,
    classify_cell,
    is_time_name,
    normalize_name,
)
from jaxts.errors import JaxtsError

RowKind = Literal["steps", "texts", "events"]

_CLOCK_PATTERN = r"(?i)^\s*\d\d?(:\d\d|\.\d\d\.\d\d| ?[ap]m\s*$)"
_CERTAIN_CLOCK_PATTERN = r"\s*\d\d?(:\d\d|\.(00|1[3-9]|[2-5]\d)\.[0-5]\d\s*$)"
_PART_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_STEP_COUNTER_NAMES = {"ds", "step", "timestep", "timeidx", "time", "timestamp"}


class Timeline(NamedTuple):
    """The time of each row, as dates or as numbers and missing where it has none, and the columns that gave it."""

    times: pd.Index
    columns: list[str]


def find_timeline(table: Table, context: ReadContext, row_kind: RowKind = "steps") -> Timeline | None:
    """Return the times of `table`, or None. Only "steps" must be evenly spaced, and events' numbers are never years.

    Raises:
        JaxtsError: If the column that the option `time` names holds no times, or the dates are ambiguous.
    """
    options = context.options
    if options.time:
        selected = table.find_columns(options.time, "time")
    else:
        selected = table.match_all_columns(context.previous.time_columns)
    is_composite = len(selected) > 1
    if is_composite:
        table = table.drop_columns(set(table.columns) - set(selected))
    candidates = selected or list(table.columns)

    if date_columns := [name for name in candidates if holds_dates(table.columns[name])]:
        name = date_columns[0]
        if len(date_columns) > 1:
            name = max(date_columns, key=lambda name: _rank_date_column(name, table.columns[name]))
        times = parse_dates(table.columns[name], name, context)
        if selected or is_time_name(name) or times.notna().mean() > 0.5:
            if len(date_columns) > 1:
                context.add_note(
                    f"Of the date columns {format_names(date_columns)}, {quote_cell(name)} is the time. "
                    "Set time to change it."
                )
            return _add_time_of_day(Timeline(times, [name]), table, context, is_composite)

    timeline = _combine_date_parts(table, context)
    if timeline and (not selected or selected[0] in timeline.columns):
        return _add_time_of_day(timeline, table, context, is_composite)

    previous_calendar = context.previous.calendar
    had_numeric_times = previous_calendar and not previous_calendar.is_dated and context.previous.time_columns
    if (
        len(selected) == 1
        and had_numeric_times
        and (numbers := _parse_time_numbers(table.columns[selected[0]])) is not None
    ):
        return Timeline(pd.Index(numbers), selected)
    guesses = [name for name in candidates if is_time_name(name)] + candidates[:1]
    guesses = [name for name in guesses if normalize_name(name) not in ("y", "value", "target")]
    for name in selected or (guesses if len(candidates) > 1 or row_kind != "steps" else []):
        is_certain = bool(selected) or (row_kind != "steps" and is_time_name(name))
        if timeline := _read_numeric_times(name, table.columns[name], is_certain, row_kind, context):
            return _add_time_of_day(timeline, table, context, is_composite)
    if selected:
        example = quote_cell(table.columns[selected[0]][0].as_py())
        raise JaxtsError(
            f"Column {quote_cell(selected[0])} holds neither dates nor step numbers, but cells such as {example}. "
            "Set time to another column, or write dates as 2024-01-31."
        )
    context.add_note("No column holds dates, so each row is one step, in the order given.")
    return None


def drop_undated_rows(table: Table, timeline: Timeline, context: ReadContext) -> tuple[Table, pd.Index]:
    """Return `table` without the columns of `timeline` and rows such as subtotals, and the other rows' times.

    Raises:
        JaxtsError: If many rows lack a time, which means that the column is not understood.
    """
    is_dated = np.asarray(timeline.times.notna())
    if not is_dated.all() and (is_skipped := ~is_dated & ~table.find_blank_rows()).any():
        name = quote_cell(timeline.columns[0])
        cells = cast_to_text(table.columns[timeline.columns[0]]).filter(is_skipped)
        example = quote_cell(max(cells[:20].to_pylist(), key=bool))
        malformed_count = pc.sum(pc.match_substring_regex(cells, r"^\W*\d|^\s*$")).as_py()
        row_numbers = table.row_numbers[is_skipped]
        if not is_dated.any() or malformed_count > max(3, is_dated.sum() / 5):
            raise JaxtsError(
                f"Column {name} has no readable time in {len(row_numbers):,} rows, from {example} in row "
                f"{row_numbers[0]}. Write dates as 2024-01-31, set time to another column, or set text to {name} to "
                "take the rows in their order."
            )
        context.add_note(f"Skipped {format_rows(row_numbers)}, without a readable time in {name}: {example}.")
    if not is_dated.any():
        raise JaxtsError(f"Column {format_names(timeline.columns)} is empty. Set time to another column.")
    times = timeline.times if is_dated.all() else timeline.times[is_dated]
    return table.drop_columns(timeline.columns).filter_rows(is_dated), times


def holds_dates(column: Column) -> bool:
    """Return whether most of a sample of `column` is dates, other than numbers that stand for them."""
    if not is_text(column):
        return bool(pa.types.is_timestamp(column.type))
    sample = sample_cells(column, 30)
    cells = sample.to_pylist()
    if cast_to_floats(sample) is not None:
        return all(re.fullmatch(r"(0[1-9]|1[0-2])\.(19|20)\d\d", cell) for cell in cells)
    kinds = [classify_cell(cell) for cell in cells]
    clock_count = sum(bool(re.match(_CERTAIN_CLOCK_PATTERN, cell)) for cell in cells)
    return 2 * kinds.count(CellKind.DATE) > len(cells) - kinds.count(CellKind.EMPTY) > 4 * clock_count


def _rank_date_column(name: str, column: Column) -> tuple[bool, bool, int, bool]:
    """A date of export is the same in every row, and a month beside a date repeats more than the date does."""
    distinct_count = pc.count_distinct(column).as_py()
    has_date_name = distinct_count > 1 and normalize_name(name) in DATE_NAMES
    return normalize_name(name) == "ds", has_date_name, distinct_count.bit_length(), is_time_name(name)


def _add_time_of_day(timeline: Timeline, table: Table, context: ReadContext, is_composite: bool) -> Timeline:
    """Add the time of day from other columns to dates that repeat, or whose time `is_composite`."""
    times = timeline.times
    if not isinstance(times, pd.DatetimeIndex) or (times.dropna().asi8 % DAY).any():
        return timeline
    table = table.drop_columns(timeline.columns)
    clock_name = next((name for name, column in table.columns.items() if _holds_clock_times(name, column)), None)
    part_names = _find_part_columns(table, list(_PART_SECONDS))
    if not (clock_name or "hour" in part_names) or not (is_composite or times.has_duplicates):
        return timeline
    if clock_name:
        names = [clock_name]
        elapsed = parse_clock_times(table.columns[clock_name])
    else:
        names = list(part_names.values())
        seconds = sum(_parse_part(table.columns[name]) * _PART_SECONDS[part] for part, name in part_names.items())
        if np.nanmax(seconds, initial=0) > 25 * 3600:
            return timeline
        elapsed = pd.to_timedelta(seconds, "s").as_unit("us")
    context.add_note(f"The time is {format_names(timeline.columns)} plus {format_names(names)}.")
    return Timeline(times + elapsed, [*timeline.columns, *names])


def _holds_clock_times(name: str, column: Column) -> bool:
    if not is_text(column):
        return False
    has_clock_name = normalize_name(name) in {"time", "zeit", "uhrzeit", *TIME_PART_NAMES["hour"]}
    pattern = r"^\s*\d\d?[:.h]\d\d|" + _CLOCK_PATTERN if has_clock_name else _CLOCK_PATTERN
    return bool(pc.mean(pc.match_substring_regex(sample_cells(column, 30), pattern)).as_py() > 0.5)


def _find_part_columns(table: Table, parts: list[str]) -> dict[str, str]:
    """Return the column of each of `parts`, such as "year" or "hour", that `table` has."""
    names = {normalize_name(name): name for name in reversed(table.columns)}
    if "yyyy" in names:  # Otherwise "mm" may be millimeters.
        names = {{"mm": "month", "dd": "day"}.get(key, key): name for key, name in names.items()}
    return {part: name for key, name in names.items() for part in parts if key in TIME_PART_NAMES[part]}


def _parse_part(column: Column) -> np.ndarray:
    """Return the integers in `column`, also where they are written as "Jan", "Q1" or "M01"."""
    indices, distinct = factorize_column(cast_to_text(column))

    def parse_cell(cell: str) -> float:
        match = re.fullmatch(r"\s*[A-Za-z]{0,2}(\d{1,4})(\.0*)?\s*", cell)
        return int(match[1]) if match else MONTH_NUMBERS.get(normalize_name(cell), np.nan)

    return np.array([parse_cell(cell) for cell in distinct.to_pylist()], float)[indices]


def _combine_date_parts(table: Table, context: ReadContext) -> Timeline | None:
    """Combine a year in one column with a month and a day, a week, a month or a quarter in others."""
    part_names = _find_part_columns(table, ["year", "month", "day", "week", "quarter"])
    for parts in (["year", "month", "day"], ["year", "week"], ["year", "month"], ["year", "quarter"]):
        if not all(part in part_names for part in parts):
            continue
        names = [part_names[part] for part in parts]
        year, period, *day = (
            np.nan_to_num(_parse_part(table.columns[name]), nan=-1).astype(np.int64) for name in names
        )
        if "week" in parts:
            days = convert_weeks(year, period, context)
        else:
            month = 3 * period - 2 if "quarter" in parts else period
            days = combine_fields(year, month, day[0] if day else np.ones_like(year))
        if np.mean(~np.isnat(days) & (year >= 1000)) > 0.5:
            context.add_note(f"The date is made of {format_names(names)}.")
            return Timeline(pd.DatetimeIndex(days).as_unit("us"), names)
    return None


def _parse_time_numbers(column: Column) -> np.ndarray | None:
    """Return the numbers in `column`, with NaN for other cells, or None if most cells are not numbers."""
    numbers = cast_to_floats(column)
    if numbers is None and is_text(column):
        has_commas = pc.any(pc.match_substring_regex(sample_cells(column), r"\d{4},|,\d\d?$|,\d{4}|^0,")).as_py()
        numbers = parse_numbers(column, "," if has_commas else ".").values
    if numbers is None or np.isfinite(numbers).mean() <= 0.5:
        return None
    return np.where(np.isinf(numbers), np.nan, numbers)


def _read_numeric_times(
    name: str, column: Column, is_certain: bool, row_kind: RowKind, context: ReadContext
) -> Timeline | None:
    """Numbers are times if that `is_certain`, or if the column's name and their spacing both suggest it."""
    if (numbers := _parse_time_numbers(column)) is None:
        return None
    normalized_name = normalize_name(name)
    gaps = np.diff(np.unique(numbers[np.isfinite(numbers)]))
    step = np.median(gaps) if len(gaps) else 0
    is_even = len(gaps) > 0 and np.mean(np.abs(gaps - step) <= 0.15 * step) > 0.6
    is_distinct = len(gaps) + 1 > 0.9 * np.isfinite(numbers).sum()
    is_sorted = len(gaps) > 0 and (np.diff(numbers) >= 0).mean() > 0.9
    is_named = is_certain or is_time_name(name)

    counts_steps = normalized_name in STEP_NAMES and np.nanmax(numbers) < 1e8
    if not counts_steps and (decoded := decode_numeric_dates(numbers, name if is_named else None, context)):
        times, encoding = decoded
        is_distinctive = encoding in (DateEncoding.UNIX, DateEncoding.COMPACT)
        if is_named:
            is_likely = is_certain or is_even or is_sorted or (is_distinctive and normalized_name != "data")
        else:
            # A measurement may rise evenly too, through fractions of years or the Unix times of a few seconds.
            is_plausible_step = {DateEncoding.YEARS: step <= 10, DateEncoding.UNIX: step >= 60}.get(encoding, True)
            is_regular = is_even and is_distinct and is_sorted and len(gaps) > 3
            is_likely = is_regular and is_plausible_step and not (gaps % 1).any()
        if is_likely and (row_kind != "events" or is_distinctive):
            context.add_note(f"The numbers in {quote_cell(name)} are read as {encoding}.")
            return Timeline(times, [name])
    is_counter = normalized_name in _STEP_COUNTER_NAMES or (is_distinct and is_sorted and normalized_name != "data")
    if is_certain or normalized_name == "ds" or (is_named and is_even and is_counter):
        return Timeline(pd.Index(numbers), [name])
    return None
