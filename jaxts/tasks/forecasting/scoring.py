"""A fitted forecaster, calibrated on the validation part and scored beside the baselines."""

from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxts.data.messages import format_list, quote_cell
from jaxts.data.panel import Panel
from jaxts.data.splits import PARTS, Part
from jaxts.errors import JaxtsError
from jaxts.evaluation.evaluator import ErrorSums
from jaxts.evaluation.origins import OriginErrors
from jaxts.models import BASELINES
from jaxts.models.protocols import SupportsText
from jaxts.tasks.figure_data import serialize_diagnostics, serialize_values
from jaxts.tasks.forecasting.calibrated_model import CalibratedModel
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.figures import build_curves, count_plotted_rows
from jaxts.tasks.forecasting.fitting import FittedModel, TrainingContext
from jaxts.tasks.forecasting.forecast import Forecast
from jaxts.tasks.forecasting.planner_scoring import PlannerScorer
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.tasks.forecasting.scored_windows import WindowForecaster, compute_error_scales, iterate_test_forecasts
from jaxts.tasks.forecasting.series_curves import LastWindows, encode_series_curves
from jaxts.tasks.protocols import RunResult
from jaxts.training.config import TrainConfig

_SCORED_PARTS: tuple[Part, ...] = ("validation", "test")
_MAX_BACKTEST_ROWS = 200_000
_MAX_NAMED_TARGETS = 8


class _Baselines(NamedTuple):
    errors: dict[str, dict[Part, ErrorSums]]
    forecasters: dict[str, WindowForecaster]


def score_forecaster(config: ForecastConfig, fitted: FittedModel, quiet: bool) -> RunResult[ForecastPredictor]:
    """Calibrate and score `fitted`, then refit it if `config` says so. With `quiet`, that shows no progress."""
    context = fitted.context
    data = context.data
    spec = data.spec
    baselines = data.get_or_create("baselines", lambda: _fit_baselines(data, config.train))

    calibrated = CalibratedModel.from_fitted(fitted, config)
    errors: dict[Part, ErrorSums] = {"validation": calibrated.validation_errors}
    origin_errors = OriginErrors()
    errors["test"], sample = fitted.evaluate_part("test", origin_errors)
    backtest = calibrated.build_forecast(sample)
    predictor = calibrated.build_predictor(config, quiet)
    forecast = predictor.predict()
    history = data.get_last_rows(count_plotted_rows(spec.horizon)).select_first_channels(spec.channels)
    scorer, last_backtests = _score_test_windows(calibrated, backtest, baselines, history)
    series_scores = scorer.build_series_table()

    text_notes = config.model.describe_text(data.table) if isinstance(config.model, SupportsText) else []
    notes = [*data.table.notes, *text_notes, *_describe_scaling(data)]
    with suppress(JaxtsError):  # A table without future rows is scored all the same.
        notes += predictor.check_forecastable(predictor.recent)

    def summarize_errors(part_errors: dict[Part, ErrorSums]) -> dict[str, Any]:
        return {
            part: sums.compute_means() | {"windows": len(context.examples[part])} for part, sums in part_errors.items()
        }

    metrics = summarize_errors(errors) | {
        "baselines": {name: summarize_errors(part_errors) for name, part_errors in baselines.errors.items()},
        "coverage": backtest.compute_coverage(),
        "planner": scorer.build_metrics(),
        "refitted": config.refit,
        "data": _describe_data(data) | {"notes": notes},
    }
    test_errors = [part_errors["test"] for part_errors in (errors, *baselines.errors.values())]
    figures: dict[str, Any] = {
        "forecast": build_curves(forecast, history),
        "backtest": build_curves(backtest, backtest.panel),
        "mae_by_step": [serialize_values(sums.compute_mae_by_step()) for sums in test_errors],
        "maps": serialize_diagnostics(fitted.compute_diagnostics()),
    }
    if len(series_scores) > 1:
        last_forecasts = LastWindows(history, spec.horizon)
        last_forecasts.add_forecast(forecast)
        figures["series_curves"] = encode_series_curves(series_scores, history, last_backtests, last_forecasts)
    backtest_frame = _build_backtest_frame(backtest)
    return RunResult(predictor, metrics, figures, backtest_frame, origin_errors.to_frame(), series_scores)


def _fit_baselines(data: ForecastData, config: TrainConfig) -> _Baselines:
    baselines = {
        name: TrainingContext(data, config_class.model_validate({}), config, 0).fit_model()
        for name, config_class in BASELINES.items()
    }
    errors = {name: {part: fitted.sum_errors(part) for part in _SCORED_PARTS} for name, fitted in baselines.items()}
    return _Baselines(errors, {name: WindowForecaster.from_fitted(fitted) for name, fitted in baselines.items()})


def _score_test_windows(
    calibrated: CalibratedModel, sample: Forecast, baselines: _Baselines, history: Panel
) -> tuple[PlannerScorer, LastWindows]:
    """Return the planner scores and the last test window of every series, which `history` names."""
    data = calibrated.fitted.context.data
    spec = data.spec
    scales = data.get_or_create("error_scales", lambda: compute_error_scales(data))
    scorer = PlannerScorer(history.ids, history.channels, scales, spec.horizon, spec.season)
    last_windows = LastWindows(history, spec.horizon)
    for forecast, baseline_points in iterate_test_forecasts(calibrated, sample, baselines.forecasters):
        scorer.add_forecast(forecast, baseline_points)
        last_windows.add_forecast(forecast)
    return scorer, last_windows


def _build_backtest_frame(backtest: Forecast) -> pd.DataFrame:
    """Select windows whose horizons do not overlap, from the end of each series backwards; the latest if many."""
    origins = backtest.windows.origins
    series = backtest.windows.series
    horizon = backtest.points.shape[1]
    selected = [len(origins) - 1]
    ranks_from_end = [0]
    for window in range(len(origins) - 2, -1, -1):
        is_same_series = series[window] == series[selected[-1]]
        if not is_same_series or origins[window] <= origins[selected[-1]] - horizon:
            ranks_from_end.append(ranks_from_end[-1] + 1 if is_same_series else 0)
            selected.append(window)
    max_count = max(1, _MAX_BACKTEST_ROWS // backtest.points[0].size)
    indices = np.sort(np.array(selected)[np.argsort(ranks_from_end, kind="stable")[:max_count]])
    return backtest.select(indices).to_frame(is_backtest=True)


def _describe_data(data: ForecastData) -> dict[str, Any]:
    spec = data.spec
    covariates = data.table.channels[spec.channels :]
    edges = (data.stream or data).split.edges
    return spec._asdict() | {
        "past": covariates[: spec.past],
        "future": covariates[spec.past :],
        "series": len(edges),
        "frequency": data.table.calendar.description,
        "rows": dict(zip(PARTS, np.diff(edges).sum(0).tolist(), strict=True)),
    }


def _describe_scaling(data: ForecastData) -> list[str]:
    """Return notes on the targets that are not trained or scored like the others."""
    scored, refitted, _ = data.scaling
    ids = data.stream.catalog.ids if data.stream else data.table.ids
    is_unscored = np.isnan(scored.scaler.mean[:, : data.spec.channels])
    is_excluded = scored.is_excluded if refitted.is_excluded is None else refitted.is_excluded
    masks = {
        "Forecast but not scored, for want of earlier values": is_unscored,
        "Forecast and scored but left out of training, since they outgrow the scale of their first rows": is_excluded,
    }

    def name_target(series: int, channel: int) -> str:
        names = [ids[series]] * (len(ids) > 1) + [data.table.channels[channel]] * (data.spec.channels > 1)
        return quote_cell(": ".join(names))

    return [
        f"{title}: {format_list(starmap(name_target, np.argwhere(mask)), int(mask.sum()), _MAX_NAMED_TARGETS)}."
        for title, mask in masks.items()
        if mask is not None and mask.any()
    ]
