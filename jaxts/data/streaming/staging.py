"""Writing panels to a scratch directory as they come, so that each series can then be read from start to end."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float64

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.holidays import compute_holiday_covariates, list_holiday_channels
from jaxts.data.conventions import NO_CONVENTIONS
from jaxts.data.panel import Panel, decode_times, encode_times
from jaxts.data.streaming.chunks import update_conventions
from jaxts.errors import JaxtsError

_MAX_NOTES_PER_CHUNK = 20
_MAX_GAP_FRACTION = 0.99
_MAX_UNCHECKED_STEPS = 10**6


class _Chunk(NamedTuple):
    """A staged panel. Its file has the channels `columns`, followed by its `row_counts` if it `has_row_counts`."""

    path: Path
    columns: list[int]
    has_row_counts: bool
    series: np.ndarray
    bounds: np.ndarray
    first_times: np.ndarray
    last_times: np.ndarray
    value_ends: np.ndarray


class _Segments(NamedTuple):
    """The runs of one series' rows in one chunk, sorted by series and step."""

    series: np.ndarray
    first_steps: np.ndarray
    lengths: np.ndarray
    chunk_indices: np.ndarray
    chunk_rows: np.ndarray


class Staging:
    """Call `add_panel` for each panel, then `finish`. A series may lie in any number of them, in any order.

    Attributes:
        first_steps: After `finish`, the step index of each series' first row.
        first_times: After `finish`, the time of that row, as `encode_times` gives it.
        bounds: After `finish`, the range of each series among all rows.
        ends: After `finish`, the row after each series' last value of each channel.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._chunks: list[_Chunk] = []
        self._untimed_row_counts = Counter[int]()
        self._channel_indices: dict[str, int] = {}
        self.ids: dict[str, int] = {}
        self.notes: dict[str, None] = {}
        self.conventions = NO_CONVENTIONS
        self.calendar = Calendar()
        self.time_zone: str | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels of all panels, followed by any holidays."""
        return (*self._channel_indices, *list_holiday_channels(self.calendar))

    def add_panel(self, panel: Panel) -> None:
        """Stage `panel`, or raise `JaxtsError` if its step or its time zone differs from the earlier ones'."""
        panel = panel.select_first_channels(len(panel.channels) - len(list_holiday_channels(panel.calendar)))
        starts = panel.bounds[:-1]
        first_times, time_zone = encode_times(panel.times[starts])
        last_times, _ = encode_times(panel.times[panel.bounds[1:] - 1])
        if self._chunks and (panel.calendar.description, time_zone) != (self.calendar.description, self.time_zone):
            raise JaxtsError(
                f"Some rows come {_describe_steps(self.calendar, self.time_zone)}, and others "
                f"{_describe_steps(panel.calendar, time_zone)}. Set frequency, or prepare them apart."
            )
        self.calendar = panel.calendar
        self.time_zone = time_zone
        series = [self.ids.setdefault(name, len(self.ids)) for name in panel.ids]
        if not (panel.calendar.is_dated or first_times.any()):
            # Without times, each panel numbers its own rows from 0, and they follow each other.
            first_times = np.array([self._untimed_row_counts[index] for index in series]) * last_times.dtype.type(
                panel.calendar.increment
            )
            last_times = first_times + last_times
            self._untimed_row_counts.update(dict(zip(series, panel.lengths.tolist(), strict=True)))

        next_rows = np.where(np.isnan(panel.values), 0, np.arange(1, len(panel.values) + 1, dtype=np.int32)[:, None])
        chunk = _Chunk(
            path=self._directory / str(len(self._chunks)),
            columns=[self._channel_indices.setdefault(name, len(self._channel_indices)) for name in panel.channels],
            has_row_counts=panel.row_counts is not None,
            series=np.array(series),
            bounds=panel.bounds,
            first_times=first_times,
            last_times=last_times,
            value_ends=(np.maximum.reduceat(next_rows, starts) - starts[:, None]).clip(0),
        )
        cells = panel.values if panel.row_counts is None else np.column_stack([panel.values, panel.row_counts])
        np.ascontiguousarray(cells, np.float64).tofile(chunk.path)
        self._chunks.append(chunk)
        self.conventions = update_conventions(self.conventions, panel)
        notes = [*panel.notes, *["Text columns are left out."] * bool(panel.text)]
        self.notes |= dict.fromkeys(notes[:_MAX_NOTES_PER_CHUNK])

    def finish(self) -> None:
        """Compute the extent of each series, or raise `JaxtsError` if the panels do not form one table."""
        if not self._chunks:
            raise JaxtsError("The files hold no rows. Give a table with rows of numbers.")
        chunk_segments = [self._list_segments(index) for index in range(len(self._chunks))]
        unsorted = _Segments(*map(np.concatenate, zip(*chunk_segments, strict=True)))
        order = np.lexsort((unsorted.first_steps, unsorted.series))
        self._segments = segments = _Segments(*(array[order] for array in unsorted))
        self._segment_bounds = np.searchsorted(segments.series, np.arange(len(self.ids) + 1))
        first_segments = self._segment_bounds[:-1]
        self.first_steps = segments.first_steps[first_segments]
        self.first_times = np.concatenate([chunk.first_times for chunk in self._chunks])[order][first_segments]

        end_steps = np.maximum.reduceat(segments.first_steps + segments.lengths, first_segments)
        value_end_steps = self.first_steps[:, None].repeat(len(self.channels), 1)
        for chunk, (_, first_steps, *_) in zip(self._chunks, chunk_segments, strict=True):
            cells = np.ix_(chunk.series, chunk.columns)
            chunk_end_steps = np.where(
                chunk.value_ends > 0, first_steps[:, None] + chunk.value_ends, value_end_steps[cells]
            )
            value_end_steps[cells] = np.maximum(value_end_steps[cells], chunk_end_steps)
        if self.conventions.absent == "zero":
            end_steps = np.maximum(end_steps, value_end_steps.max())
            value_end_steps[:] = value_end_steps.max()
        lengths = end_steps - self.first_steps
        if lengths.sum() > _MAX_UNCHECKED_STEPS and segments.lengths.sum() < (1 - _MAX_GAP_FRACTION) * lengths.sum():
            raise JaxtsError(
                f"Nearly all of the {lengths.sum():,} steps between the files are gaps. Check their dates."
            )
        self.bounds = np.r_[0, lengths.cumsum()]
        self.ends = value_end_steps + (self.bounds[:-1] - self.first_steps)[:, None]

    def read_rows(self, series: int, start: int, end: int) -> Float64[np.ndarray, "rows channels"]:
        """Return the rows from `start` to `end`, counted from the first of `series`.

        Raises:
            JaxtsError: If two panels have different values for a step, and `aggregate` is not set.
        """
        values = np.full((end - start, len(self.channels)), np.nan)
        row_counts = np.zeros((end - start, 1))
        start_step = self.first_steps[series] + start
        segment_slice = slice(*self._segment_bounds[series : series + 2])
        for _, first_step, length, chunk_index, chunk_row in zip(
            *(array[segment_slice].tolist() for array in self._segments), strict=True
        ):
            low = max(first_step, start_step)
            high = min(first_step + length, start_step + len(values))
            if low >= high:
                continue
            chunk = self._chunks[chunk_index]
            rows = slice(low - start_step, high - start_step)
            new_values, new_counts = _read_chunk_rows(chunk, chunk_row + low - first_step, high - low)
            old_values = values[rows, chunk.columns]
            if self.conventions.aggregate is None and (is_conflict := np.abs(new_values - old_values) > 0).any():
                (time,) = self.calendar.format_times(
                    self._get_times(series, start + rows.start + is_conflict.any(1).nonzero()[0][:1])
                )
                raise JaxtsError(
                    f"The series {list(self.ids)[series]!r} has different values for {time} in different places. "
                    "Set aggregate to combine them or, if they are of different series, set id to name those."
                )
            combined = new_values
            if self.conventions.aggregate == "sum":
                combined = old_values + new_values
            elif self.conventions.aggregate == "mean":
                combined = old_values + (new_values - old_values) * new_counts / (row_counts[rows] + new_counts).clip(1)
            values[rows, chunk.columns] = np.where(
                np.isnan(old_values) | np.isnan(new_values), np.fmax(old_values, new_values), combined
            )
            row_counts[rows] += new_counts
        if self.conventions.absent == "zero":
            is_past = np.arange(start, end) < self.ends[series, 0] - self.bounds[series]
            values[(row_counts[:, 0] == 0) & is_past] = 0
        if self.calendar.holidays:
            times = self._get_times(series, np.arange(start, end))
            values[:, len(self._channel_indices) :] = compute_holiday_covariates(self.calendar, times)
        return values

    def _list_segments(self, chunk_index: int) -> _Segments:
        chunk = self._chunks[chunk_index]
        first_steps, last_steps = (
            self.calendar.get_step_indices(decode_times(times, self.time_zone, self.calendar))
            for times in (chunk.first_times, chunk.last_times)
        )
        lengths = np.diff(chunk.bounds)
        if (last_steps - first_steps + 1 != lengths).any():
            raise JaxtsError(
                "Parts of the data have rows on different days or hours. Set frequency, or prepare them apart."
            )
        return _Segments(chunk.series, first_steps, lengths, np.full(len(lengths), chunk_index), chunk.bounds[:-1])

    def _get_times(self, series: int, rows: np.ndarray) -> pd.Index:
        first_time = decode_times(self.first_times[series, None], self.time_zone, self.calendar)
        return self.calendar.shift_times(first_time.repeat(len(rows)), rows)


def _describe_steps(calendar: Calendar, time_zone: str | None) -> str:
    return f"every {calendar.description}" + (f" in {time_zone}" if time_zone else "")


def _read_chunk_rows(chunk: _Chunk, start: int, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows' values, which are NaN for a step without a source row, and their numbers of source rows."""
    width = len(chunk.columns) + chunk.has_row_counts
    cells = np.fromfile(chunk.path, np.float64, row_count * width, offset=8 * start * width).reshape(-1, width)
    if not chunk.has_row_counts:
        return cells, np.ones((row_count, 1))
    return np.where(cells[:, -1:] > 0, cells[:, :-1], np.nan), cells[:, -1:]
