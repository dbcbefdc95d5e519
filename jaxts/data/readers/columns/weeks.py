"""Numbered weeks, under whichever rule the table numbers them."""

import numpy as np
from jaxtyping import Int64

from jaxts.data.readers.context import ReadContext

_ISO = "ISO"
_MMWR = "MMWR"
_FROM_NEW_YEAR = "7 days from 1 January"
# The weekday on which a week starts, and the day of January that week 1 contains.
_WEEK_SYSTEMS = {
    _ISO: ("Mon", 4),
    _MMWR: ("Sun", 4),
    **{
        f"{weekday} to {last_weekday}, week 1 contains {day} January": (weekday, day)
        for day in (1, 7, 4)
        for weekday, last_weekday in (("Sun", "Sat"), ("Mon", "Sun"), ("Sat", "Fri"))
        if day != 4 or weekday == "Sat"
    },
}
_MAX_WEEK = 54

Integers = Int64[np.ndarray, " rows"]


def convert_weeks(years: Integers, weeks: Integers, context: ReadContext) -> np.ndarray:
    """Return the first day of each week, or NaT. The years that have a week 53 show how the weeks are numbered."""
    is_valid = (years >= 1000) & (years < 10_000) & (weeks >= 0) & (weeks <= _MAX_WEEK)
    days = np.full(len(years), np.datetime64("NaT", "D"))
    if is_valid.any():
        labels, label_indices = np.unique(100 * years[is_valid] + weeks[is_valid], return_inverse=True)
        label_years, label_weeks = np.divmod(labels, 100)
        system = _select_system(label_years, label_weeks, context.previous.week_system)
        days[is_valid] = _compute_week_starts(label_years, label_weeks, system)[label_indices]
        context.record(week_system=system)
        if system != _ISO:
            context.add_note(f"The weeks are not numbered as ISO's, and are read as: {system}.")
    return days


def _select_system(years: Integers, weeks: Integers, previous_system: str | None) -> str:
    def measure_misfit(system: str) -> tuple[bool, int]:
        """Return whether a week spills into the next year, and the number of gaps at the turn of a year."""
        starts = _compute_week_starts(years, weeks, system)
        overflows = starts >= _compute_week_starts(years + 1, np.ones_like(weeks), system)
        is_turn = (np.diff(years) == 1) & (weeks[:-1] >= 52) & (weeks[1:] == 1)
        return bool(overflows.any()), int((np.diff(starts).astype(int) > 7)[is_turn].sum())

    if weeks.min() == 0:  # As strftime numbers them. Week 0 is the part of a week that lies before week 1.
        systems = [system for system, (_, day) in _WEEK_SYSTEMS.items() if day == 7]
        return min(systems, key=measure_misfit)
    if previous_system in (*_WEEK_SYSTEMS, _FROM_NEW_YEAR) and not measure_misfit(previous_system)[0]:
        return previous_system
    for systems in ([_ISO, _MMWR], list(_WEEK_SYSTEMS), [_FROM_NEW_YEAR]):
        if not measure_misfit(system := min(systems, key=measure_misfit))[0]:
            return system
    return _ISO


def _compute_week_starts(years: Integers, weeks: Integers, system: str) -> np.ndarray:
    first_days = (years - 1970).astype("datetime64[Y]").astype("datetime64[D]")
    if system != _FROM_NEW_YEAR:
        weekday, day = _WEEK_SYSTEMS[system]
        first_days = np.busday_offset(first_days + np.timedelta64(day - 1, "D"), 0, roll="backward", weekmask=weekday)
    return first_days + (7 * (weeks - 1)).astype("timedelta64[D]")
