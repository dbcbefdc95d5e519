"""Calendar features, which are looked up from two small integers for each row."""

from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float32, Int16

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, MINUTE

Cycle = Literal["day", "week", "year"]

_SLOTS_PER_DAY = 288
_MINUTES_PER_DAY = 1440
_DAYS_IN_400_YEARS = 146_097
_MIN_DAYS_COVERED = {"day": 4, "week": 28, "year": 730}
_MAX_STEP_DAYS: dict[Cycle, float] = {"day": 0.5, "week": 1.5, "year": 100}


def compute_calendar_slots(calendar: Calendar, times: pd.Index) -> Int16[np.ndarray, "rows 2"]:
    """Return the five-minute slot of the week and the day of the year of each of `times`, by the wall clock."""
    return convert_minutes_to_slots(calendar.get_wall_microseconds(times) // MINUTE)


def convert_minutes_to_slots(minutes: Any) -> Any:
    """Do `compute_calendar_slots` on wall-clock `minutes` since 1970, in NumPy or JAX."""
    xp = minutes.__array_namespace__()
    slots_since_monday = minutes // (_MINUTES_PER_DAY // _SLOTS_PER_DAY) + 3 * _SLOTS_PER_DAY
    week_slots = (slots_since_monday % (7 * _SLOTS_PER_DAY)).astype(np.int16)
    year_days = xp.asarray(_list_days_of_year())[minutes // _MINUTES_PER_DAY % _DAYS_IN_400_YEARS]
    return xp.stack([week_slots, year_days], axis=-1)


@cache
def _list_days_of_year() -> Int16[np.ndarray, " days"]:
    """Return the day of the year for 400 years from 1970, after which the Gregorian calendar repeats."""
    days = np.arange(_DAYS_IN_400_YEARS).astype("datetime64[D]")
    return (days - days.astype("datetime64[Y]")).astype(np.int16)


def select_cycles(calendar: Calendar, step_count: int) -> tuple[Cycle, ...]:
    """Return the cycles that are longer than a step, and that `step_count` steps cover often enough to learn."""
    if not calendar.is_dated:
        return ()
    covered_days = calendar.mean_step * step_count / DAY
    step_days = (calendar.microseconds or calendar.mean_step) / DAY
    return tuple(
        cycle
        for cycle, max_step_days in _MAX_STEP_DAYS.items()
        if step_days <= max_step_days and covered_days >= _MIN_DAYS_COVERED[cycle]
    )


@cache
def build_calendar_tables(
    cycles: tuple[Cycle, ...],
) -> tuple[Float32[np.ndarray, "slots _"], Float32[np.ndarray, "366 _"]]:
    """Return the features of `cycles` for each slot of the week, and for each day of the year."""
    weekday, day_slot = np.divmod(np.arange(7 * _SLOTS_PER_DAY), _SLOTS_PER_DAY)
    has_day = "day" in cycles
    has_week = "week" in cycles
    week_features = [
        _compute_harmonics(day_slot / _SLOTS_PER_DAY, 8 * has_day),
        _compute_harmonics(day_slot / _SLOTS_PER_DAY, 4 * (has_day and has_week)) * (weekday >= 5)[:, None],
        np.eye(7)[weekday, : 7 * has_week],
    ]
    year_features = _compute_harmonics(np.arange(366) / 365.25, 6 * ("year" in cycles))
    return np.hstack(week_features).astype(np.float32), year_features


def _compute_harmonics(phase: np.ndarray, harmonic_count: int) -> Float32[np.ndarray, "phases harmonics"]:
    angles = 2 * np.pi * phase[:, None] * np.arange(1, harmonic_count + 1)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
