"""Small panels for the tests of prompts and embeddings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.panel import Panel


def make_panel(values, alias="h", start="2020-01-01") -> Panel:
    """Return one series of `values` with the frequency `alias`, or without dates if that is None."""
    values = np.array(values, float).reshape(len(values), -1)
    row_count, channel_count = values.shape
    times = pd.date_range(start, periods=row_count, freq=alias) if alias else pd.Index(np.arange(row_count))
    channels = tuple("abcdefgh"[:channel_count])
    return Panel(values, channels, ("shop",), np.array([0, row_count]), times, Calendar(alias))


def make_noise_panel(row_count=40, channel_count=2, **options) -> Panel:
    return make_panel(np.random.default_rng(0).normal(20, 10, (row_count, channel_count)), **options)


def slice_panel(panel: Panel, start: int, end: int) -> Panel:
    bounds = np.array([0, end - start])
    return replace(panel, values=panel.values[start:end], times=panel.times[start:end], bounds=bounds)
