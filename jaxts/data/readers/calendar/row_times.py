"""The sorted times of a table's rows, and the statistics of their gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar

_MIN_GAPS_FOR_STEP = 3


@dataclass(frozen=True, eq=False)
class RowTimes:
    """The `times` of rows that are sorted by series and time. Gaps between dates are in microseconds.

    Attributes:
        continues_series: For each row but the first, whether it is in the same series as the one before.
    """

    times: Any
    continues_series: np.ndarray

    @cached_property
    def values(self) -> np.ndarray:
        """The times as numbers."""
        return self.times.asi8 if isinstance(self.times, pd.DatetimeIndex) else self.times.to_numpy()

    @cached_property
    def distinct_times(self) -> np.ndarray:
        """The sorted distinct `values` of all series."""
        return np.sort(pd.unique(self.values))

    @cached_property
    def previous_gaps(self) -> np.ndarray:
        """For each row, the time since the previous one of its series, or 0."""
        gaps = np.zeros_like(self.values)
        np.subtract(self.values[1:], self.values[:-1], out=gaps[1:], where=self.continues_series)
        return gaps

    @cached_property
    def gaps(self) -> np.ndarray:
        """The positive gaps."""
        return self.previous_gaps[self.previous_gaps > 0]

    @cached_property
    def gap_counts(self) -> pd.Series:
        """How often each gap occurs."""
        if self.gaps.min() == self.gaps.max():
            return pd.Series(len(self.gaps), self.gaps[:1])
        return pd.Series(self.gaps).value_counts()

    @property
    def usual_gap(self) -> int:
        """The shortest of the commonest gaps."""
        return int(self.gap_counts.index[self.gap_counts == self.gap_counts.max()].min())

    @cached_property
    def typical_gap(self) -> float:
        """A quantile of the gaps that missing rows rarely reach."""
        return float(np.quantile(self.gaps, 0.4) if len(self.gap_counts) > 1 else self.gaps[0])

    @property
    def common_step(self) -> int:
        """The greatest common divisor of the gaps."""
        return int(np.gcd.reduce(self.gap_counts.index))

    @property
    def stray_fraction(self) -> float:
        """The fraction of the gaps that are no multiple of `usual_gap`."""
        return self.gap_counts[self.gap_counts.index % self.usual_gap != 0].sum() / len(self.gaps)

    @cached_property
    def series_starts(self) -> np.ndarray:
        """For each row, the first row of its series."""
        return np.maximum.accumulate(np.where(np.r_[False, self.continues_series], 0, np.arange(len(self.times))))

    def find_regular_rows(self, calendar: Calendar) -> np.ndarray:
        """Return a mask of the rows that lie a whole number of steps of `calendar` after their series' first."""
        return calendar.find_regular_times(self.times, self.times[self.series_starts])

    def compute_density(self, calendar: Calendar) -> float:
        """Return the fraction of the steps of `calendar` within the series that have a row."""
        step_gaps = np.diff(calendar.get_step_indices(self.times))[self.continues_series]
        return np.count_nonzero(step_gaps) / max(1, step_gaps.sum())


def is_consistent_step(step_gaps: np.ndarray) -> bool:
    """Return whether gaps of these numbers of steps agree with that step: one is a single step, or they are few."""
    return bool((step_gaps == 1).any() or np.count_nonzero(step_gaps) < _MIN_GAPS_FOR_STEP)
