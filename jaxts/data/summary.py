"""How a table was read, as plain JSON."""

from typing import Any

import numpy as np

from jaxts.data.calendars.holidays import list_holiday_channels
from jaxts.data.panel import Panel


def summarize_panel(panel: Panel) -> dict[str, Any]:
    """Return the shape, the time span and the columns of `panel`, and the decisions and notes of reading it."""
    calendar = panel.calendar
    holiday_channels = list_holiday_channels(calendar)
    panel = panel.select_first_channels(len(panel.channels) - len(holiday_channels))
    is_present = ~np.isnan(panel.values)
    start, end = calendar.format_times(panel.times[[panel.times.argmin(), panel.times.argmax()]])
    return {
        "rows": len(panel.values),
        "rows_with_values": int(is_present.any(axis=1).sum()),
        "series": len(panel.ids),
        "shortest": int(panel.lengths.min()),
        "longest": int(panel.lengths.max()),
        "start": start,
        "end": end,
        "next": calendar.format_times(calendar.get_next_times(panel.times.max(), 3)),
        "frequency": calendar.alias,
        "every": calendar.description,
        "seasons": list(calendar.seasons),
        "targets": _summarize_channels(panel, is_present),
        "holidays": list(holiday_channels),
        "text": list(panel.text),
        "notes": list(panel.notes),
        "conventions": panel.conventions.model_dump(mode="json", exclude={"calendar"}),
    }


def _summarize_channels(panel: Panel, is_present: np.ndarray) -> dict[str, dict[str, Any]]:
    """Return each channel's earliest value, over all series, and its number of missing values."""
    time_order = panel.times.argsort(kind="stable")
    first_values = panel.values[time_order[is_present[time_order].argmax(axis=0)], np.arange(len(panel.channels))]
    missing_counts = len(is_present) - is_present.sum(axis=0)
    return {
        name: {"first": None if np.isnan(value) else value, "missing": missing_count}
        for name, value, missing_count in zip(
            panel.channels, first_values.tolist(), missing_counts.tolist(), strict=True
        )
    }
