"""Recognizing noisy counts and intermittent demand, whose median is far below their mean."""

from typing import NamedTuple

import numpy as np

from jaxts.data.windows import sample_indices
from jaxts.tasks.forecasting.data import ForecastData

_MAX_TARGET_COUNT = 256
_MAX_ROW_COUNT = 1000
_MIN_ZERO_FRACTION = 0.2
# Below this mean absolute change relative to the level, the median is within a few percent of the mean.
_MIN_RELATIVE_NOISE = 0.4
_MIN_DEMAND_FRACTION = 0.1


class DemandProfile(NamedTuple):
    """Whether a tenth of the targets are noisy counts or intermittent, and whether a tenth are intermittent."""

    is_noisy: bool
    is_intermittent: bool


def profile_demand(data: ForecastData) -> DemandProfile:
    """Return the profile of the rows before the test part."""
    starts = data.split.get_row_range("train")[0]
    ends = data.split.get_row_range("test")[0]
    target_count = len(starts) * data.spec.channels
    indices = (
        sample_indices(target_count, _MAX_TARGET_COUNT) if target_count > _MAX_TARGET_COUNT else range(target_count)
    )
    profiles = []
    for series, channel in (divmod(index, data.spec.channels) for index in indices):
        values = data.table.values[starts[series] : ends[series], channel][-_MAX_ROW_COUNT:]
        if np.isfinite(values).sum() > 1 and np.nanmax(values) > np.nanmin(values):
            profiles.append(_profile_target(values, data.spec.season))
    fractions = np.mean(profiles or [DemandProfile(False, False)], 0)
    return DemandProfile(*(fractions >= _MIN_DEMAND_FRACTION).tolist())


def _profile_target(values: np.ndarray, season: int) -> DemandProfile:
    observed = values[np.isfinite(values)]
    has_zeros = np.mean(observed == 0) >= _MIN_ZERO_FRACTION
    is_count = has_zeros or (observed == observed.round()).all()
    if observed.min() < 0 or not is_count:
        return DemandProfile(False, False)
    changes = [np.diff(observed), values[season:] - values[:-season]]
    noise = min(np.nanmean(np.abs(change)) for change in changes if np.isfinite(change).any())
    is_noisy = bool(noise > _MIN_RELATIVE_NOISE * observed.mean())
    return DemandProfile(is_noisy, is_noisy and bool(has_zeros))
