"""Combining the rows that fall within one step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, HOUR
from jaxts.data.conventions import Aggregate
from jaxts.data.messages import MAX_LISTED_ITEMS, format_count, format_list, format_rows
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.errors import JaxtsError

_VERBS = {"sum": "Summed", "mean": "Averaged", "last": "Kept the last of"}
_MAX_COINCIDENCE = 0.05
# Clocks go back on a Sunday night in these months, in either hemisphere.
_DAYLIGHT_SAVING_END_MONTHS = (3, 4, 9, 10, 11)
_LAST_REPEATED_HOUR = 3


def merge_repeated_rows(
    records: Records, original_times: np.ndarray, is_repeat: np.ndarray, calendar: Calendar, context: ReadContext
) -> Records:
    """Return `records` with one row for each step.

    Args:
        records: The sorted rows, with their times on `calendar`.
        original_times: Their times before they were moved, as numbers.
        is_repeat: Whether each row is in the same step as the one before.
        calendar: The calendar.
        context: The state of reading.

    Raises:
        JaxtsError: If neither the option `aggregate` nor the rows say how to combine them.
    """
    starts = np.flatnonzero(~is_repeat)
    sizes = np.diff(starts, append=len(is_repeat))
    repeated_steps = np.flatnonzero(sizes > 1)
    method = context.options.aggregate or context.previous.aggregate
    if method is None and context.options.frequency and are_evenly_spaced(original_times, records.continues_series):
        method = "mean"
    if method is None:
        _require_unambiguous_repeats(records, original_times, starts, sizes, calendar, context)
    context.record(aggregate=method)

    times = calendar.format_times(records.times[starts[repeated_steps[:MAX_LISTED_ITEMS]]])
    context.add_note(
        f"{_VERBS[method or 'mean']} the rows at {format_count(len(repeated_steps), 'repeated time')}: "
        f"{format_list(times, len(repeated_steps), 10 if method else MAX_LISTED_ITEMS)}."
    )
    merged = replace(records, channels={}).take_rows(starts)
    for name, values in records.channels.items():
        # The sum of a price or a flag means nothing.
        is_summed_covariate = method == "sum" and context.options.get_column_role(name) == "covariate"
        merged.channels[name] = _aggregate_values(values, starts, "mean" if is_summed_covariate else method or "mean")
    for name, cells in records.text.items():
        for step in repeated_steps:
            distinct_cells = dict.fromkeys(cells[starts[step] : starts[step] + sizes[step]])
            merged.text[name][step] = "\n".join(filter(None, distinct_cells))
    return merged


def are_evenly_spaced(times: np.ndarray, continues_series: np.ndarray) -> bool:
    """Return whether the sorted `times` are those of periodic readings, and not of events such as purchases."""
    gaps = np.diff(times)[continues_series]
    typical_gap = np.median(gaps)
    return bool(np.mean(np.abs(gaps - typical_gap) < 0.2 * typical_gap) > 0.5 and np.mean(gaps == 0) < 0.01)


def _aggregate_values(values: np.ndarray, starts: np.ndarray, method: Aggregate) -> np.ndarray:
    """Combine the values that are not NaN in each group of rows."""
    is_present = ~np.isnan(values)
    counts = np.add.reduceat(is_present, starts, dtype=np.int64)
    if method == "last":
        combined = values[np.maximum.reduceat(np.where(is_present, np.arange(len(values)), 0), starts)]
    else:
        combined = np.add.reduceat(np.nan_to_num(values), starts) / (counts.clip(1) if method == "mean" else 1)
    return np.where(counts > 0, combined, np.nan)


def _require_unambiguous_repeats(
    records: Records,
    original_times: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    calendar: Calendar,
    context: ReadContext,
) -> None:
    """Copies of a row, rows that fill different columns, and the hour that daylight saving repeats are unambiguous."""
    channels = [
        values for name, values in records.channels.items() if context.options.get_column_role(name) != "unused"
    ]
    has_distinct_times = original_times[starts] != original_times[starts + sizes - 1]
    has_conflict = np.zeros(len(starts), bool)
    equals_previous = np.ones(len(starts) - 1, bool)
    for values in channels:
        has_conflict |= np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts)
        equals_previous &= ~(np.abs(np.diff(values[starts])) > 0)
    is_repeated = (sizes > 1) & ~_find_repeated_hours(records, starts, sizes, calendar)
    # Where most rows equal the one before, as purchases of one item do, equal rows at one time need not be copies.
    may_be_coincidence = np.mean(equals_previous if len(equals_previous) else 1) ** is_repeated.sum() > _MAX_COINCIDENCE
    is_ambiguous = has_distinct_times | (is_repeated & (has_conflict | may_be_coincidence))
    if is_ambiguous.any():
        start = starts[is_ambiguous.argmax()]
        row_numbers = format_rows(records.row_numbers[start : start + min(sizes[is_ambiguous.argmax()], 5)])
        (time,) = calendar.format_times(records.times[[start]])
        raise JaxtsError(
            f"There are several rows for {format_count(int(is_ambiguous.sum()), 'step')}, as for {time} in "
            f"{row_numbers}. Set aggregate to sum, mean or last to combine them, or set id to the columns that tell "
            "their series apart."
        )


def _find_repeated_hours(records: Records, starts: np.ndarray, sizes: np.ndarray, calendar: Calendar) -> np.ndarray:
    """Return a mask of the steps that a wall clock shows twice: one hour, or part of one when clocks go back."""
    is_repeated_hour = np.zeros(len(starts), bool)
    if not calendar.is_intraday or calendar.microseconds > HOUR or records.times.tz is not None:
        return is_repeated_hour
    steps = np.flatnonzero(sizes == 2)
    times = records.times[starts[steps]] + pd.Timedelta(hours=1)  # Some clocks repeat the hour before midnight.
    is_possible = (
        (times.day_of_week == 6)
        & times.month.isin(_DAYLIGHT_SAVING_END_MONTHS)
        & (times.hour <= _LAST_REPEATED_HOUR + 1)
    )
    nights = pd.Series(times.asi8).groupby([records.series_indices[starts[steps]], times.asi8 // DAY])
    is_within_hour = nights.transform("max") - nights.transform("min") < HOUR
    # Every step of an hour, twice, shows that a clock was set back on any date.
    is_whole_hour = (nights.transform("size") == HOUR / calendar.microseconds) & (calendar.microseconds <= HOUR / 4)
    is_repeated_hour[steps] = is_within_hour & (is_possible | is_whole_hour)
    return is_repeated_hour
