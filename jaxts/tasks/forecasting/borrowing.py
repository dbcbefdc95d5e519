"""A history for new series, borrowed from those with the nearest attributes."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64, Int64

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec

_MAX_PEER_COUNT = 64
# Peers are at most this much further away than the nearest one. A different category is a distance of 1.
_DISTANCE_TOLERANCE = 0.25
_MIN_HISTORY_COUNT = 16
# However alike its peers are, a new series' level may differ from theirs by about this many of their deviations.
_MIN_LEVEL_SPREAD = 0.5

Targets = Float64[np.ndarray, "series targets"]


class BorrowedHistory(NamedTuple):
    """Recent rows in which the new series have the history of their peers.

    Attributes:
        is_new: Which series borrowed.
        deviations: The standard deviation that they are expected to have.
        level_errors: The standard error of their level, and 0 for the others.
    """

    panel: Panel
    is_new: Bool[np.ndarray, " series"]
    deviations: Targets
    level_errors: Targets


class _Histories(NamedTuple):
    values: Float64[np.ndarray, "series steps channels"]
    origin_steps: Int64[np.ndarray, " series"]
    static: np.ndarray


def borrow_history(recent: Panel, saved: Panel, spec: DataSpec) -> BorrowedHistory:
    """Fill the rows before the start of each series of `recent` that has too few to show its level and its season.

    Both panels come from `select_recent_rows`. The peers are the other series, and those that only `saved` has.
    """
    zeros = np.zeros((len(recent.ids), spec.channels))
    if not spec.static:
        return BorrowedHistory(recent, np.zeros(len(zeros), bool), zeros, zeros)
    histories = _get_histories(recent, spec)
    saved_histories = _get_histories(saved, spec)
    is_new = _find_new_series(histories, spec)
    is_saved_peer = ~_find_new_series(saved_histories, spec) & ~np.isin(saved.ids, np.array(recent.ids)[~is_new])
    peers = _Histories(
        *(
            np.concatenate([own[~is_new], other[is_saved_peer]])
            for own, other in zip(histories, saved_histories, strict=True)
        )
    )
    is_new &= len(peers.values) > 0
    values = recent.values.reshape(len(zeros), -1, len(recent.channels)).copy()
    deviations = zeros.copy()
    level_errors = zeros.copy()
    for series in np.flatnonzero(is_new):
        indices = _find_nearest(peers.static, histories.static[series])
        peer_values = _align_histories(peers, indices, histories.origin_steps[series], spec.season)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A peer may lack a column.
            deviations[series], level_errors[series] = _fill_history(values[series, : -spec.horizon], peer_values, spec)
    panel = replace(recent, values=values.reshape(recent.values.shape))
    return BorrowedHistory(panel, is_new, deviations, np.nan_to_num(level_errors))


def _get_histories(recent: Panel, spec: DataSpec) -> _Histories:
    assert recent.static is not None
    values = recent.values.reshape(len(recent.ids), -1, len(recent.channels))[:, : -spec.horizon]
    origin_steps = recent.calendar.get_step_indices(recent.times[recent.bounds[1:] - spec.horizon])
    return _Histories(values, origin_steps, recent.static)


def _find_new_series(histories: _Histories, spec: DataSpec) -> Bool[np.ndarray, " series"]:
    is_observed = np.isfinite(histories.values[..., : spec.channels]).any(2)
    lengths = np.logical_or.accumulate(is_observed, 1).sum(1)
    return lengths < min(spec.lookback, max(2 * spec.season, _MIN_HISTORY_COUNT))


def _find_nearest(peer_static: np.ndarray, static: np.ndarray) -> Int64[np.ndarray, " peers"]:
    is_numeric = peer_static[..., 1].any(0)
    has_same_value = (peer_static[..., 0] == static[:, 0]) & (static[:, 0] >= 0)
    differences = np.where(is_numeric, np.abs(peer_static[..., 1] - static[:, 1]).clip(0, 1), 1)
    distances = np.where(has_same_value, 0, differences).sum(1)
    indices = np.flatnonzero(distances <= distances.min() + _DISTANCE_TOLERANCE)
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _MAX_PEER_COUNT)).astype(int)]


def _align_histories(peers: _Histories, indices: np.ndarray, origin_step: int, season: int) -> np.ndarray:
    """Return the peers' rows before `origin_step`. A row that one lacks is taken whole seasons earlier or later."""
    length = peers.values.shape[1]
    season = season if season <= length else 1
    rows = np.arange(length) + (origin_step - peers.origin_steps[indices, None])
    rows = np.where(rows >= length, length - season + (rows - length) % season, np.where(rows < 0, rows % season, rows))
    return peers.values[indices[:, None], rows]


def _fill_history(values: np.ndarray, peer_values: np.ndarray, spec: DataSpec) -> tuple[np.ndarray, np.ndarray]:
    """Fill the start of `values` with the peers' mean, moved toward its own level as far as its rows bear that out.

    Returns:
        The expected standard deviation of each target, and the standard error of its level.
    """
    profiles = np.nanmean(peer_values, 0)
    profile = profiles[:, : spec.channels]
    targets = values[:, : spec.channels]
    peer_targets = peer_values[..., : spec.channels]
    deviation = np.nanmean(np.nanstd(peer_targets, 1), 0)
    peer_levels = np.nanmean(peer_targets - profile, 1, keepdims=True)
    level_variance = np.nanvar(peer_levels[:, 0], 0) + np.square(_MIN_LEVEL_SPREAD * deviation)
    noise_variance = np.nanvar(peer_targets - profile - peer_levels, (0, 1))

    differences = targets - profile
    value_count = np.isfinite(differences).sum(0)
    difference = np.nan_to_num(np.nanmean(differences, 0))
    # A series that is far from its peers shows that they do not limit its level.
    level_variance = np.maximum(level_variance, np.square(difference) - noise_variance / value_count.clip(1))
    evidence = value_count * level_variance / (value_count * level_variance + noise_variance + 1e-300)
    reference_level = np.nan_to_num(np.nanmean(np.where(np.isfinite(differences), profile, np.nan), 0))
    is_proportional = (reference_level > 0) & ~(peer_targets < 0).any((0, 1)) & ~(targets < 0).any(0)
    factor = np.where(is_proportional, 1 + evidence * difference / np.where(is_proportional, reference_level, 1), 1)
    profile[:] = profile * factor + np.where(is_proportional, 0, evidence * difference)

    is_before_start = ~np.logical_or.accumulate(np.isfinite(values), 0)
    values[is_before_start] = profiles[is_before_start]
    return deviation * factor, np.sqrt((1 - evidence) * level_variance)
