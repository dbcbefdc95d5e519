"""Recognizing the daylight saving that a table's times follow."""

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar, to_microseconds
from jaxts.data.calendars.patterns import DAY, HOUR

# One zone for each common pair of a standard offset and a rule of daylight saving.
_ZONES = (
    *("America/New_York", "Europe/London", "Australia/Sydney", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax"),
    *("America/St_Johns", "Australia/Adelaide", "Pacific/Auckland", "America/Santiago", "America/Sao_Paulo"),
    *("America/Mexico_City", "Asia/Jerusalem", "Africa/Cairo", "Asia/Tehran", "Europe/Moscow", "UTC"),
)
_MIN_CLOSURE = 3 * HOUR
_MIN_TIMES_PER_TIME_OF_DAY = 3


def find_zone_with_offsets(instants: pd.DatetimeIndex, wall_times: pd.DatetimeIndex) -> str | None:
    """Return a time zone whose clocks show `wall_times` at `instants`, or None."""
    for zone in _ZONES:
        if all(instants[rows].tz_convert(zone).tz_localize(None).equals(wall_times[rows]) for rows in np.s_[:1, :]):
            return zone
    return None


def find_wall_zone(times: pd.DatetimeIndex, gaps: np.ndarray) -> str | None:
    """Return another zone than that of `times` in which they have fewer distinct times of day, or None.

    Local midnights or opening hours that are stored in UTC move by an hour twice a year, and are regular only by the
    local clock. `gaps` has the elapsed time from the previous row of each time's series, or 0.
    """
    opening_times = pd.unique(Calendar("D").get_wall_microseconds(times[gaps >= _MIN_CLOSURE]) % DAY)
    if not np.isin((opening_times + HOUR) % DAY, opening_times).any():
        return None
    distinct_times = times[np.unique(to_microseconds(times), return_index=True)[1]]

    def list_times_of_day(zone: str | None) -> np.ndarray:
        return pd.unique(Calendar("D", wall_zone=zone).get_wall_microseconds(distinct_times) % DAY)

    def rank_zone(zone: str) -> tuple[int, bool]:
        times_of_day = list_times_of_day(zone)
        return len(times_of_day), bool(times_of_day.any())

    times_of_day = np.sort(list_times_of_day(None))
    closes_daily = np.diff(times_of_day, append=times_of_day[0] + DAY).max() >= _MIN_CLOSURE
    if not closes_daily or _MIN_TIMES_PER_TIME_OF_DAY * len(times_of_day) > len(distinct_times):
        return None
    zone = min(_ZONES, key=rank_zone)
    return zone if rank_zone(zone)[0] < len(times_of_day) else None
