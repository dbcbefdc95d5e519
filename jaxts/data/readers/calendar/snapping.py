"""Moving times onto the steps of a calendar."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, HOUR, MINUTE, SECOND
from jaxts.data.readers.calendar.row_times import RowTimes
from jaxts.errors import JaxtsError

_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_ROUND_STEPS = np.array(
    [multiple * unit for unit in (1000, 10_000, 100_000) for multiple in (1, 2, 5)]
    + [multiple * unit for unit in (SECOND, MINUTE) for multiple in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [multiple * HOUR for multiple in (1, 2, 3, 4, 6, 8, 12, 24, 48, 72, 120, 168, 240, 336)]
)
# A time is close to a step if it is within this fraction of the step's length.
_MAX_JITTER = 0.3
_MIN_CLOSE_FRACTION = 0.75
_MIN_PHASE_FRACTION = 0.3


def snap_to_nearest_step(
    rows: RowTimes, wall_rows: RowTimes, max_stray_fraction: float
) -> tuple[int | None, pd.DatetimeIndex]:
    """Return the fixed step that `rows` lie close to, and the nearest times on it: of `wall_rows` for whole days.

    For whole days at no particular hour, the step is None and the times are their dates.

    Raises:
        JaxtsError: If there is no such step.
    """
    step = rows.usual_gap
    if rows.stray_fraction > max_stray_fraction:
        step = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / rows.typical_gap)).argmin()])
    step_gaps = rows.gaps / step
    is_close = np.abs(step_gaps - np.maximum(np.rint(step_gaps), 1)) < _MAX_JITTER
    if step % DAY == 0 and _find_commonest_phase(wall_rows.times, DAY)[1] < _MIN_PHASE_FRACTION:
        return None, wall_rows.times.normalize()
    if is_close.mean() < _MIN_CLOSE_FRACTION:
        raise JaxtsError(
            f"The times are irregular, typically {pd.Timedelta(int(np.median(rows.gaps)), 'us')} apart. "
            "Set frequency, to h or D for example, and aggregate to sum, mean or last for the rows within a step."
        )
    return step, _round_times(rows.times if step % DAY else wall_rows.times, step)


def floor_times(calendar: Calendar, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the period of each of `times`, named by its start, or by its end where the alias says so, as in pandas."""
    if calendar.is_intraday:
        utc_offset = times[:1].tz_localize(None).asi8 - times[:1].asi8
        return times - ((times.asi8 + utc_offset) % calendar.microseconds).astype("timedelta64[us]")
    wall_calendar = replace(calendar, wall_zone=None)
    days = calendar.get_wall_times(times).normalize()
    if calendar.unit == "W":
        anchor = str(calendar.alias)[-3:]
        last_weekday = _WEEKDAYS.index(anchor if anchor in _WEEKDAYS else "SUN")
        days += ((last_weekday - days.day_of_week) % 7).to_numpy("timedelta64[D]")
    origin = pd.DatetimeIndex([days.min()])
    if calendar.months:
        last_month_offset = (calendar.months - 1) * calendar.unit.endswith("E")
        months = wall_calendar.get_step_indices(origin) * calendar.months + last_month_offset
        origin = pd.DatetimeIndex(
            months.astype("datetime64[M]").astype("datetime64[D]")
            + np.timedelta64(14, "D") * calendar.unit.startswith("B")
        )
    steps = wall_calendar.get_step_indices(days) - wall_calendar.get_step_indices(origin)
    return calendar.localize_times(wall_calendar.shift_times(origin.repeat(len(days)), steps).asi8, times)


def add_alias_anchor(calendar: Calendar, wall_time: pd.Timestamp) -> Calendar:
    """Complete "W" to "W-TUE" and "QE" to "QE-DEC", so that pandas means the same by the alias."""
    month = wall_time.month - 1
    anchors = {"W": _WEEKDAYS[wall_time.day_of_week], "QS": _MONTHS[month % 3], "QE": _MONTHS[9 + month % 3]}
    anchors |= dict.fromkeys(["YS", "YE"], _MONTHS[month])
    if calendar.unit not in anchors or calendar.pattern:
        return calendar
    return replace(calendar, alias=f"{str(calendar.alias).partition('-')[0]}-{anchors[calendar.unit]}")


def _find_commonest_phase(times: pd.DatetimeIndex, step: int) -> tuple[int, float]:
    fractions = pd.Series(times.asi8 % step).value_counts(normalize=True)
    return int(fractions.index[0]), float(fractions.iloc[0])


def _round_times(times: pd.DatetimeIndex, step: int) -> pd.DatetimeIndex:
    """Round to the grid that most of `times` lie on, or else to the quarter step that they lie around."""
    phase, fraction = _find_commonest_phase(times, step)
    if fraction < _MIN_PHASE_FRACTION:
        mean_turn = np.angle(np.exp(2j * np.pi * (times.asi8 % step) / step).mean()) / (2 * np.pi)
        phase = round(mean_turn * 4) * step // 4
    return times - ((times.asi8 - phase + step // 2) % step - step // 2).astype("timedelta64[us]")
