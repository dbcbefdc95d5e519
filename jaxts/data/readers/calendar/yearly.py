"""Finding the dates of the year on which a table has rows: days of the month, fiscal periods or days of the year."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import (
    ALL_MONTHS,
    DAY,
    LAST_DAY,
    WEEK,
    WORKING_WEEK,
    YEAR,
    CyclicPattern,
    Integers,
    Pattern,
    YearlyPattern,
)
from jaxts.data.readers.calendar.row_times import RowTimes
from jaxts.data.readers.calendar.snapping import floor_times

_MIN_MONTHLY_GAP = 12 * DAY
_MIN_DENSITY = 0.55
_MAX_DAYS_PER_MONTH = 8
_MIN_EXACT_FRACTION = 0.85
_MAX_HOLIDAY_SHIFT = 4 * DAY
_FISCAL_PERIOD_COUNTS = (1, 2, 4, 12, 13)
# A fiscal year ends on the last weekday of a month or on the one nearest its end, and the next starts a day later.
_USUAL_DAYS_BEFORE_MONTH_END = (3, 6, 2, 5)
_ALIASES = {1: "YS", 2: "2QS", 3: "4MS", 4: "QS", 6: "2MS", 12: "MS", 13: "4W", 24: "SMS", 52: "W", 53: "W"}


def find_yearly_calendar(wall_rows: RowTimes, has_fixed_step: bool) -> Calendar | None:
    """Return the simplest calendar of recurring dates that has a step at every time, or None.

    If the times `has_fixed_step` too, only months, quarters and years count.
    """
    dates = _list_dates(wall_rows)
    for calendar in _iterate_monthly_calendars(wall_rows, dates):
        if wall_rows.find_regular_rows(calendar).all():
            return _remove_closed_months(calendar, dates)
    if has_fixed_step:
        return None
    for pattern in chain(_iterate_month_patterns(dates), _iterate_fiscal_patterns(dates), _iterate_day_patterns(dates)):
        calendar = _create_calendar(pattern)
        if wall_rows.find_regular_rows(calendar).all() and wall_rows.compute_density(calendar) >= _MIN_DENSITY:
            return calendar
    return None


def find_nearby_month_calendar(wall_rows: RowTimes) -> tuple[Calendar, pd.DatetimeIndex] | None:
    """Return the monthly calendar that the times lie close to, as where holidays move some, and its nearest steps."""
    dates = _list_dates(wall_rows)
    for pattern in _iterate_month_patterns(dates):
        nearest = pattern.get_times(pattern.get_indices(wall_rows.values + _MAX_HOLIDAY_SHIFT))
        distances = np.abs(nearest - wall_rows.values // DAY * DAY)
        if np.mean(distances == 0) >= _MIN_EXACT_FRACTION and distances.max() <= _MAX_HOLIDAY_SHIFT:
            times = pd.DatetimeIndex(
                (nearest + wall_rows.values[wall_rows.series_starts] % DAY).astype("datetime64[us]")
            )
            return _create_calendar(pattern), times
    months = wall_rows.typical_gap / (YEAR / 12)
    if wall_rows.typical_gap > 27 * DAY and abs(months - round(months)) < 0.12 * round(months):
        calendar = Calendar(_get_monthly_alias(round(months), "E" if np.median(wall_rows.times.day) > 20 else "S"))
        return calendar, floor_times(calendar, wall_rows.times)
    return None


def _list_dates(wall_rows: RowTimes) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.unique(wall_rows.distinct_times // DAY).astype("datetime64[D]")).as_unit("us")


def _create_calendar(pattern: Pattern) -> Calendar:
    date_count = round(YEAR / pattern.mean_step)
    return Calendar(_ALIASES.get(date_count, f"{round(pattern.mean_step / DAY)}D"), pattern=pattern)


def _get_monthly_alias(month_count: int, edge: str) -> str:
    length, letter = next(pair for pair in ((12, "Y"), (3, "Q"), (1, "M")) if month_count % pair[0] == 0)
    return f"{month_count // length if month_count > length else ''}{letter}{edge}"


def _iterate_monthly_calendars(wall_rows: RowTimes, dates: pd.DatetimeIndex) -> Iterator[Calendar]:
    """Yield the calendars that pandas has an alias for."""
    if wall_rows.gaps.min() < _MIN_MONTHLY_GAP:
        return
    month_gaps = np.diff(Calendar("MS").get_step_indices(wall_rows.times))[wall_rows.continues_series]
    month_count = max(int(np.gcd.reduce(month_gaps)), 1)
    yield Calendar(_get_monthly_alias(month_count, "E"))
    # A short month would make a series on the 29th or the 30th lose its day.
    if dates.day.max() in (29, 30) and dates.day.min() >= 28 and 12 % month_count == 0:
        yield _create_calendar(YearlyPattern((int(dates.day.max()),), _list_months(dates)))
    yield Calendar(_get_monthly_alias(month_count, "S"))
    multiple = str(month_count) if month_count > 1 else ""
    yield from map(Calendar, (f"{multiple}BME", f"{multiple}BMS", "SMS", "SME"))


def _list_months(dates: pd.DatetimeIndex) -> tuple[int, ...]:
    """Return all months, or every second, third or so on if `dates` have only those."""
    stride = int(np.gcd.reduce([12, *np.diff(np.unique(dates.month))]))
    return ALL_MONTHS[(dates[0].month - 1) % stride :: stride]


def _remove_closed_months(calendar: Calendar, dates: pd.DatetimeIndex) -> Calendar:
    """Restrict a monthly calendar to the months of a season, if several years have rows in no others."""
    months = tuple(np.unique(dates.month).tolist())
    year_count = (dates[-1] - dates[0]) // pd.Timedelta(YEAR, "us") + 1
    has_one_day = calendar.pattern or calendar.alias != "MS" or dates.day.nunique() == 1
    if calendar.months != 1 or len(months) == 12 or year_count < 3 or not has_one_day:
        return calendar
    miss_rate = 1 - (len(dates) + 1) / (len(months) * year_count + 2)
    if 12 * miss_rate ** (year_count - 1) >= 0.1 and len(months) > 10:
        return calendar
    assert isinstance(calendar.base_pattern, YearlyPattern)
    pattern = replace(calendar.base_pattern, months=months)
    if calendar.alias == "MS" and not calendar.pattern:
        pattern = replace(pattern, days=(dates[0].day,))
    return replace(calendar, pattern=pattern) if miss_rate < 1 - _MIN_DENSITY else calendar


def _iterate_month_patterns(dates: pd.DatetimeIndex) -> Iterator[YearlyPattern]:
    """Yield patterns such as the 1st, 11th and 21st; the 15th or the business day before; or the third Friday."""
    months = _list_months(dates)
    for days in (np.where(dates.is_month_end, LAST_DAY, dates.day), dates.day):
        distinct_days, counts = np.unique(days, return_counts=True)
        usual_days = distinct_days[counts >= 0.45 * counts.max()]
        is_spaced = (np.diff(usual_days, append=usual_days[0] + LAST_DAY) >= 3).all()
        if is_spaced and len(usual_days) <= _MAX_DAYS_PER_MONTH and len(dates) > 2 * len(usual_days):
            for roll in (None, "backward", "forward"):
                yield YearlyPattern(tuple(usual_days.tolist()), months, roll, WORKING_WEEK)
    weekmask = _get_weekmask(int(np.bincount(dates.day_of_week).argmax()))
    yield YearlyPattern((LAST_DAY,), months, "backward", weekmask)
    week_starts, counts = np.unique((dates.day - 1) // 7 * 7 + 1, return_counts=True)
    usual_starts = week_starts[(counts >= 0.45 * counts.max()) & (week_starts < 29)]
    if 0 < len(usual_starts) <= 2:
        yield YearlyPattern(tuple(usual_starts.tolist()), months, "forward", weekmask)


def _iterate_fiscal_patterns(dates: pd.DatetimeIndex) -> Iterator[Pattern]:
    """Yield periods of whole weeks: in years of 52 weeks, and then in years that sometimes have a 53rd."""
    if dates.day_of_week.nunique() > 1:
        return
    weeks = (dates.asi8 - dates.asi8[0]) // WEEK
    for cycle_weeks in (13, 52):
        offsets = np.unique(weeks % cycle_weeks)
        if len(dates) >= 1.5 * len(offsets) and len(offsets) * 52 // cycle_weeks in _FISCAL_PERIOD_COUNTS:
            offsets = (np.arange(0, 52, cycle_weeks)[:, None] + offsets).ravel()
            yield CyclicPattern.from_offsets(52 * WEEK, int(dates.asi8[0] % (52 * WEEK)), offsets * WEEK, WEEK)

    # The 53rd week lies just before an anchor: the first such weekday on or after some date of each year.
    weekmask = _get_weekmask(dates[0].day_of_week)
    anchors = pd.date_range("2001-01-01", "2001-12-31")
    days_before_end = (anchors.days_in_month - anchors.day).tolist()
    candidates = []
    for anchor, day_count in zip(anchors, days_before_end, strict=True):
        pattern = YearlyPattern((anchor.day,), (anchor.month,), "forward", weekmask)
        offsets = _list_day_offsets(pattern, dates)
        if offsets[0] == 0 and offsets[-1] < 364 and len(offsets) in _FISCAL_PERIOD_COUNTS:
            is_usual = day_count in _USUAL_DAYS_BEFORE_MONTH_END or anchor.day == 1
            candidates.append((len(offsets), not is_usual, replace(pattern, day_offsets=tuple(offsets.tolist()))))
    if candidates and len(dates) >= 1.5 * (best := min(candidates, key=lambda candidate: candidate[:2]))[0]:
        yield best[2]


def _iterate_day_patterns(dates: pd.DatetimeIndex) -> Iterator[YearlyPattern]:
    """Yield the same days of each year, counted from 1 January, or from 1 March so that leap years do not move them."""
    for month in (1, 3):
        pattern = YearlyPattern((1,), (month,))
        offsets = _list_day_offsets(pattern, dates)
        if offsets[-1] < 365 and len(dates) >= 1.8 * len(offsets):
            yield replace(pattern, day_offsets=tuple(offsets.tolist()))


def _list_day_offsets(pattern: YearlyPattern, dates: pd.DatetimeIndex) -> Integers:
    return np.unique(dates.asi8 - pattern.get_times(pattern.get_indices(dates.asi8))) // DAY


def _get_weekmask(weekday: int) -> str:
    return "".join("1" if index == weekday else "0" for index in range(7))
