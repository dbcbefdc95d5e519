"""Some channels of a prepared data set: its windows, and the few rows that are held in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxts.data.moments import Moments
from jaxts.data.panel import Panel, concatenate_ranges
from jaxts.data.panel_scaling import TableScaling
from jaxts.data.splits import PARTS, Part, Split
from jaxts.data.streaming.blocks import BlockReader
from jaxts.data.streaming.catalog import Catalog, get_dataset_directory
from jaxts.data.streaming.rescaling import Rescaler
from jaxts.data.streaming.windows import StreamedWindows
from jaxts.data.windows import DataSpec, PanelArrays

_SAMPLE_CELLS = 2**22
_MAX_CELLS_PER_READ = 2**22
# A sampled segment holds this many windows of the longest lookback that is ever chosen, so that the sample does not
# depend on the choice.
_WINDOWS_PER_SEGMENT = 4
_MAX_CHOSEN_LOOKBACK = 1024


class Stream:
    """The prepared data set `name`. It starts with all its channels selected."""

    def __init__(self, name: str) -> None:
        directory = get_dataset_directory(name)
        self.catalog = Catalog.load(directory)
        self.split = self.catalog.split
        self._reader = BlockReader(directory, self.catalog.block_length)
        self._series_indices = {name: index for index, name in enumerate(self.catalog.ids)}
        self.select_channels(self.catalog.channels)

    def select_channels(self, channels: Sequence[str]) -> None:
        """Select the targets, followed by the past-only covariates and the known ones."""
        indices = {name: index for index, name in enumerate(self.catalog.channels)}
        self._channels = tuple(channels)
        self._columns = np.array([indices[name] for name in channels])
        self.scaler = self.catalog.scaler.select(np.s_[:, self._columns])

    def get_series_indices(self, panel: Panel) -> np.ndarray:
        """Return the index in the data set of each series of a sample."""
        return np.array([self._series_indices[name] for name in panel.ids])

    def get_part_moments(self) -> list[Moments] | None:
        """Return the moments of the selected channels in each part, which data of format 1 lacks."""
        moments = self.catalog.part_moments
        return moments and [moments.select(index).select(np.s_[:, self._columns]) for index in range(len(PARTS))]

    def get_windows(
        self, part: Part | None, spec: DataSpec, input_length: int, scaling: TableScaling
    ) -> StreamedWindows:
        """Return the windows of a part, or with None those of all rows, for a refit."""
        split = self.split if part else self.split.merge_parts()
        origin_starts, origin_ends = split.get_origin_ranges(part or "train", spec.lookback, spec.horizon)
        panel_scaler = scaling.scored if part else scaling.refitted
        is_masked = np.isnan(panel_scaler.scaler.mean[:, : spec.channels])
        if part != "test" and panel_scaler.is_excluded is not None:
            is_masked |= panel_scaler.is_excluded
        error_weights = scaling.test_weights if part == "test" else None
        rescale = Rescaler(self.scaler, panel_scaler, spec, is_masked if is_masked.any() else None, error_weights)
        read_ranges = partial(self._read_arrays, spec)
        return StreamedWindows(
            read_ranges, rescale, self.catalog.bounds, origin_starts, origin_ends, input_length, spec.horizon
        )

    def read_last_rows(self, row_count: int, spec: DataSpec) -> Panel:
        """Return, of every series, `row_count` rows up to its last target and any rows of the horizon after it."""
        bounds = self.catalog.bounds
        ends = self.catalog.ends[:, self._columns[: spec.channels]].max(1)
        ends = np.where(ends > bounds[:-1], ends, bounds[1:])
        starts = np.maximum(ends - row_count, bounds[:-1])
        return self.read_panel(np.arange(len(ends)), starts, np.minimum(ends + spec.horizon, bounds[1:]))

    def read_sample(self, lookback: int | None, horizon: int) -> tuple[Panel, Split]:
        """Return small data whole. Of any other, return some series whole, or segments from each part of long ones."""
        bounds = self.catalog.bounds
        edges = self.split.edges
        lengths = np.diff(bounds)
        window_length = max(lookback or 0, _MAX_CHOSEN_LOOKBACK) + horizon
        max_row_count = _SAMPLE_CELLS // len(self._columns)
        segment_length = _WINDOWS_PER_SEGMENT * window_length if lengths.sum() > max_row_count else int(lengths.max())
        order = np.random.default_rng(0).permutation(len(lengths))
        order = np.r_[lengths.argmax(), order[order != lengths.argmax()]]
        cumulative_rows = np.minimum(lengths[order], len(PARTS) * segment_length).cumsum()
        series_count = max(1, int(np.searchsorted(cumulative_rows, max_row_count, "right")))
        segments_per_part = max(1, max_row_count // cumulative_rows[series_count - 1])

        segments: list[tuple[int, int, int]] = []
        for series in np.sort(order[:series_count]).tolist():
            if lengths[series] <= len(PARTS) * segment_length * segments_per_part:
                segments.append((series, bounds[series], bounds[series + 1]))
                continue
            for part_start, part_end in zip(edges[series, :-1], edges[series, 1:], strict=True):
                min_start = max(part_start - window_length + horizon, bounds[series])
                max_start = max(min_start, part_end - segment_length)
                starts = np.unique(np.linspace(min_start, max_start, segments_per_part + 2)[1:-1].astype(int))
                segments += [(series, start, min(start + segment_length, part_end)) for start in starts]
        series, starts, ends = np.array(segments).T
        panel = self._read_rounded_panel(series, starts, ends)
        return panel, Split(edges[series].clip(starts[:, None], ends[:, None]) + (panel.bounds[:-1] - starts)[:, None])

    def _read_arrays(self, spec: DataSpec, starts: np.ndarray, ends: np.ndarray) -> tuple[PanelArrays, np.ndarray]:
        columns, offsets = self._reader.read_ranges(starts, ends)
        targets, past, future = np.split(self._columns, np.cumsum([spec.channels, spec.past]))

        def take_channels(name: str, indices: np.ndarray) -> Any:
            if np.array_equal(indices, np.arange(columns[name].shape[1])):
                return columns[name]
            return columns[name].take(indices, 1) if len(indices) else None

        arrays = PanelArrays(
            values=take_channels("values", targets),
            observed=take_channels("observed", targets).view(bool) if self.catalog.has_gaps[targets].any() else None,
            times=columns["times"],
            covariates=take_channels("values", future),
            calendar=columns["calendar"] if spec.calendar else None,
            past=take_channels("values", past),
        )
        return arrays, offsets

    def read_panel(self, series: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Panel:
        """Return segments of series in the data's units, each as a series of the panel."""
        return self.restore_whole_numbers(self._read_rounded_panel(series, starts, ends))

    def restore_whole_numbers(self, panel: Panel) -> Panel:
        """Undo the rounding of storage in float32 for zeros and counts, on which bounds and coverage depend."""
        means = self.scaler.mean[self.get_series_indices(panel)].repeat(panel.lengths, axis=0)
        tolerances = np.finfo(np.float32).eps * np.abs(panel.values - means)
        whole_numbers = panel.values.round() + 0.0
        is_whole = np.abs(panel.values - whole_numbers) <= tolerances
        return replace(panel, values=np.where(is_whole, whole_numbers, panel.values))

    def _read_rounded_panel(self, series: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Panel:
        """The hash of a run's data is of these values."""
        catalog = self.catalog
        lengths = ends - starts
        cumulative_cells = (lengths + 2 * catalog.block_length).cumsum() * len(catalog.channels)
        batch_starts = np.flatnonzero(np.diff(cumulative_cells // _MAX_CELLS_PER_READ)) + 1
        batches = []
        for indices in np.split(np.arange(len(series)), batch_starts):
            columns, offsets = self._reader.read_ranges(starts[indices], ends[indices])
            cells = np.ix_(concatenate_ranges(offsets, offsets + lengths[indices]), self._columns)
            values = self.scaler.restore(columns["values"][cells][:, None], series[indices].repeat(lengths[indices]))
            batches.append(np.where(columns["observed"][cells], values[:, 0], np.nan))
        return Panel(
            values=np.concatenate(batches),
            channels=self._channels,
            ids=tuple(catalog.ids[index] for index in series),
            bounds=np.r_[0, lengths.cumsum()],
            times=catalog.get_times(series.repeat(lengths), concatenate_ranges(starts, ends)),
            calendar=catalog.calendar,
            notes=catalog.notes,
            conventions=catalog.conventions,
        )
