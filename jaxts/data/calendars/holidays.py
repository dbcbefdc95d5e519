"""Public holidays, as closed days of a calendar and as known covariates."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float64

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, FIRST_MONDAY, WEEK, CyclicPattern, Integers

_LAST_YEAR = 2100
_MIN_OCCURRENCES_FOR_COVARIATE = 2


def create_holiday_source(region: str, years: range = range(0)) -> Any:
    """Return the holidays of `region`: a country such as "US", a subdivision such as "DE-BY", or a market.

    Raises:
        ValueError: If the `holidays` package does not know `region`.
    """
    import holidays

    code, _, subdivision = region.partition("-")
    try:
        return holidays.country_holidays(code, subdivision or None, years, expand=False, language="en_US")
    except NotImplementedError:
        raise ValueError("expected a country, subdivision or market, such as US, DE-BY or NYSE") from None


def add_holidays(calendar: Calendar, region: str, times: pd.DatetimeIndex, may_close: bool) -> Calendar:
    """Return `calendar` with the holidays of `region`.

    Args:
        calendar: The calendar of `times`.
        region: See `create_holiday_source`.
        times: The times of the history's rows.
        may_close: Whether a holiday on which the history never has a row is removed from the steps.
    """
    days = np.unique(pd.unique(calendar.get_wall_microseconds(times) // DAY))
    holidays = _list_holidays(region, _get_year(days[0]), _LAST_YEAR)
    past_holidays = {name: dates[(days[0] <= dates) & (dates <= days[-1])] for name, dates in holidays.items()}
    names = [name for name, dates in past_holidays.items() if len(dates) >= _MIN_OCCURRENCES_FOR_COVARIATE]
    has_short_steps = calendar.mean_step <= WEEK
    calendar = replace(calendar, holidays=region, holiday_names=tuple(names) if has_short_steps else ())
    weekly = _get_weekly_calendar(calendar, times) if may_close else None
    if weekly is None:
        return calendar

    is_closed = {}
    for name, dates in past_holidays.items():
        if len(open_dates := dates[_has_steps(weekly, dates)]):
            is_closed[name] = not np.isin(open_dates, days).any()
    # A holiday that the history does not show is open if another form of it is, such as the day on which it is
    # observed. Otherwise it follows the majority.
    open_names = {_get_base_name(name) for name in is_closed if not is_closed[name]}
    is_usually_closed = 2 * sum(is_closed.values()) > len(is_closed)
    closed_dates = [
        dates
        for name, dates in holidays.items()
        if is_closed.get(name, is_usually_closed and _get_base_name(name) not in open_names)
    ]
    if not closed_dates:
        return calendar
    closed_days = np.setdiff1d(np.concatenate(closed_dates), days)
    return replace(weekly, closed_days=tuple(closed_days[_has_steps(weekly, closed_days)].tolist()))


def list_holiday_channels(calendar: Calendar) -> tuple[str, ...]:
    """Return the names of the holiday covariates: one for all holidays, then one for each of `holiday_names`."""
    if calendar.holidays is None:
        return ()
    prefix = f"{calendar.holidays} holiday"
    return (prefix, *(f"{prefix}: {name}" for name in calendar.holiday_names))


def compute_holiday_covariates(calendar: Calendar, times: pd.Index) -> Float64[np.ndarray, "times channels"]:
    """Return the values of `list_holiday_channels` at `times`: the number of holidays that each step covers.

    A step within a day covers that day. A closed day is covered by the last open day before it.
    """
    assert calendar.holidays is not None
    day_indices, days = pd.factorize(calendar.get_wall_microseconds(times) // DAY)
    first_days, end_days = _find_covered_days(calendar, days)
    holidays = _list_holidays(calendar.holidays, _get_year(first_days.min()), _get_year(end_days.max()))
    no_dates = np.zeros(0, np.int64)
    all_dates = np.unique(np.concatenate([no_dates, *holidays.values()]))
    date_lists = [all_dates, *(holidays.get(name, no_dates) for name in calendar.holiday_names)]
    counts = [np.searchsorted(dates, end_days) - np.searchsorted(dates, first_days) for dates in date_lists]
    return np.stack(counts, axis=1, dtype=np.float64)[day_indices]


def _find_covered_days(calendar: Calendar, days: Integers) -> tuple[Integers, Integers]:
    """Return the start and the end of the range of days that the steps on each of `days` cover."""
    if calendar.is_elapsed:
        return days, days + max(1, calendar.microseconds // DAY)
    wall_calendar = replace(calendar, wall_zone=None)
    day_ends = pd.DatetimeIndex(((days + 1) * DAY - 1).astype("datetime64[us]"))
    # Weeks that are dated Friday to Sunday are named by their end.
    is_named_by_end = calendar.unit.endswith("E") or (calendar.unit == "W" and (day_ends.day_of_week >= 4).all())
    steps = np.full(len(days), -1 if is_named_by_end else 1)
    neighbors = wall_calendar.shift_times(day_ends, steps).asi8 // DAY
    return (neighbors + 1, days + 1) if is_named_by_end else (days, neighbors)


def _get_weekly_calendar(calendar: Calendar, times: pd.DatetimeIndex) -> Calendar | None:
    """Return `calendar` in a form that can have closed days, or None if its steps are longer than a day."""
    if not calendar.is_elapsed:
        return calendar if calendar.is_intraday or calendar.alias in ("D", "B") else None
    step = calendar.microseconds
    phases = pd.unique(calendar.get_wall_microseconds(times) % step)
    if DAY % step or len(phases) > 1 or times.tz is not None:
        return None
    return replace(calendar, pattern=CyclicPattern(WEEK, FIRST_MONDAY, ((int(phases[0]), WEEK // step),), step))


def _has_steps(calendar: Calendar, days: Integers) -> np.ndarray:
    pattern = calendar.base_pattern
    return pattern.get_indices((days + 1) * DAY - 1) > pattern.get_indices(days * DAY - 1)


def _get_base_name(name: str) -> str:
    return name.partition(" (")[0]


def _get_year(day: int) -> int:
    return 1970 + int(np.datetime64(int(day), "D").astype("datetime64[Y]").astype(int))


@lru_cache(maxsize=8)
def _list_holidays(region: str, first_year: int, last_year: int) -> dict[str, Integers]:
    """Return the sorted days since 1970 of each holiday, by its name."""
    source = create_holiday_source(region, range(first_year, last_year + 1))
    dates = defaultdict(list)
    for date in sorted(source):
        for name in source.get_list(date):
            dates[name].append(date)
    return {name: np.array(dates[name], "datetime64[D]").astype(np.int64) for name in sorted(dates)}
