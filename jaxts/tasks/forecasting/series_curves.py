"""The history, the last backtest and the forecast of every series, encoded compactly for the report."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float64

from jaxts.data.panel import Panel
from jaxts.tasks.figure_data import encode_array
from jaxts.tasks.forecasting.figures import count_plotted_rows
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS, Forecast

# Curves take 16 bits a value up to the first size. Then they take 8, which is about one pixel of the plot.
_MAX_PRECISE_BYTES = 2**21
_MAX_BYTES = 2**24
_MAX_CURVES = 100_000
_VALUES_PER_BATCH = 2**20
_TICK_COUNT = 5


class LastWindows:
    """The last forecast of each series of `history`: its points, then the lower and upper bound of each interval.

    Attributes:
        values: NaN for a series without a forecast.
        first_steps: The calendar's index of the first step of each forecast.
    """

    def __init__(self, history: Panel, horizon: int) -> None:
        self._ids = pd.Index(history.ids)
        shape = (len(history.ids), len(history.channels), 1 + 2 * len(DEFAULT_LEVELS), horizon)
        self.values: Float64[np.ndarray, "series targets lines horizon"] = np.full(shape, np.nan)
        self.first_steps = np.zeros(len(history.ids), np.int64)

    def add_forecast(self, forecast: Forecast) -> None:
        """Keep the last window of each series in `forecast`, in place of any earlier one."""
        series = self._ids.get_indexer(forecast.panel.ids)[forecast.windows.series]
        indices = np.flatnonzero(np.diff(series, append=-1))
        last = forecast.select(indices)
        bounds = [bound for level in DEFAULT_LEVELS for bound in last.compute_interval(level)]
        self.values[series[indices]] = np.stack([last.points, *bounds]).transpose(1, 3, 0, 2)
        self.first_steps[series[indices]] = last.panel.calendar.get_step_indices(last.panel.times[last.windows.origins])


def encode_series_curves(
    series_table: pd.DataFrame, history: Panel, backtest: LastWindows, forecast: LastWindows
) -> dict[str, Any]:
    """Return the curves of the rows of `series_table`, or of as many of its first rows as the size limit allows.

    Each curve is the `history_length` values up to its series' last one, then the lines of `backtest`, then those of
    `forecast`. The values are quantized between the curve's minimum and maximum, and the largest code means missing.

    Args:
        series_table: A table with the columns `unique_id` and `target`.
        history: The targets of every series, with at least the rows that are plotted.
        backtest: The last test window of each series.
        forecast: The forecast past the end of each series.
    """
    horizon = forecast.values.shape[-1]
    history_length = min(count_plotted_rows(horizon), int(history.lengths.max()))
    value_count = history_length + 2 * forecast.values[0, 0].size
    rows = series_table[: min(_MAX_CURVES, max(1, _MAX_BYTES // value_count))]
    dtype = np.dtype("<u2" if 2 * len(rows) * value_count <= _MAX_PRECISE_BYTES else "u1")
    series = pd.Index(history.ids).get_indexer(rows["unique_id"])
    targets = pd.Index(history.channels).get_indexer(rows["target"])
    ends = history.find_series_ends()[series]

    codes = np.empty((len(rows), value_count), dtype)
    ranges = np.empty((len(rows), 2), "<f8")
    # A backtest that ends before its series does is plotted only if it lies within the history.
    end_steps = history.calendar.get_step_indices(history.times[ends - 1]) + 1
    backtest_offsets = history_length - (end_steps - backtest.first_steps[series])
    is_backtest_plotted = (backtest_offsets >= 0) & (backtest_offsets < history_length)
    batch_size = max(1, _VALUES_PER_BATCH // value_count)
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        history_rows = ends[batch, None] + np.arange(-history_length, 0)
        is_inside = history_rows >= history.bounds[series[batch], None]
        backtest_lines = backtest.values[series[batch], targets[batch]].reshape(len(history_rows), -1)
        values = [
            np.where(is_inside, history.values[history_rows.clip(0), targets[batch, None]], np.nan),
            np.where(is_backtest_plotted[batch, None], backtest_lines, np.nan),
            forecast.values[series[batch], targets[batch]].reshape(len(history_rows), -1),
        ]
        codes[batch], ranges[batch] = _quantize_rows(np.hstack(values), np.iinfo(dtype).max)

    return {
        "count": len(rows),
        "history_length": history_length,
        "horizon": horizon,
        "levels": list(DEFAULT_LEVELS),
        "bits": 8 * dtype.itemsize,
        "codes": encode_array(codes),
        "ranges": encode_array(ranges),
        "backtest_offsets": encode_array(np.where(is_backtest_plotted, backtest_offsets, 0).astype("<i4")),
    } | _build_time_axes(history, ends, history_length, horizon)


def _quantize_rows(values: np.ndarray, missing_code: int) -> tuple[np.ndarray, np.ndarray]:
    """Return codes below `missing_code`, and the minimum and maximum of each row, which its extreme codes stand for."""
    values = np.where(np.isfinite(values), values, np.nan)
    minimum = np.fmin.reduce(values, axis=1, keepdims=True)
    maximum = np.fmax.reduce(values, axis=1, keepdims=True)
    fractions = (values - minimum) / np.where(maximum > minimum, maximum - minimum, 1)
    codes = np.where(np.isnan(fractions), missing_code, np.rint(fractions * (missing_code - 1)))
    return codes, np.hstack([minimum, maximum])


def _build_time_axes(history: Panel, ends: np.ndarray, history_length: int, horizon: int) -> dict[str, Any]:
    """Return the ticks' positions, their labels for each distinct end time, and the index of each curve's labels."""
    stride = -(-(history_length + horizon) // _TICK_COUNT)
    positions = np.arange(history_length % stride, history_length + horizon, stride)
    axis_indices, last_times = pd.factorize(history.times[ends - 1])
    steps = np.tile(positions - (history_length - 1), len(last_times))
    labels = history.calendar.format_times(history.calendar.shift_times(last_times.repeat(len(positions)), steps))
    return {
        "tick_positions": positions.tolist(),
        "tick_labels": np.reshape(labels, (len(last_times), -1)).tolist(),
        "axis_indices": encode_array(axis_indices.astype("<i4")),
    }
