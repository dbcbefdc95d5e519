"""Whole series of any lengths, each with at most one label. Each is a case of a classifier."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float32, Float64, Int64

from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.frame_schema import FrameSchema
from jaxts.data.panel import concatenate_ranges
from jaxts.data.scaling import Scaler
from jaxts.data.windows import Batch

_MAX_STANDARDIZED_VALUE = 1e6


@dataclass(frozen=True, eq=False)
class SeriesDataset:
    """Series that are concatenated, as in a `Panel`.

    Attributes:
        values: NaN marks a missing value. Events may have no channels at all.
        labels: A string for each series, which is empty where it has none.
        row_numbers: The number by which a message names each series' first row or line.
        times: Of each row, for events: seconds since 1970 if `is_dated`, and otherwise the table's own numbers.
        step: The description of the calendar, for series that have one with dates.
        conventions: What was decided in reading.
        schema: The types of the source's ids and labels.
    """

    values: Float64[np.ndarray, "rows channels"]
    channels: tuple[str, ...]
    ids: np.ndarray
    bounds: Int64[np.ndarray, " series_and_one"]
    labels: np.ndarray
    row_numbers: np.ndarray
    times: Float64[np.ndarray, " rows"] | None = None
    is_dated: bool = False
    notes: tuple[str, ...] = ()
    step: str = ""
    conventions: Conventions = NO_CONVENTIONS
    schema: FrameSchema = field(default_factory=FrameSchema)

    @classmethod
    def from_arrays(cls, series: Sequence[np.ndarray], labels: Any = None, row_numbers: Any = None) -> Self:
        """Create the data set of one array [steps, channels] for each series. Series and channels count from 0."""
        indices = np.arange(len(series))
        return cls(
            values=np.concatenate(series, dtype=np.float64),
            channels=tuple(f"dim_{index}" for index in range(series[0].shape[1])),
            ids=indices.astype(str).astype(object),
            bounds=np.cumsum([0, *map(len, series)]),
            labels=np.full(len(series), "", object) if labels is None else np.array(labels, object),
            row_numbers=indices if row_numbers is None else np.asarray(row_numbers),
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Int64[np.ndarray, " series"]:
        """The number of rows of each series."""
        return np.diff(self.bounds)

    def select(self, indices: np.ndarray) -> Self:
        """Return the series at `indices`."""
        rows = concatenate_ranges(self.bounds[:-1][indices], self.bounds[1:][indices])
        return replace(
            self,
            values=self.values[rows],
            ids=self.ids[indices],
            bounds=np.cumsum([0, *self.lengths[indices]]),
            labels=self.labels[indices],
            row_numbers=self.row_numbers[indices],
            times=None if self.times is None else self.times[rows],
        )

    def standardize(self, scaler: Scaler) -> Float32[np.ndarray, "rows channels"]:
        """Return the standardized values, interpolated within each series. A channel that a series lacks is 0."""
        values = ((self.values - scaler.mean) / scaler.deviation).clip(
            -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE
        )
        has_gaps = np.add.reduceat(np.isnan(values), self.bounds[:-1]) if values.size else np.zeros((0, 0))
        for series, channel in zip(*np.nonzero(has_gaps), strict=True):
            column = values[self.bounds[series] : self.bounds[series + 1], channel]
            observed_steps = np.flatnonzero(~np.isnan(column))
            column[:] = (
                np.interp(np.arange(len(column)), observed_steps, column[observed_steps]) if len(observed_steps) else 0
            )
        return values.astype(np.float32)

    def compute_hash(self) -> str:
        """Return a hash of the series and their labels."""
        digest = hashlib.sha256(json.dumps([self.channels, self.ids.tolist(), self.labels.tolist()]).encode())
        for array in (np.where(np.isnan(self.values), np.nan, self.values), self.bounds, self.times):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


class SeriesSlices(NamedTuple):
    """What a compiled call needs to gather some series. `lengths` is None if all of them fill the batch."""

    starts: Any
    lengths: Any
    classes: Any

    @classmethod
    def from_dataset(cls, dataset: SeriesDataset, length: int, classes: np.ndarray | None = None) -> Self:
        """Create the slices of every series of `dataset`, for batches of `length` steps."""
        lengths = None if (dataset.lengths == length).all() else dataset.lengths.astype(np.int32)
        return cls(dataset.bounds[:-1].astype(np.int32), lengths, None if classes is None else classes.astype(np.int32))


@dataclass(frozen=True, eq=False)
class SeriesExamples:
    """The `slices` of a data set, as examples that a trainer samples."""

    slices: SeriesSlices

    def __len__(self) -> int:
        return len(self.slices.starts)

    def take(self, indices: np.ndarray) -> SeriesSlices:
        """Return the slices at `indices`."""
        return SeriesSlices(*(None if array is None else array[indices] for array in self.slices))


class SeriesArrays(NamedTuple):
    """A data set as models see it, in NumPy or on a device."""

    values: Any
    times: Any

    def gather(self, slices: SeriesSlices, length: int, seeds: Any = None) -> Batch:
        """Return `length` steps of each series, padded with its last. Any `seeds` crop a longer one at random."""
        starts = slices.starts
        lengths = slices.lengths
        steps = np.arange(length, dtype=np.int32)[None]
        if lengths is not None:
            if seeds is not None:
                starts += (seeds >> 1).astype(np.int32) % ((lengths - length).clip(0, None) + 1)
            lengths = lengths.clip(None, length)
            steps = lengths[:, None] - 1 + (steps - lengths[:, None] + 1).clip(None, 0)
        rows = starts[:, None] + steps
        times = None if self.times is None else self.times.take(rows, 0, mode="clip")
        return Batch(self.values.take(rows, 0, mode="clip"), times=times, lengths=lengths, seeds=seeds)
