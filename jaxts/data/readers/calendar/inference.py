"""Choosing the calendar of a table: the user's, an earlier table's, or the simplest that its times fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.holidays import add_holidays
from jaxts.data.calendars.patterns import DAY, WEEK, CyclicPattern
from jaxts.data.calendars.time_zones import find_wall_zone
from jaxts.data.messages import format_rows
from jaxts.data.readers.calendar.numeric import infer_numeric_calendar
from jaxts.data.readers.calendar.row_times import RowTimes, is_consistent_step
from jaxts.data.readers.calendar.snapping import add_alias_anchor, floor_times, snap_to_nearest_step
from jaxts.data.readers.calendar.weekly import find_business_days, find_opening_hours
from jaxts.data.readers.calendar.yearly import find_nearby_month_calendar, find_yearly_calendar
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.errors import JaxtsError

_MIN_DAYS_FOR_WEEKMASK = 15
# Up to this fraction of the gaps may be off the usual step, without that being taken for a shorter step.
_MAX_STRAY_FRACTION = 0.1
_MAX_EXTRA_FRACTION = 0.05
_MAX_STEPS_PER_TYPICAL_GAP = 20


def infer_calendar(records: Records, context: ReadContext) -> tuple[Calendar, pd.Index]:
    """Return the calendar of the sorted `records`, and their times, moved onto its steps where they are off them.

    Raises:
        JaxtsError: If the times are irregular, or are numbers although an option needs dates.
    """
    options = context.options
    rows = RowTimes(records.times, records.continues_series)
    if not isinstance(rows.times, pd.DatetimeIndex):
        for name in ("frequency", "holidays"):
            if getattr(options, name):
                raise JaxtsError(
                    f"{name} is set, but the table has no dates. Set time to their column, or unset {name}."
                )
        calendar, times = infer_numeric_calendar(rows, context.previous.calendar)
    else:
        calendar, times = _infer_dated_calendar(rows, context)
        if options.holidays and options.holidays != calendar.holidays:
            calendar = add_holidays(calendar, options.holidays, times, may_close=options.absent != "zero")

    if times is not records.times and (is_moved := np.asarray(times != records.times)).any():
        moved_rows = format_rows(records.row_numbers[is_moved])
        context.add_note(f"Moved the times of {moved_rows} onto a grid with a row every {calendar.description}.")
    if calendar.wall_zone:
        context.add_note(f"The times follow the clocks of {calendar.wall_zone} through daylight saving.")
    if calendar.extra_times:
        examples = np.array(calendar.extra_times[:3], "datetime64[us]").astype(
            "M8[s]" if calendar.is_intraday else "M8[D]"
        )
        context.add_note(
            f"{len(calendar.extra_times):,} times lie outside the usual days and hours, such as "
            f"{', '.join(examples.astype(str))}. They are steps of the history, and are not forecast."
        )
    context.record(calendar=calendar)
    return calendar, times


def _infer_dated_calendar(rows: RowTimes, context: ReadContext) -> tuple[Calendar, pd.DatetimeIndex]:
    previous = context.previous.calendar
    previous = previous if previous and previous.is_dated else None
    if context.options.frequency:
        return _apply_frequency(Calendar(context.options.frequency), rows, previous)
    if previous and (calendar := _adapt_previous_calendar(previous, rows)):
        return calendar, rows.times
    if not len(rows.gaps):
        raise JaxtsError("No series has values at two different times, so there is no time step. Give more rows.")
    if len(rows.gap_counts) == 1 and rows.usual_gap % DAY:
        return Calendar.from_step(rows.usual_gap), rows.times

    clock = Calendar("D", wall_zone=find_wall_zone(rows.times, rows.previous_gaps))
    wall_rows = replace(rows, times=clock.get_wall_times(rows.times)) if clock.wall_zone or rows.times.tz else rows
    calendar = _find_exact_calendar(rows, wall_rows)
    if calendar is None:
        calendar, times = _find_nearest_calendar(rows, wall_rows)
    else:
        times = rows.times if calendar.is_elapsed else wall_rows.times
    if calendar.is_elapsed:
        return calendar, times
    calendar = replace(add_alias_anchor(calendar, times[0]), wall_zone=clock.wall_zone)
    return calendar, rows.times if times is wall_rows.times else calendar.localize_times(times.asi8, rows.times)


def _apply_frequency(
    calendar: Calendar, rows: RowTimes, previous: Calendar | None
) -> tuple[Calendar, pd.DatetimeIndex]:
    """Times that fit the user's frequency get exactly that. Finer ones are floored, and may show closed hours."""
    if not calendar.is_intraday:
        calendar = replace(
            calendar, wall_zone=previous.wall_zone if previous else find_wall_zone(rows.times, rows.previous_gaps)
        )
    is_floored = not rows.find_regular_rows(calendar).all()
    if is_floored:
        rows = replace(rows, times=floor_times(calendar, rows.times))
    has_same_step = previous and (previous.microseconds, previous.months) == (calendar.microseconds, calendar.months)
    was_daily = previous and previous.alias == "B" and calendar.alias == "D"
    if previous and (has_same_step or was_daily) and (adapted := _adapt_previous_calendar(previous, rows)):
        return adapted, rows.times
    wall_rows = replace(rows, times=calendar.get_wall_times(rows.times))
    if is_floored and len(rows.gaps) and calendar.alias == "D":
        calendar = replace(find_business_days(wall_rows), wall_zone=calendar.wall_zone)
    elif is_floored and len(rows.gaps) and calendar.is_intraday:
        calendar = find_opening_hours(wall_rows, calendar.microseconds, is_on_grid=True) or calendar
    return add_alias_anchor(calendar, wall_rows.times[0]), rows.times


def _adapt_previous_calendar(calendar: Calendar, rows: RowTimes) -> Calendar | None:
    """Return `calendar`, with any few new times outside its days and hours, if `rows` fit it and show no other."""
    is_regular = rows.find_regular_rows(calendar)
    wall_rows = replace(rows, times=calendar.get_wall_times(rows.times))
    if not is_regular.all():
        pattern = None if calendar.is_elapsed else calendar.base_pattern
        is_weekly = isinstance(pattern, CyclicPattern) and pattern.period == WEEK
        extra_times = np.unique(wall_rows.times.asi8[~is_regular])
        is_closed_day = np.isin(extra_times // DAY, calendar.closed_days)
        extra_count = np.count_nonzero(~is_closed_day)
        if not (is_weekly or is_closed_day.all()) or extra_count > max(
            1, _MAX_EXTRA_FRACTION * len(rows.distinct_times)
        ):
            return None
        extra_times = extra_times if calendar.is_intraday else extra_times // DAY * DAY
        calendar = replace(
            calendar, extra_times=tuple(np.union1d(extra_times, np.array(calendar.extra_times, np.int64)).tolist())
        )
        if not rows.find_regular_rows(calendar).all():
            return None
    # Weekdays fit a daily calendar too, and a few weeks of them show that weekends are no steps.
    has_many_days = calendar.alias == "D" and len(rows.distinct_times) >= _MIN_DAYS_FOR_WEEKMASK
    if has_many_days and (weekly := find_business_days(wall_rows)).unit == "B" and not weekly.extra_times:
        return None
    step_gaps = np.diff(calendar.get_step_indices(rows.times))[rows.continues_series]
    if not is_consistent_step(step_gaps):
        return None
    return add_alias_anchor(calendar, wall_rows.times[0])


def _find_exact_calendar(rows: RowTimes, wall_rows: RowTimes) -> Calendar | None:
    """Return the calendar that has a step at every time, if there is one that the times mostly fill."""
    if not len(wall_rows.gaps) or wall_rows.common_step % DAY:
        step = _find_grid_step(rows)
        calendar = find_opening_hours(wall_rows, step or rows.usual_gap, is_on_grid=bool(step))
        return calendar or (Calendar.from_step(step) if step and step % DAY else None)

    step = _find_grid_step(wall_rows)
    if wall_rows.typical_gap > 3 * DAY and (calendar := find_yearly_calendar(wall_rows, has_fixed_step=bool(step))):
        return calendar
    if step:
        return find_business_days(wall_rows) if step == DAY else Calendar.from_step(step)
    if wall_rows.common_step == DAY and wall_rows.typical_gap < 6 * DAY:
        calendar = find_business_days(wall_rows)
        return calendar if calendar.unit == "B" else None
    return None


def _find_grid_step(rows: RowTimes) -> int | None:
    """A stray row between two steps does not halve the step, and rows that are missing at random do not double it."""
    if not rows.stray_fraction:
        return rows.usual_gap
    step = rows.common_step
    is_dense = step in rows.gap_counts.index and np.median(rows.gaps) <= _MAX_STEPS_PER_TYPICAL_GAP * step
    return step if is_dense and rows.stray_fraction > _MAX_STRAY_FRACTION else None


def _find_nearest_calendar(rows: RowTimes, wall_rows: RowTimes) -> tuple[Calendar, pd.DatetimeIndex]:
    """Return the calendar that the times lie close to, and its nearest steps, by the wall clock unless elapsed."""
    if wall_rows.typical_gap > 12 * DAY and (nearby := find_nearby_month_calendar(wall_rows)):
        return nearby
    step, times = snap_to_nearest_step(rows, wall_rows, _MAX_STRAY_FRACTION)
    if step is None:  # Daily readings, taken at any hour.
        day_rows = replace(wall_rows, times=times)
        calendar = _find_exact_calendar(day_rows, day_rows)
        return (calendar, times) if calendar else _find_nearest_calendar(day_rows, day_rows)
    if step % DAY == 0:
        return find_business_days(replace(rows, times=times)) if step == DAY else Calendar.from_step(step), times
    wall_times = times.tz_localize(None)
    calendar = find_opening_hours(replace(rows, times=wall_times), step, is_on_grid=True)
    return (calendar, wall_times) if calendar else (Calendar.from_step(step), times)
