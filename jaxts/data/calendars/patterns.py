"""Recurring wall-clock times, numbered consecutively. A time is microseconds since 1970, without a time zone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from jaxtyping import Int64

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 31_556_952 * SECOND
FIRST_MONDAY = -3 * DAY
ALL_MONTHS = tuple(range(1, 13))
LAST_DAY = 31
WORKING_WEEK = "1111100"

Integers = Int64[np.ndarray, " times"]


@dataclass(frozen=True)
class CyclicPattern:
    """Times that recur with a fixed period, such as the business days or the opening hours of a week.

    Attributes:
        period: The length of a cycle.
        origin: The start of the cycle that contains index 0.
        runs: The offset in the cycle and the length of each run of times that are `spacing` apart.
        spacing: The distance between the times of a run.
    """

    period: int
    origin: int = 0
    runs: tuple[tuple[int, int], ...] = ((0, 1),)
    spacing: int = DAY

    @classmethod
    def from_offsets(cls, period: int, origin: int, offsets: Integers, spacing: int) -> Self:
        """Create the pattern with the sorted `offsets` in each cycle."""
        starts = np.flatnonzero(np.r_[True, np.diff(offsets) != spacing])
        lengths = np.diff(starts, append=len(offsets))
        return cls(period, origin, tuple(zip(offsets[starts].tolist(), lengths.tolist(), strict=True)), spacing)

    @cached_property
    def offsets(self) -> Integers:
        """The offset of each time in a cycle."""
        return np.concatenate([start + self.spacing * np.arange(length) for start, length in self.runs])

    @property
    def mean_step(self) -> float:
        """The mean distance between consecutive times."""
        return self.period / len(self.offsets)

    def get_indices(self, times: Integers) -> Integers:
        """Return the index of the last time of the pattern at or before each of `times`."""
        if len(self.offsets) == 1:
            return (times - (self.origin + self.offsets[0])) // self.period
        cycles, remainders = np.divmod(times - self.origin, self.period)
        return cycles * len(self.offsets) + np.searchsorted(self.offsets, remainders, "right") - 1

    def get_times(self, indices: Integers) -> Integers:
        """Return the time with each of `indices`."""
        if len(self.offsets) == 1:
            return indices * self.period + (self.origin + self.offsets[0])
        cycles, slots = np.divmod(indices, len(self.offsets))
        return self.origin + cycles * self.period + self.offsets[slots]


@dataclass(frozen=True)
class YearlyPattern:
    """Dates that recur in each year, such as the 1st, 11th and 21st of a month, its third Friday, or fiscal periods.

    Attributes:
        days: The days of the month. One beyond the end of a month is its last day.
        months: The months that have those days.
        roll: The direction in which a date moves to the nearest weekday in `weekmask`, or None if it does not move.
        day_offsets: Each date stands for the dates this many days after it.
    """

    days: tuple[int, ...]
    months: tuple[int, ...] = ALL_MONTHS
    roll: Literal["forward", "backward"] | None = None
    weekmask: str = WORKING_WEEK
    day_offsets: tuple[int, ...] = (0,)

    @property
    def dates_per_year(self) -> int:
        """The number of dates in a year."""
        return len(self.months) * len(self.days) * len(self.day_offsets)

    @property
    def mean_step(self) -> float:
        """The mean distance between consecutive dates."""
        return YEAR / self.dates_per_year

    def get_indices(self, times: Integers) -> Integers:
        """Return the index of the last date of the pattern at or before each of `times`. 1970 starts at index 0."""
        first_year = times.min() // YEAR - 3
        dates = self._list_dates(first_year, times.max() // YEAR + 1)
        return first_year * self.dates_per_year + np.searchsorted(dates, times, "right") - 1

    def get_times(self, indices: Integers) -> Integers:
        """Return the date with each of `indices`."""
        first_year = indices.min() // self.dates_per_year
        dates = self._list_dates(first_year, indices.max() // self.dates_per_year)
        return dates[indices - first_year * self.dates_per_year]

    def _list_dates(self, first_year: int, last_year: int) -> Integers:
        month_indices = 12 * np.arange(first_year, last_year + 1)[:, None] + np.array(self.months) - 1
        months = month_indices.reshape(-1, 1).astype("datetime64[M]")
        month_starts = months.astype("datetime64[D]")
        month_ends = (months + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
        dates = np.minimum(month_starts + (np.array(self.days) - 1).astype("timedelta64[D]"), month_ends)
        if self.roll:
            dates = np.busday_offset(dates, 0, roll=self.roll, weekmask=self.weekmask)
        return (dates.astype(np.int64).reshape(-1, 1) + self.day_offsets).ravel() * DAY


Pattern = CyclicPattern | YearlyPattern


@dataclass(frozen=True)
class AdjustedPattern:
    """A `pattern` without its times on the sorted `closed_days` since 1970, and with the sorted `extra_times`."""

    pattern: Pattern
    closed_days: tuple[int, ...]
    extra_times: tuple[int, ...]

    def get_indices(self, times: Integers) -> Integers:
        """Return the index of the last time at or before each of `times`."""
        return self._get_open_indices(times) + np.searchsorted(self.extra_times, times, "right")

    def get_times(self, indices: Integers) -> Integers:
        """Return the time with each of `indices`."""
        _, ends, removed_counts = self._closed_ranges
        extra_counts = np.searchsorted(self._extra_indices, indices)
        open_indices = indices - extra_counts
        closure_counts = np.searchsorted(ends - removed_counts[1:], open_indices, "right")
        times = self.pattern.get_times(open_indices + removed_counts[closure_counts])
        is_extra = np.isin(indices, self._extra_indices)
        times[is_extra] = np.array(self.extra_times, np.int64)[extra_counts[is_extra]]
        return times

    def _get_open_indices(self, times: Integers) -> Integers:
        starts, ends, removed_counts = self._closed_ranges
        indices = self.pattern.get_indices(times)
        closure_counts = np.searchsorted(starts, indices, "right")
        # A time within a closure counts as the closure's last time.
        indices = np.maximum(indices, np.r_[np.iinfo(np.int64).min, ends - 1][closure_counts])
        return indices - removed_counts[closure_counts]

    @cached_property
    def _closed_ranges(self) -> tuple[Integers, Integers, Integers]:
        """The range of the pattern's indices on each closed day, and the number of indices removed before each."""
        midnights = np.array(self.closed_days, np.int64) * DAY
        if not len(midnights):
            return midnights, midnights, np.zeros(1, np.int64)
        starts = self.pattern.get_indices(midnights - 1) + 1
        ends = self.pattern.get_indices(midnights + DAY - 1) + 1
        return starts, ends, np.r_[0, np.cumsum(ends - starts)]

    @cached_property
    def _extra_indices(self) -> Integers:
        extra_times = np.array(self.extra_times, np.int64)
        return self.get_indices(extra_times) if len(extra_times) else extra_times
