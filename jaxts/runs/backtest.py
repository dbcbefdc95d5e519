"""Forecasts from rolling origins, each from only the rows before it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int64
from pydantic import Field, PositiveInt

from jaxts.data.date_split import find_aligned_series
from jaxts.data.frame_schema import Frame
from jaxts.data.messages import format_names
from jaxts.data.panel import Panel, concatenate_ranges
from jaxts.data.sources import list_column_roles, read_source, select_channels
from jaxts.data.splits import SHORTEST_LOOKBACK
from jaxts.errors import JaxtsError
from jaxts.runs.execution import run_config
from jaxts.runtime.config import BaseConfig
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.predictor import ForecastPredictor

_MAX_ROW_COUNT = 2**26
_MAX_NAMED_SERIES = 8

SeriesRows = Int64[np.ndarray, " series"]


class BacktestPlan(BaseConfig):
    """The origins of a backtest. The last horizon ends with the table.

    Attributes:
        windows: The number of origins.
        step: The number of steps between them; the horizon if None.
        refit: Whether the model is fitted again at each origin, or only at the first.
    """

    windows: PositiveInt = Field(default=1, le=100_000)
    step: PositiveInt | None = None
    refit: bool = False


class BacktestResult(NamedTuple):
    """The forecasts beside the actual values, the `table` that was read, and notes on it and on omitted series."""

    frame: pd.DataFrame
    table: Panel
    notes: list[str]
    omission_note: str


def run_backtest(
    config: ForecastConfig,
    plan: BacktestPlan,
    levels: Sequence[float],
    quantiles: Sequence[float],
    frame: Frame | None = None,
    texts: Frame | None = None,
) -> BacktestResult:
    """Fit `config` and forecast at each origin of `plan`. Steps without an actual value are left out.

    Args:
        config: The run to repeat.
        plan: The origins.
        levels: The levels of the intervals, in percent.
        quantiles: The levels of the quantiles.
        frame: The table, in place of the file `data.source`.
        texts: The dated texts, in place of the file `data.text_file`.

    Raises:
        JaxtsError: If too few rows lie before the first origin, or the result would be too large.
    """
    table = read_source(config.data.source if frame is None else frame, config.data)
    target_names, _, known_names = list_column_roles(table, config.data)
    targets = select_channels(table, target_names)
    horizon = config.data.horizon
    step = plan.step or horizon
    last_origins = _find_ends(targets, config) - horizon
    _check_plan(plan, last_origins - (plan.windows - 1) * step, horizon, len(target_names))

    predictor: ForecastPredictor | None = None
    frames = []
    notes = list(table.notes)
    for remaining_count in reversed(range(plan.windows)):
        origins = last_origins - remaining_count * step
        history, series_indices = _hide_future(table, origins, horizon, known_names)
        if predictor is None or plan.refit:
            result = run_config(config, None, quiet=True, frame=history, texts=texts)[0]
            predictor = result.predictor
        history = predictor.select_inputs(history, config.data, texts)
        origin_rows = history.bounds[:-1] + np.minimum(origins[series_indices], history.lengths)
        recent = predictor.select_recent_rows(history, origin_rows)
        forecast = predictor.predict(recent)
        notes += recent.notes
        forecast_series = series_indices[forecast.windows.series]
        actual = _gather_actual(targets, forecast_series, origins[forecast_series], horizon)
        window_frame = forecast.to_frame(levels, is_backtest=True, quantiles=quantiles)
        frames.append(window_frame.assign(actual=actual.swapaxes(1, 2).ravel()).dropna(subset=["actual", "forecast"]))

    backtest = pd.concat(frames, ignore_index=True)
    series_order = pd.Index(table.ids).get_indexer(backtest["unique_id"])
    target_order = pd.Index(target_names).get_indexer(backtest["target"])
    omitted_ids = list(compress(table.ids, np.bincount(series_order, minlength=len(table.ids)) == 0))
    omission_note = (
        "Not backtested, since they lack values before or after every origin: the series "
        f"{format_names(omitted_ids, _MAX_NAMED_SERIES)}. data.split_by=series gives each series its own origins."
    )
    backtest = backtest.take(np.lexsort((target_order, series_order))).reset_index(drop=True)
    return BacktestResult(backtest, table, list(dict.fromkeys(notes)), omission_note * bool(omitted_ids))


def _find_ends(targets: Panel, config: ForecastConfig) -> SeriesRows:
    """Return where each series' last horizon ends, counted from its first row. Series that share a period end alike."""
    starts = targets.bounds[:-1]
    has_values = np.logical_or.reduceat(~np.isnan(targets.values).all(1), starts)
    ends = np.where(has_values, targets.find_series_ends() - starts, 0)
    first_steps = targets.calendar.get_step_indices(targets.times[starts])
    end_steps = first_steps + ends
    is_aligned = find_aligned_series(first_steps, end_steps, config.data.split_by, targets.calendar.is_dated)
    if is_aligned is None or not (is_aligned := is_aligned & has_values).any():
        return ends
    return np.where(is_aligned, end_steps[is_aligned].max() - first_steps, ends)


def _check_plan(plan: BacktestPlan, first_origins: SeriesRows, horizon: int, target_count: int) -> None:
    min_length = 3 * horizon + SHORTEST_LOOKBACK
    if first_origins.max() < min_length:
        raise JaxtsError(
            f"windows={plan.windows} with step={plan.step or horizon} leaves {max(first_origins.max(), 0):,} rows "
            f"before the first origin, and fitting with horizon={horizon} takes {min_length:,}. Lower windows or step."
        )
    if (row_count := plan.windows * len(first_origins) * target_count * horizon) > _MAX_ROW_COUNT:
        raise JaxtsError(f"The backtest would have {row_count:,} rows; the limit is {_MAX_ROW_COUNT:,}. Lower windows.")


def _hide_future(
    table: Panel, origins: SeriesRows, horizon: int, known_names: tuple[str, ...]
) -> tuple[Panel, SeriesRows]:
    """Return `table` as it was known at `origins`, and the indices of the series that had started."""
    series_indices = np.flatnonzero(origins > 0)
    starts = table.bounds[series_indices]
    lengths = np.minimum(origins + horizon, table.lengths)[series_indices]
    rows = concatenate_ranges(starts, starts + lengths)
    is_future = rows >= (starts + origins[series_indices]).repeat(lengths)
    values = table.values[rows]
    values[np.ix_(is_future, ~np.isin(table.channels, known_names))] = np.nan
    history = replace(
        table,
        values=values,
        ids=tuple(table.ids[index] for index in series_indices),
        bounds=np.r_[0, lengths.cumsum()],
        times=table.times[rows],
        text={
            name: np.where(is_future & (name not in known_names), "", cells[rows]) for name, cells in table.text.items()
        },
        row_counts=None,
        static=None if table.static is None else table.static[series_indices],
    )
    return history, series_indices


def _gather_actual(targets: Panel, series_indices: np.ndarray, origins: np.ndarray, horizon: int) -> np.ndarray:
    """Return the values of each horizon, with NaN beyond its series."""
    rows = (targets.bounds[series_indices] + origins)[:, None] + np.arange(horizon)
    is_inside = rows < targets.bounds[series_indices + 1, None]
    return np.where(is_inside[..., None], targets.values.take(rows, axis=0, mode="clip"), np.nan)
