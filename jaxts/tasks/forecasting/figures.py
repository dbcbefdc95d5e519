"""The curves that a forecast's plots draw, as JSON."""

from typing import Any

import numpy as np

from jaxts.data.panel import Panel
from jaxts.tasks.figure_data import serialize_times, serialize_values
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS, Forecast

_MAX_CURVES = 8


def count_plotted_rows(horizon: int) -> int:
    """Return the number of rows that a plot shows before a forecast of `horizon` steps."""
    return max(4 * horizon, 48)


def build_curves(forecast: Forecast, panel: Panel) -> list[dict[str, Any]]:
    """Return the last window of the first few series and channels, with what `panel` holds before and during it."""
    horizon = forecast.points.shape[1]
    series_indices = forecast.windows.series
    channels = forecast.panel.channels
    curves: list[dict[str, Any]] = []
    for window in np.flatnonzero(np.diff(series_indices, append=-1))[:_MAX_CURVES]:
        series = series_indices[window]
        times = forecast.panel.times[forecast.windows.origins[window] :][:horizon]
        start, end = panel.bounds[series : series + 2]
        origin = start + panel.times[start:end].searchsorted(times[0])
        rows = slice(max(start, origin - count_plotted_rows(horizon)), min(end, origin + horizon))
        selected = forecast.select(window[None])
        intervals = {level: selected.compute_interval(level) for level in DEFAULT_LEVELS}
        for channel, name in enumerate(channels[: _MAX_CURVES - len(curves)]):
            curves.append(
                {
                    "title": name if len(panel.ids) == 1 else panel.ids[series] + f": {name}" * (len(channels) > 1),
                    "past_times": serialize_times(panel.times[rows]),
                    "past": serialize_values(panel.values[rows, channel]),
                    "times": serialize_times(times),
                    "points": serialize_values(selected.points[0, :, channel]),
                    "intervals": {
                        str(level): _serialize_interval(lower[0, :, channel], upper[0, :, channel])
                        for level, (lower, upper) in intervals.items()
                    },
                }
            )
    return curves


def migrate_figures(figures: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `figures.json` in the current format. Release 0.4.0 stored intervals as half widths."""
    return figures | {key: list(map(_migrate_curve, figures[key])) for key in figures.keys() & {"forecast", "backtest"}}


def _migrate_curve(curve: dict[str, Any]) -> dict[str, Any]:
    if "half_widths" not in curve:
        return curve
    migrated = dict(curve)
    points = np.array(curve["points"], float)
    half_widths = {level: np.array(values, float) for level, values in migrated.pop("half_widths").items()}
    migrated["intervals"] = {
        level: _serialize_interval(points - values, points + values) for level, values in half_widths.items()
    }
    return migrated


def _serialize_interval(lower: np.ndarray, upper: np.ndarray) -> dict[str, list[Any]]:
    return {"lower": serialize_values(lower), "upper": serialize_values(upper)}
