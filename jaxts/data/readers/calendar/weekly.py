"""Finding the days and the hours of the week on which a table has no rows.

A slot is a time of day on a weekday. It counts as closed only if its absence is too regular for missing rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, FIRST_MONDAY, SECOND, WEEK, CyclicPattern, Integers
from jaxts.data.readers.calendar.row_times import RowTimes

_SIGNIFICANCE = 0.01
# Outages make neighboring slots absent together, so a run of closed slots counts as at most this many.
_MAX_INDEPENDENT_SLOTS = 4
_RECENT_WEEK_COUNT = 12
_MIN_RECENT_RATE = 0.25
_MIN_DENSITY_FOR_EXTRAS = 0.8
_MAX_EXTRA_FRACTION = 0.05
_MIN_DENSITY_OFF_GRID = 0.6
_MAX_MISS_RATE_FOR_WEEKEND = 0.25


class _OpenSlots(NamedTuple):
    """A mask [weekdays, times of day], and the times in the slots that it closes."""

    is_open: np.ndarray
    extra_times: tuple[int, ...]


def find_business_days(wall_rows: RowTimes) -> Calendar:
    """Return the calendar of daily rows: "B" with the weekdays that are open, or "D" if all are."""
    is_open, extra_times = _find_open_slots(np.unique(wall_rows.distinct_times // DAY) * DAY, np.zeros(1, np.int64))
    if is_open.all():
        return Calendar("D")
    return Calendar("B", "".join("1" if flag else "0" for flag in is_open.ravel()), extra_times=extra_times)


def find_opening_hours(wall_rows: RowTimes, step: int, is_on_grid: bool) -> Calendar | None:
    """Return the calendar of rows that recur at certain times of the week, or None.

    Args:
        wall_rows: The times, by the wall clock.
        step: The usual time between two rows.
        is_on_grid: Whether all gaps are multiples of `step` in elapsed time, so that only closures need a pattern.
    """
    if not SECOND <= step < DAY or not len(wall_rows.gaps):
        return None
    times = wall_rows.distinct_times
    times_of_day, counts = np.unique(times % DAY, return_counts=True)
    if is_on_grid and DAY % step == 0 and np.ptp(times_of_day % step) == 0:
        times_of_day = np.arange(times_of_day[0] % step, DAY, step)
        is_on_daily_grid = True
    elif len(times_of_day) > 1 and counts.min() >= max(2, 0.2 * counts.max()):
        is_on_daily_grid = False
    else:
        return None

    is_open, extra_times = _find_open_slots(times, times_of_day)
    if is_on_grid and is_open.all():
        return None
    offsets = (DAY * np.arange(7)[:, None] + times_of_day)[is_open]
    # Index 0 lies on 1 January 1970, a Thursday, as that of an elapsed calendar does.
    pattern = CyclicPattern.from_offsets(WEEK, 0, np.sort((offsets + FIRST_MONDAY) % WEEK), step)
    calendar = Calendar.from_step(step, pattern=pattern, extra_times=extra_times)
    return calendar if is_on_daily_grid or wall_rows.compute_density(calendar) >= _MIN_DENSITY_OFF_GRID else None


def _find_open_slots(times: Integers, times_of_day: Integers) -> _OpenSlots:
    """Return the slots that are open now, given sorted distinct `times` that are at some of `times_of_day`."""
    weeks, offsets = np.divmod(times - FIRST_MONDAY, WEEK)
    slots = offsets // DAY * len(times_of_day) + np.searchsorted(times_of_day, offsets % DAY)
    week_indices = pd.factorize(weeks)[0]  # A week without any row says nothing.
    shape = 7, len(times_of_day)
    counts, opportunities = _count_slots(slots, week_indices, shape)
    is_open = _remove_chance_closures(counts > 0, counts, opportunities)

    is_recent = week_indices > week_indices[-1] - _RECENT_WEEK_COUNT
    recent_counts, recent_opportunities = _count_slots(slots[is_recent], week_indices[is_recent], shape)
    is_usual = (recent_counts > 0) & (recent_counts >= _MIN_RECENT_RATE * recent_opportunities)
    is_usual |= np.bincount(slots[times > times[-1] - 2 * WEEK], minlength=counts.size).reshape(shape) == 2
    if (is_usual == (counts > 0)).all():
        return _OpenSlots(is_open, ())
    density = recent_counts[is_usual].sum() / max(1, recent_opportunities[is_usual].sum())
    is_usual = _remove_chance_closures(is_usual, recent_counts, recent_opportunities)
    extra_times = times[~is_usual.ravel()[slots]]
    if density < _MIN_DENSITY_FOR_EXTRAS or len(extra_times) > _MAX_EXTRA_FRACTION * len(times):
        return _OpenSlots(is_open, ())
    return _OpenSlots(is_usual, tuple(extra_times.tolist()))


def _count_slots(slots: Integers, week_indices: Integers, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return how often each slot has a row, and how often it occurs from the first row to the last."""
    all_slots = np.arange(np.prod(shape))
    opportunities = np.ptp(week_indices) + 1 - (all_slots < slots[0]) - (all_slots > slots[-1])
    return np.bincount(slots, minlength=len(all_slots)).reshape(shape), opportunities.reshape(shape)


def _remove_chance_closures(has_rows: np.ndarray, counts: np.ndarray, opportunities: np.ndarray) -> np.ndarray:
    """Return the slots that `has_rows`, and those whose lack of rows could be chance."""
    is_open_day = has_rows.any(1)
    is_open_time = has_rows.any(0)
    is_plausible = is_open_day[:, None] & is_open_time
    miss_rate = ((opportunities - counts)[has_rows].sum() + 1) / (opportunities[has_rows].sum() + 2)
    # Where rows are sparse, the slots that happen to have one understate the rate.
    if has_rows.sum() < 0.5 * (is_plausible & (opportunities > 0)).sum() or opportunities.max() < 3:
        miss_rate = max(miss_rate, 1 - counts[is_plausible].sum() / opportunities[is_plausible].sum())

    def is_significant(is_absent: np.ndarray, repeat_counts: np.ndarray) -> np.ndarray:
        # One outage can explain any single occurrence.
        evidence = (repeat_counts - 1).clip(0) * np.minimum(_measure_runs(is_absent), _MAX_INDEPENDENT_SLOTS)
        return is_absent & (miss_rate**evidence * is_absent.size < _SIGNIFICANCE)

    is_closed_time = is_significant(~is_open_time, opportunities[is_open_day].sum(0))
    is_closed = np.zeros(has_rows.shape, bool)
    is_absent = ~has_rows[:, ~is_closed_time]
    is_closed[:, ~is_closed_time] = is_significant(
        is_absent.ravel(), opportunities[:, ~is_closed_time].ravel()
    ).reshape(is_absent.shape)
    is_closed |= is_closed_time
    # A closed weekend is so common that one without rows is enough.
    has_passed_weekend = opportunities[5:].all() and miss_rate <= _MAX_MISS_RATE_FOR_WEEKEND and has_rows.shape[1] == 1
    if not is_open_day[5:].any() and (is_closed_time.any() or (has_passed_weekend and counts.sum() > 5)):
        is_closed[5:] = True
    return ~is_closed


def _measure_runs(mask: np.ndarray) -> np.ndarray:
    """Return, for each true element of a cyclic `mask`, the length of its run."""
    run_indices = np.cumsum(~mask) % max(1, np.count_nonzero(~mask))
    return np.bincount(run_indices, mask)[run_indices]
