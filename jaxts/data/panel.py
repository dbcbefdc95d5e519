"""The in-memory form of all data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float64, Int64

from jaxts.data.calendars.calendar import Calendar, to_microseconds
from jaxts.data.calendars.holidays import compute_holiday_covariates, list_holiday_channels
from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.frame_schema import FrameSchema

SINGLE_SERIES_ID = "series"


@dataclass(frozen=True, eq=False)
class Panel:
    """One or more series with the same channels, concatenated. Each has a row for every step of the calendar.

    Attributes:
        values: In the data's own units. NaN marks a missing value, and a gap is a row of them.
        channels: The name of each column of `values`.
        ids: The name of each series.
        bounds: Series `i` has the rows `bounds[i]:bounds[i + 1]`.
        times: The time of each row: a `DatetimeIndex`, or numbers for data without dates.
        text: Text columns by name, with one string for each row, which is empty where there is none.
        notes: All that was skipped, merged or assumed in reading.
        known_text: For a model that reads text: what became known at each row, or an empty string.
        conventions: What was decided in reading.
        schema: The types of the source's ids and times.
        row_counts: The number of the source's rows in each row, if rows were aggregated or absent ones are zero.
        static: The attributes of each series, as in `Batch`.
    """

    values: Float64[np.ndarray, "rows channels"]
    channels: tuple[str, ...]
    ids: tuple[str, ...]
    bounds: Int64[np.ndarray, " series_and_one"]
    times: pd.Index
    calendar: Calendar
    text: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    known_text: np.ndarray | None = None
    conventions: Conventions = NO_CONVENTIONS
    schema: FrameSchema = field(default_factory=FrameSchema)
    row_counts: np.ndarray | None = None
    static: np.ndarray | None = None

    @property
    def lengths(self) -> Int64[np.ndarray, " series"]:
        """The number of rows of each series."""
        return np.diff(self.bounds)

    def select_first_channels(self, channel_count: int) -> Self:
        """Return the panel with only its first `channel_count` channels."""
        return replace(self, values=self.values[:, :channel_count], channels=self.channels[:channel_count])

    def find_series_ends(self) -> Int64[np.ndarray, " series"]:
        """Return the row after each series' last value, or after its last row if it has no value."""
        next_rows = np.where(np.isnan(self.values).all(1), 0, np.arange(1, len(self.values) + 1))
        ends = np.maximum.reduceat(next_rows, self.bounds[:-1])
        return np.where(ends > 0, ends, self.bounds[1:])

    def slice_around(
        self, origins: Int64[np.ndarray, " series"], max_before: int, after: int, min_before: int | np.ndarray = 0
    ) -> Self:
        """Return, of each series, `min_before` to `max_before` rows before its origin, and `after` rows from it on.

        Rows beyond a series are missing, but for their holidays. A missing value in a first row takes the last one
        before it, as it would in the whole series.
        """
        lengths = np.maximum(np.minimum(origins - self.bounds[:-1], max_before), min_before) + after
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        requested_rows = concatenate_ranges(origins + after - lengths, origins + after)
        rows = requested_rows.clip(np.repeat(self.bounds[:-1], lengths), np.repeat(self.bounds[1:] - 1, lengths))
        is_inside = rows == requested_rows
        values = np.where(is_inside[:, None], self.values[rows], np.nan)
        for series, channel in zip(*np.nonzero(np.isnan(values[bounds[:-1]])), strict=True):
            earlier_values = self.values[self.bounds[series] : rows[bounds[series]], channel]
            if len(earlier_values := earlier_values[~np.isnan(earlier_values)]):
                values[bounds[series], channel] = earlier_values[-1]
        times = self.calendar.shift_times(self.times[rows], requested_rows - rows)
        holiday_channels = list_holiday_channels(self.calendar)
        if columns := [index for index, name in enumerate(self.channels) if name in holiday_channels]:
            sources = [holiday_channels.index(self.channels[column]) for column in columns]
            values[:, columns] = compute_holiday_covariates(self.calendar, times)[:, sources]
        text = {name: np.where(is_inside, column[rows], "") for name, column in self.text.items()}
        known_text = None if self.known_text is None else np.where(is_inside, self.known_text[rows], "")
        return replace(
            self, values=values, bounds=bounds, times=times, text=text, known_text=known_text, row_counts=None
        )

    def add_holiday_channels(self) -> Self:
        """Return the panel followed by the covariates of its calendar's holidays, if that has any."""
        if self.calendar.holidays is None:
            return self
        values = np.hstack([self.values, compute_holiday_covariates(self.calendar, self.times)])
        return replace(self, values=values, channels=self.channels + list_holiday_channels(self.calendar))


def concatenate_ranges(starts: Int64[np.ndarray, " n"], ends: Int64[np.ndarray, " n"]) -> Int64[np.ndarray, " total"]:
    """Return the concatenation of every `range(starts[i], ends[i])`."""
    lengths = np.maximum(ends - starts, 0)
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def encode_times(times: pd.Index) -> tuple[np.ndarray, str | None]:
    """Return `times` as numbers, which for dates are microseconds, and the name of any time zone."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(), None
    return to_microseconds(times), times.tz and str(times.tz)


def decode_times(numbers: np.ndarray, time_zone: str | None, calendar: Calendar) -> pd.Index:
    """Invert `encode_times`."""
    times = pd.Index(numbers.astype("datetime64[us]") if calendar.is_dated else numbers)
    return times.tz_localize("UTC").tz_convert(time_zone) if time_zone else times
