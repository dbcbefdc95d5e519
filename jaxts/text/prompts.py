"""The text that describes one channel of one window.

A prompt lists the values of a *segment*, from its start row up to the window's origin. In the paper's style the segment
is the lookback. In the rolling style it starts at a multiple of the lookback on the time grid, so the prompts of one
segment are prefixes of each other, apart from their endings.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float64, Int64

from jaxts.data.panel import Panel
from jaxts.errors import JaxtsError
from jaxts.text.config import PromptConfig, parse_template_fields
from jaxts.text.numerals import MISSING, compute_running_ranges, format_numbers

Indices = Int64[np.ndarray, " prompts"]

_ENDINGS = {
    "window": {
        "interval": " every {interval}",
        "forecast": " every {interval}. Forecast the next values",
        "mean": " every {interval}. The average value was {mean}",
        "length": " every {interval}. The number of steps was {lookback}",
        "trend": " every {interval}. The total trend value was {trend}",
    },
    # An ending is computed for every window, so these are short. The comma is shared with the next value.
    "rolling": {
        "interval": ", every {interval}",
        "forecast": ", next",
        "mean": ", mean {mean}",
        "length": ", steps {lookback}",
        "trend": ", trend {trend}",
    },
}
# Without dates, and with them.
_OPENINGS = {
    "window": ("The values were ", "From {start} to {end}, the values were "),
    "rolling": ("Every {interval}, the values were ", "From {start}, every {interval}, the values were "),
}
_TIME_FORMATS = {"h": " %H:%M", "min": " %H:%M", "s": " %H:%M:%S", "ms": " %H:%M:%S.%f", "us": " %H:%M:%S.%f"}


def get_required_history_length(lookback: int, config: PromptConfig) -> int:
    """Return the most rows that a prompt of `config` lists. With as many, prediction has the prompts of training."""
    return 2 * lookback - 1 if config.style == "rolling" else lookback


def find_start_rows(panel: Panel, origins: Indices, lookback: int, config: PromptConfig) -> Indices:
    """Return the first row of `panel` that the prompt of each of `origins` lists.

    Raises:
        JaxtsError: If the `lookback` rows before an origin are not inside one series.
    """
    window_starts = origins - lookback
    is_invalid = (window_starts < 0) | (origins > panel.bounds[-1]) | (lookback < 1)
    if not is_invalid.any():
        series_starts = panel.bounds[_find_series_indices(panel, origins)]
        is_invalid = window_starts < series_starts
    if is_invalid.any():
        raise JaxtsError(
            f"The {lookback} rows before row {origins[is_invalid][0]} do not lie inside one series. "
            "Give more history or a shorter lookback."
        )
    if config.style == "window":
        return window_starts
    grid_offsets = panel.calendar.get_step_indices(panel.times[window_starts]) % lookback
    return np.maximum(window_starts - grid_offsets, series_starts)


def format_prompts(panel: Panel, origins: Indices, channels: Indices, lookback: int, config: PromptConfig) -> list[str]:
    """Return one prompt for each pair of origin and channel. It depends on no row from its origin on.

    Args:
        panel: The series.
        origins: The row after each prompt's window.
        channels: The channel index of each prompt.
        lookback: The number of rows in a window.
        config: The style of the prompts.
    """
    channel_count = len(panel.channels)
    start_rows = find_start_rows(panel, origins, lookback, config)
    segments, segment_indices = np.unique(start_rows * channel_count + channels, return_inverse=True)
    segment_starts, segment_channels = np.divmod(segments, channel_count)
    values = _gather_values(panel, segment_starts, segment_channels, get_required_history_length(lookback, config))
    ranges = compute_running_ranges(values, lookback)
    value_counts = origins - start_rows

    def format_values() -> list[str]:
        strings = format_numbers(values, ranges, config.digits).tolist()
        prefixes = zip(segment_indices.tolist(), value_counts.tolist(), strict=True)
        return [", ".join(strings[segment_index][:value_count]) for segment_index, value_count in prefixes]

    def format_statistic(compute_statistic: Callable[[np.ndarray], np.ndarray]) -> list[str]:
        numbers = compute_statistic(_gather_values(panel, origins - lookback, channels, lookback))
        if config.style == "window" and config.digits == "integer":  # The paper gives these six decimals.
            return [MISSING if np.isnan(number) else f"{number:f}" for number in numbers.tolist()]
        return format_numbers(numbers, ranges[segment_indices, value_counts - 1], config.digits).tolist()

    field_formatters: dict[str, Callable[[], Sequence[str]]] = {
        "values": format_values,
        "start": lambda: _format_times(panel, start_rows),
        "end": lambda: _format_times(panel, origins - 1),
        "interval": lambda: [panel.calendar.description] * len(origins),
        "lookback": lambda: [str(lookback)] * len(origins),
        "trend": lambda: format_statistic(_compute_trends),
        "mean": lambda: format_statistic(_compute_means),
        "channel": lambda: [panel.channels[index] for index in channels],
        "series": lambda: [panel.ids[index] for index in _find_series_indices(panel, origins)],
    }
    opening = _OPENINGS[config.style][panel.calendar.is_dated]
    template = config.template or opening + "{values}" + _ENDINGS[config.style][config.ending]
    columns = {name: field_formatters[name]() for name in parse_template_fields(template)}
    return [template.format_map(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _find_series_indices(panel: Panel, origins: Indices) -> Indices:
    return np.searchsorted(panel.bounds, origins - 1, side="right") - 1


def _gather_values(
    panel: Panel, start_rows: Indices, channels: Indices, step_count: int
) -> Float64[np.ndarray, "prompts steps"]:
    rows = np.minimum(start_rows[:, None] + np.arange(step_count), len(panel.values) - 1)
    values = panel.values[rows, channels[:, None]].astype(np.float64, copy=False)
    return np.where(np.isfinite(values), values, np.nan)


def _compute_trends(windows: Float64[np.ndarray, "prompts lookback"]) -> Float64[np.ndarray, " prompts"]:
    """Return the last present value of each window minus the first."""
    is_present = ~np.isnan(windows)
    window_indices = np.arange(len(windows))
    first_values = windows[window_indices, is_present.argmax(axis=1)]
    last_values = windows[window_indices, -1 - is_present[:, ::-1].argmax(axis=1)]
    return last_values - first_values


def _compute_means(windows: Float64[np.ndarray, "prompts lookback"]) -> Float64[np.ndarray, " prompts"]:
    present_counts = np.count_nonzero(~np.isnan(windows), axis=1)
    return np.nansum(windows, axis=1) / np.where(present_counts, present_counts, np.nan)


def _format_times(panel: Panel, rows: Indices) -> list[str]:
    distinct_rows, inverse = np.unique(rows, return_inverse=True)
    times = panel.times[distinct_rows]
    calendar = panel.calendar
    if calendar.is_dated:
        strings = calendar.get_wall_times(times).strftime("%d/%m/%Y" + _TIME_FORMATS.get(calendar.unit, ""))
    else:
        strings = pd.Index(calendar.get_step_indices(times)).astype(str)
    return np.asarray(strings, object)[inverse].tolist()
