"""Backtests from rolling origins."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn

from jaxts.api.fitted_model import build_task_config
from jaxts.api.forecasting import Levels, list_levels
from jaxts.data.config import get_source_name
from jaxts.data.frame_schema import DataSource, Frame
from jaxts.data.known_text import get_texts_frame
from jaxts.evaluation.distribution import parse_level, parse_quantile
from jaxts.runs.backtest import BacktestPlan, run_backtest
from jaxts.runtime.devices import configure_jax
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS


def backtest(
    data: DataSource,
    horizon: int,
    windows: int = 1,
    *,
    step: int | None = None,
    refit: bool = False,
    level: Levels = DEFAULT_LEVELS,
    quantiles: Levels = None,
    model: str | type[nn.Module] = "auto",
    target: str | Sequence[str] = (),
    overrides: Mapping[str, Any] | Sequence[str] = (),
    **options: Any,
) -> Frame:
    """Forecast from rolling origins at the end of a table, each from only the rows before it.

    Args:
        data: As in `fit`.
        horizon: How many steps to forecast from each origin.
        windows: The number of origins. The last horizon ends with the table.
        step: The number of steps between origins; by default `horizon`.
        refit: Fit again at each origin. Otherwise the model of the first origin forecasts from all.
        level: The levels of the intervals, in percent.
        quantiles: The levels of any quantiles, as fractions.
        model: As in `fit`.
        target: As in `fit`.
        overrides: As in `fit`.
        options: Any other argument of `fit` but `verbose`.

    Returns:
        The forecast's columns with `cutoff`, the last time before the origin, and `actual`. A warning names any series
        that is left out.

    Raises:
        JaxtsError: For any error in the data or the settings.
    """
    plan = BacktestPlan.from_keywords(windows=windows, step=step, refit=refit)
    levels = [parse_level(value) for value in list_levels(level)]
    quantile_levels = [parse_quantile(value) for value in list_levels(quantiles)]
    configure_jax()
    settings = {"source": get_source_name(data), "horizon": horizon, "targets": target} | options
    config = build_task_config("forecast", model, overrides, settings)
    frame = None if isinstance(data, str | Path) else data
    result = run_backtest(config, plan, levels, quantile_levels, frame, get_texts_frame(options))
    if result.omission_note:
        warnings.warn(result.omission_note, stacklevel=2)
    return result.table.schema.restore_frame(result.frame)
