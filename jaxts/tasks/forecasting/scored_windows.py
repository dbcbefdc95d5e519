"""The test windows that the planner scores use: a bounded sample, and the last window of every series."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from jaxts.data.splits import Split
from jaxts.data.windows import PanelArrays, Windows
from jaxts.evaluation.evaluator import Evaluator
from jaxts.evaluation.planner_scores import ErrorScales
from jaxts.models.variables import Variables
from jaxts.tasks.forecasting.calibrated_model import CalibratedModel
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.fitting import FittedModel, sample_windows
from jaxts.tasks.forecasting.forecast import Forecast
from jaxts.tasks.forecasting.recent_rows import get_required_history_length

if TYPE_CHECKING:
    from jaxts.data.streaming.stream import Stream

_CELLS_PER_CHUNK = 2**22
# Of prepared data, only so many rows before the test part supply a series' scale, in addition to one season.
_MAX_STREAMED_SCALE_ROWS = 2**16


class WindowForecaster(NamedTuple):
    """A fitted model and its test `examples`. It does not refer to the `ForecastData`, so that can cache it."""

    evaluator: Evaluator
    variables: Variables
    rows: PanelArrays
    examples: Any

    @classmethod
    def from_fitted(cls, fitted: FittedModel) -> Self:
        """Return the forecaster of the test windows of `fitted`."""
        context = fitted.context
        return cls(context.evaluator, fitted.variables, context.rows, context.examples["test"])

    def forecast_windows(self, indices: np.ndarray) -> np.ndarray:
        """Return the standardized forecasts of the test windows at `indices`."""
        is_in_memory = isinstance(self.examples, Windows)
        examples = self.examples.select(indices) if is_in_memory else replace(self.examples, selected=indices)
        return self.evaluator.forecast(self.variables, self.rows, examples)


def add_last_windows(sample: Windows, windows: Windows) -> Windows:
    """Return `sample`, which is a subset of `windows`, together with the last window of each series."""
    return replace(windows, origins=np.union1d(sample.origins, windows.origins[_find_last_windows(windows)]))


def iterate_test_forecasts(
    calibrated: CalibratedModel, sample: Forecast, baselines: Mapping[str, WindowForecaster]
) -> Iterator[tuple[Forecast, dict[str, np.ndarray]]]:
    """Yield forecasts of the scored windows in chunks, each with the baselines' points in the data's units.

    Each series' windows come in time order. `sample` has the forecasts of the sampled test windows of the table.
    """
    context = calibrated.fitted.context
    data = context.data

    def forecast_baselines(data: ForecastData, windows: Windows, indices: np.ndarray) -> dict[str, np.ndarray]:
        scaler = data.scaler
        return {
            name: scaler.restore(baseline.forecast_windows(indices), windows.series)
            for name, baseline in baselines.items()
        }

    if data.stream:
        chunks = _iterate_streamed_chunks(calibrated.fitted, data.stream)
    else:
        windows = context.windows["test"]
        sample_indices = np.searchsorted(windows.origins, sample.windows.origins)
        yield sample, forecast_baselines(data, sample.windows, sample_indices)
        other_indices = np.setdiff1d(_find_last_windows(windows), sample_indices)
        chunks = iter([(data, windows.select(other_indices), other_indices)] if len(other_indices) else [])
    for chunk_data, chunk_windows, indices in chunks:
        forecast = _build_forecast(calibrated, chunk_data, chunk_windows, indices)
        yield forecast, forecast_baselines(chunk_data, chunk_windows, indices)


def compute_error_scales(data: ForecastData) -> ErrorScales:
    """Return the scales of MASE and RMSSE for every series, from the rows before its test part."""
    spec = data.spec
    if not data.stream:
        return ErrorScales.from_history(
            data.targets.values, data.table.bounds[:-1], data.split.get_row_range("test")[0], spec.season
        )
    bounds = data.stream.catalog.bounds
    ends = data.stream.split.get_row_range("test")[0]
    starts = np.maximum(bounds[:-1], ends - spec.season - _MAX_STREAMED_SCALE_ROWS)
    # A series without such rows is read all the same, since a panel has no empty series.
    read_ends = np.maximum(ends, starts + 1)
    chunk_scales = []
    for series in _split_into_chunks((read_ends - starts) * len(data.table.channels)):
        panel = data.stream.read_panel(series, starts[series], read_ends[series])
        local_starts = panel.bounds[:-1]
        local_ends = local_starts + (ends - starts)[series]
        values = panel.values[:, : spec.channels]
        chunk_scales.append(ErrorScales.from_history(values, local_starts, local_ends, spec.season))
    return ErrorScales(*np.concatenate(chunk_scales, axis=1))


def _find_last_windows(windows: Windows) -> np.ndarray:
    window_counts = np.searchsorted(windows.origins, windows.bounds)
    return window_counts[1:][np.diff(window_counts) > 0] - 1


def _build_forecast(calibrated: CalibratedModel, data: ForecastData, windows: Windows, indices: np.ndarray) -> Forecast:
    """Forecast the test windows at `indices`, which are the `windows` of the table of `data`."""
    fitted = calibrated.fitted
    points = WindowForecaster.from_fitted(fitted).forecast_windows(indices)
    context = copy.copy(fitted.context)
    context.data = data
    fitted = replace(fitted, context=context)
    return replace(calibrated, fitted=fitted).build_forecast(fitted.build_sample(windows, points))


def _iterate_streamed_chunks(
    fitted: FittedModel, stream: "Stream"
) -> Iterator[tuple[ForecastData, Windows, np.ndarray]]:
    """Yield data whose table holds the rows around some scored windows, those windows, and their indices."""
    context = fitted.context
    data = context.data
    spec = data.spec
    examples = context.examples["test"]
    window_counts = examples.origin_ends - examples.origin_starts
    cumulative_counts = window_counts.cumsum()
    sampled_indices = sample_windows(examples, spec).selected  # type: ignore[attr-defined]
    if sampled_indices is None:
        indices = np.arange(len(examples))
    else:
        indices = np.union1d(sampled_indices, cumulative_counts[window_counts > 0] - 1)
    series = np.searchsorted(cumulative_counts, indices, "right")
    origins = examples.origin_ends[series] - (cumulative_counts[series] - indices)
    starts = np.maximum(origins - get_required_history_length(context.model, spec), stream.catalog.bounds[series])
    ends = origins + spec.horizon

    # Windows whose rows overlap share one segment, which is a series of the chunk's table.
    previous_ends = np.r_[0, ends[:-1]]
    new_row_counts = ends - np.maximum(starts, previous_ends)
    for chunk in _split_into_chunks(new_row_counts * len(data.table.channels)):
        starts_segment = starts[chunk] >= previous_ends[chunk]
        starts_segment[0] = True
        first_windows = chunk[starts_segment]
        last_windows = np.r_[first_windows[1:] - 1, chunk[-1]]
        chunk_data = _read_chunk(data, stream, series[first_windows], starts[first_windows], ends[last_windows])
        bounds = chunk_data.table.bounds
        row_offsets = (bounds[:-1] - starts[first_windows])[starts_segment.cumsum() - 1]
        yield chunk_data, Windows(origins[chunk] + row_offsets, bounds), indices[chunk]


def _read_chunk(
    data: ForecastData, stream: "Stream", series: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> ForecastData:
    """Return `data` with other segments of the `stream` as its table."""
    table = stream.read_panel(series, starts, ends)
    edges = stream.split.edges[series].clip(starts[:, None], ends[:, None]) + (table.bounds[:-1] - starts)[:, None]
    rows = data.scaling.scored.select(series).build_rows(table, data.first_step, data.spec)
    return replace(data, table=table, split=Split(edges), rows=rows)


def _split_into_chunks(cell_counts: np.ndarray) -> list[np.ndarray]:
    """Return consecutive ranges of indices whose `cell_counts` add up to about `_CELLS_PER_CHUNK`."""
    chunk_starts = np.flatnonzero(np.diff(cell_counts.cumsum() // _CELLS_PER_CHUNK)) + 1
    return np.split(np.arange(len(cell_counts)), chunk_starts)
