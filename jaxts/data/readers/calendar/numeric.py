"""The calendar of times that are plain numbers."""

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.readers.calendar.row_times import RowTimes, is_consistent_step
from jaxts.errors import JaxtsError

_MAX_STEPS_PER_GAP = 20
_MAX_EXACT_INTEGER = 2**53


def infer_numeric_calendar(rows: RowTimes, previous: Calendar | None) -> tuple[Calendar, pd.Index]:
    """Return the calendar with the increment of `rows`, or the `previous` one if they show no other, and their times.

    Raises:
        JaxtsError: If the numbers are too large for that increment.
    """
    if pd.api.types.is_integer_dtype(rows.times):  # The table has no times, and its rows were counted.
        return Calendar(), rows.times
    gaps = rows.gaps
    are_integers = bool((rows.values % 1 == 0).all())
    increment = float(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else 1.0
    if (
        are_integers
        and len(gaps)
        and increment < _MAX_STEPS_PER_GAP * (divisor := np.gcd.reduce(gaps.astype(np.int64)))
    ):
        increment = float(divisor)
    increment = float(f"{increment:.9g}")
    if previous and not previous.is_dated:
        step_gaps = np.rint(gaps / previous.increment)
        if np.allclose(step_gaps, gaps / previous.increment) and is_consistent_step(step_gaps):
            increment = previous.increment
    if np.abs(rows.values).max() / min(increment, 1 if are_integers else increment) > _MAX_EXACT_INTEGER:
        raise JaxtsError("The numbers in the time column are too large to count steps. Set time to another column.")

    calendar = Calendar(increment=increment)
    times = pd.Index(rows.values.astype(np.int64)) if are_integers and increment % 1 == 0 else rows.times
    anchors = times[rows.series_starts]
    if calendar.find_regular_times(times, anchors).all():
        return calendar, times
    return calendar, calendar.shift_times(anchors, np.rint((times - anchors) / increment).to_numpy(np.int64))
