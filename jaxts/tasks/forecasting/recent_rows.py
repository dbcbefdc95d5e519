"""The rows from which a forecast past the end of a table is made."""

from itertools import compress

import numpy as np

from jaxts.data.messages import format_names
from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.errors import JaxtsError
from jaxts.evaluation.error_scale import get_history_length
from jaxts.models.protocols import ModelConfig


def get_required_history_length(model: ModelConfig, spec: DataSpec) -> int:
    """Return the number of rows that a forecast and its intervals depend on."""
    return max(model.get_requirements(spec).history_length, get_history_length(spec))


def select_recent_rows(table: Panel, model: ModelConfig, spec: DataSpec, origins: np.ndarray | None = None) -> Panel:
    """Return all that a forecast from `origins` depends on, and the rows of its horizon. See `find_origins`."""
    origins = find_origins(table, spec) if origins is None else origins
    history_length = get_required_history_length(model, spec)
    min_length = history_length if spec.static else spec.lookback  # New series borrow the rows before their start.
    return table.slice_around(origins, history_length, spec.horizon, min_before=min_length)


def find_origins(table: Panel, spec: DataSpec) -> np.ndarray:
    """Return the row after each series' last target.

    A series with attributes but no target starts at its first row, or where the others end if it has rows until then.
    """
    origins = table.select_first_channels(spec.channels).find_series_ends()
    if not spec.static:
        return origins
    is_empty = _find_missing_targets(table, spec)
    first_steps = table.calendar.get_step_indices(table.times[table.bounds[:-1]])
    end_step = (first_steps + origins - table.bounds[:-1])[~is_empty].max(initial=first_steps.min())
    return np.where(is_empty, table.bounds[:-1] + (end_step - first_steps).clip(0, table.lengths), origins)


def find_skipped_series(recent: Panel, spec: DataSpec) -> np.ndarray:
    """Return a mask of the series that cannot be forecast, such as discontinued ones."""
    return _find_missing_future(recent, spec).any(1) | _find_missing_targets(recent, spec)


def check_forecastable(recent: Panel, spec: DataSpec) -> list[str]:
    """Return notes that name the series that cannot be forecast.

    Raises:
        JaxtsError: If no series can be forecast.
    """
    lacks_future = _find_missing_future(recent, spec)
    lacks_targets = _find_missing_targets(recent, spec)
    is_skipped = find_skipped_series(recent, spec)
    if lacks_targets.all():
        raise JaxtsError(
            f"The data has no value of {format_names(list(recent.channels[: spec.channels]), 8)}. Give more rows."
        )
    if is_skipped.all():
        series, column = np.argwhere(lacks_future)[0]
        first, last = recent.calendar.format_times(
            recent.times[recent.bounds[series + 1] - np.array([spec.horizon, 1])]
        )
        series_name = f" of {recent.ids[series]!r}" * (len(recent.ids) > 1)
        raise JaxtsError(
            f"The forecast needs {recent.channels[column - spec.future]!r}{series_name} from {first} to {last}. "
            "Add those rows with the targets left empty, or make the column past-only."
        )
    future_columns = list(compress(recent.channels[spec.channels + spec.past :], lacks_future.any(0)))
    reasons = {
        "no value of any target": lacks_targets,
        f"no {format_names(future_columns, 8)} over the horizon": is_skipped & ~lacks_targets,
    }
    return [
        f"Not forecast, since they have {reason}: the series {format_names(list(compress(recent.ids, mask)))}."
        for reason, mask in reasons.items()
        if mask.any()
    ]


def _find_missing_future(recent: Panel, spec: DataSpec) -> np.ndarray:
    """For each series and known-ahead column, whether a value of the horizon is missing."""
    horizon_values = recent.values[recent.bounds[1:, None] - np.arange(spec.horizon) - 1]
    return np.isnan(horizon_values[..., spec.channels + spec.past :]).any(1)


def _find_missing_targets(recent: Panel, spec: DataSpec) -> np.ndarray:
    """For each series, whether it has no value of any target."""
    return np.logical_and.reduceat(np.isnan(recent.values[:, : spec.channels]).all(1), recent.bounds[:-1])
