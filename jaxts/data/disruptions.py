"""Isolated spikes and level shifts, which would otherwise decide a series' scale, its fit and its intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int64

from jaxts.data.messages import format_list, quote_cell
from jaxts.data.panel import Panel

_MIN_VALUE_COUNT = 20
_MAX_SPIKE_COUNT = 3
# A spike lies this many times the range of the other values beyond them.
_SPIKE_RATIO = 4.0
# Demand is lumpy if its mean change is this fraction of its mean. Its largest orders are then part of its volume.
_LUMPY_NOISE = 0.4
_LUMPY_SPIKE_RATIO = 25.0
# A level shift is this many times the next largest change.
_SHIFT_RATIO = 3.0
# The number of values on each side of a shift that must stay on their own level.
_SHIFT_CONTEXT_LENGTH = 100
_MIN_COMPARED_COUNT = 8
_DAYS_PER_YEAR = 365.25
_MAX_NAMED_DISRUPTIONS = 5

Values = Float64[np.ndarray, " rows"]


class _Shift(NamedTuple):
    """The values before `index` are multiplied by `factor`, and then moved by `offset`."""

    index: int  # type: ignore[assignment]
    factor: float
    offset: float


def repair_disruptions(panel: Panel, target_count: int, ends: Int64[np.ndarray, " series"] | None = None) -> Panel:
    """Return `panel` with each spike missing, and the rows before a level shift moved to the new level.

    A disruption that coincides with a rare change of a covariate is kept. If there is none, `panel` itself is returned.

    Args:
        panel: The data.
        target_count: The number of leading channels to repair. The rest are covariates.
        ends: For each series, the row from which on nothing is read or changed.
    """
    ends = panel.bounds[1:] if ends is None else ends
    values = panel.values
    season = next(iter(panel.calendar.seasons), 1)
    spikes: list[str] = []
    shifts: list[str] = []
    for series, channel in _find_candidates(panel, target_count, ends):
        start = panel.bounds[series]
        rows = start + np.flatnonzero(~np.isnan(panel.values[start : ends[series], channel]))
        covariates = panel.values[rows, target_count:]
        indices = _find_spikes(panel.values[rows, channel])
        if _are_annual(panel, rows[indices]) or any(_is_explained(covariates, index) for index in indices):
            continue
        spike_rows = rows[indices]
        rows = np.delete(rows, indices)
        shift = _find_shift(panel.values[rows, channel], season)
        shift = None if shift and _is_explained(np.delete(covariates, indices, 0), shift.index) else shift
        if values is panel.values and (shift or len(spike_rows)):
            values = values.copy()
        if len(spike_rows):
            values[spike_rows, channel] = np.nan
            spikes += [_describe_row(panel, target_count, series, channel, row) for row in spike_rows]
        if shift:
            earlier_rows = rows[: shift.index]
            values[earlier_rows, channel] = values[earlier_rows, channel] * shift.factor + shift.offset
            shifts.append(_describe_row(panel, target_count, series, channel, rows[shift.index]))
    titles = {"Spikes that count as missing": spikes, "Level shifts, to which the earlier rows were moved": shifts}
    notes = [
        f"{title}: {format_list(names, len(names), _MAX_NAMED_DISRUPTIONS)}. Set data.disruptions=keep to keep them."
        for title, names in titles.items()
        if names
    ]
    return replace(panel, values=values, notes=(*panel.notes, *notes)) if notes else panel


def _find_candidates(panel: Panel, target_count: int, ends: np.ndarray) -> list[tuple[int, int]]:
    """Return the series and channels in which only a few changes are near the largest one."""
    candidates = []
    is_read = np.arange(len(panel.values)) < ends.repeat(panel.lengths)
    for channel in range(target_count):
        is_used = is_read & ~np.isnan(panel.values[:, channel])
        counts = np.add.reduceat(is_used, panel.bounds[:-1], dtype=np.int64)
        series = np.flatnonzero(counts)
        if not len(series):
            continue
        counts = counts[series]
        starts = counts.cumsum() - counts
        changes = np.abs(np.diff(panel.values[is_used, channel], prepend=0))
        changes[starts] = 0
        thresholds = np.maximum.reduceat(changes, starts) / _SHIFT_RATIO
        large_counts = np.add.reduceat(changes > thresholds.repeat(counts), starts, dtype=np.int64)
        is_candidate = (counts >= _MIN_VALUE_COUNT) & (large_counts > 0) & (large_counts <= 2 * _MAX_SPIKE_COUNT + 1)
        candidates += [(index, channel) for index in series[is_candidate].tolist()]
    return sorted(candidates)


def _find_spikes(values: Values) -> Int64[np.ndarray, " spikes"]:
    """Return the indices of the few values that lie far beyond all others, unless they are a new level at the end."""
    order = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    usual_values = np.delete(values, order[:_MAX_SPIKE_COUNT])
    is_lumpy = values.min() >= 0 and np.abs(np.diff(usual_values)).mean() >= _LUMPY_NOISE * usual_values.mean()
    ratio = _LUMPY_SPIKE_RATIO if is_lumpy else _SPIKE_RATIO
    for count in range(_MAX_SPIKE_COUNT, 0, -1):
        indices = np.sort(order[:count])
        others = values[order[count:]]
        distance = np.maximum(values[indices] - others.max(), others.min() - values[indices]).min()
        is_new_level = count > 1 and indices[-2] == len(values) - 2
        if distance > ratio * (np.ptp(others) or abs(others[0]) or np.inf):
            return indices[indices - np.arange(count) < len(values) - count] if is_new_level else indices
    return order[:0]


def _find_shift(values: Values, season: int) -> _Shift | None:
    """Return the one change that dwarfs all others and lasts. A launch from zero or a fall to zero is not one."""
    changes = np.abs(np.diff(values))
    index = int(changes.argmax()) + 1
    before = values[:index][-_SHIFT_CONTEXT_LENGTH:]
    after = values[index:][:_SHIFT_CONTEXT_LENGTH]
    separation = _measure_separation(before, after)
    if 1 < season <= index:  # A large season makes the two levels overlap.
        profile = np.resize(values[index - season : index], len(after))
        separation = max(separation, _measure_separation(np.zeros(1), after - profile))
    is_dominant = changes[index - 1] > _SHIFT_RATIO * np.delete(changes, index - 1).max()
    has_two_levels = all(len(side) > 1 and np.median(side) != 0 for side in (before, after))
    if not (is_dominant and has_two_levels and separation > changes[index - 1] / 2):
        return None
    # Each of the first values after the shift is compared with the one a whole number of seasons earlier.
    lag = season * -(-4 // season)
    lag = lag if lag <= index else min(4, index)
    count = min(lag, len(after))
    old_level = values[index - lag : index - lag + count].mean()
    new_level = after[:count].mean()
    offset = new_level - old_level
    if values.min() < 0 or not (old_level and new_level):
        return _Shift(index, 1.0, offset)
    factor = new_level / old_level
    is_proportional = values[:index].min() + offset < 0
    if min(len(before), len(after)) >= _MIN_COMPARED_COUNT:
        old_volatility, new_volatility = (np.abs(np.diff(side)).mean() for side in (before, after))
        is_proportional |= (new_volatility > old_volatility * factor**0.5) == (factor > 1)
    return _Shift(index, factor, 0.0) if is_proportional else _Shift(index, 1.0, offset)


def _measure_separation(first: Values, second: Values) -> float:
    """Return the gap between the ranges of the two, which is negative if they overlap."""
    return max(second.min() - first.max(), first.min() - second.max())


def _is_explained(covariates: Float64[np.ndarray, "rows covariates"], index: int) -> bool:
    """Whether a covariate makes a rare, large change at row `index`. A frequent one would have disrupted before."""
    changes = np.nan_to_num(np.abs(np.diff(covariates, axis=0)))
    is_large = changes > changes.max(0) / 2
    return bool((is_large[max(index - 1, 0)] & (is_large.sum(0) <= 2 * _MAX_SPIKE_COUNT)).any())


def _are_annual(panel: Panel, rows: np.ndarray) -> bool:
    """Whether two of `rows` are whole years apart, to within a week."""
    if not panel.calendar.is_dated or len(rows) < 2:
        return False
    days = (panel.times[rows] - panel.times[rows[0]]).days.to_numpy()
    years = (days[:, None] - days) / _DAYS_PER_YEAR
    return bool(((years > 0.5) & (np.abs(years - years.round()) <= 7 / _DAYS_PER_YEAR)).any())


def _describe_row(panel: Panel, target_count: int, series: int, channel: int, row: int) -> str:
    names = [panel.ids[series]] * (len(panel.ids) > 1) + [panel.channels[channel]] * (target_count > 1)
    (time,) = panel.calendar.format_times(panel.times[[row]])
    return f"{quote_cell(': '.join(names))} at {time}" if names else str(time)
