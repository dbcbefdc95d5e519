"""A saved forecaster, scored on every window of another table beside the naive forecasts."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxts.data.messages import format_names
from jaxts.data.panel import Panel, concatenate_ranges
from jaxts.data.panel_scaling import PanelScaler
from jaxts.data.splits import Split
from jaxts.data.windows import Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.evaluator import Evaluator, choose_layout
from jaxts.models.baselines import RepeatConfig, SeasonalNaiveConfig
from jaxts.models.distributions import get_head
from jaxts.models.protocols import ModelConfig, compute_embeddings
from jaxts.runtime.devices import create_global_mesh
from jaxts.runtime.sharding import replicate_arrays
from jaxts.tasks.forecasting.fitting import sample_windows
from jaxts.tasks.forecasting.outputs import ModelOutputs
from jaxts.tasks.forecasting.planner_scoring import score_forecast
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.tasks.forecasting.scored_windows import add_last_windows


def score_new_table(predictor: ForecastPredictor, table: Panel) -> dict[str, Any]:
    """Return the metrics of `predictor` on each window of `table` that has a whole lookback. Nothing is fitted.

    Raises:
        JaxtsError: If there is no such window.
    """
    spec = predictor.spec
    targets = table.select_first_channels(spec.channels)
    starts = table.bounds[:-1]
    ends = targets.find_series_ends()
    middles = (starts + ends) // 2
    panel_scaler, supplies_scale = _extend_scaler(predictor, table, middles)
    scaled = predictor.scale_table(table, panel_scaler)
    rows = scaled.rows
    rows.require_bounded_values(table.channels)
    first_scored_rows = np.where(supplies_scale, middles, starts)
    if (ends - np.maximum(first_scored_rows, starts + spec.lookback)).max() < spec.horizon:
        raise JaxtsError(
            f"The longest series has {int((ends - starts).max()):,} rows, too few to score a window of "
            f"lookback={spec.lookback} and horizon={spec.horizon}. Give more rows."
        )
    split = Split(np.stack([starts, first_scored_rows, first_scored_rows, ends], 1))
    origins = split.list_origins("test", rows.has_target, spec.lookback, spec.horizon)
    windows = Windows(origins, table.bounds, compute_embeddings(predictor.model, targets, origins, spec))

    mesh = create_global_mesh()
    device_rows, variables = replicate_arrays((rows, predictor.complete_variables), mesh)

    def create_evaluator(model: ModelConfig) -> Evaluator:
        requirements = model.get_requirements(spec)
        window_size = (requirements.input_length + spec.horizon) * spec.channels
        layout = choose_layout(mesh, len(windows), window_size, requirements.cpu_hints)
        return Evaluator(model.build_module(spec), requirements.input_length, spec.horizon, layout, get_head(model))

    def score_model(evaluator: Evaluator, variables: Any, windows: Windows) -> dict[str, Any]:
        means = evaluator.sum_errors(variables, device_rows, windows).compute_means()
        return {"test": means | {"windows": len(windows)}}

    evaluator = create_evaluator(predictor.model)
    sample = add_last_windows(sample_windows(windows, spec), windows)
    outputs = ModelOutputs.from_head(get_head(predictor.model), evaluator.forecast(variables, device_rows, sample))
    forecast = scaled.build_forecast(sample, scaled.describe_forecasts(sample, outputs), predictor.calibration)

    baseline_points = {
        model.name: panel_scaler.scaler.restore(
            create_evaluator(model).forecast({}, device_rows, Windows(sample.origins, table.bounds)), sample.series
        )
        for model in (RepeatConfig(), SeasonalNaiveConfig())
    }
    history_ends = np.maximum(first_scored_rows, starts + spec.lookback).clip(max=ends)

    notes = [*table.notes, *_describe_overlap(predictor, table, windows)]
    if supplies_scale.any():
        series_names = format_names(np.array(table.ids)[supplies_scale].tolist(), 8)
        notes.append(f"The first half of the series {series_names} supplies its scale, and is not scored.")
    return score_model(evaluator, variables, windows) | {
        "baselines": {
            model.name: score_model(create_evaluator(model), {}, Windows(origins, table.bounds))
            for model in (RepeatConfig(), SeasonalNaiveConfig())
        },
        "coverage": forecast.compute_coverage(),
        "planner": score_forecast(forecast, baseline_points, history_ends, spec.season),
        "data": {"notes": notes},
    }


def _extend_scaler(predictor: ForecastPredictor, table: Panel, middles: np.ndarray) -> tuple[PanelScaler, np.ndarray]:
    """Return the scaling of `table`, and a mask of the series whose rows before `middles` supplied a missing scale."""
    early_values = table.values.copy()
    early_values[concatenate_ranges(middles, table.bounds[1:])] = np.nan
    fitted_indices = predictor.find_fitted_series(table)
    panel_scaler = predictor.scaler.extend_to(replace(table, values=early_values), fitted_indices)
    saved_means = predictor.scaler.scaler.mean[fitted_indices]
    is_unchanged = np.isclose(panel_scaler.scaler.mean, saved_means, rtol=0, atol=0, equal_nan=True).all(1)
    return panel_scaler, (fitted_indices < 0) | ~is_unchanged


def _describe_overlap(predictor: ForecastPredictor, table: Panel, windows: Windows) -> list[str]:
    """A series that repeats the last fitted row at the same time is taken to include the fitted rows."""
    saved = predictor.recent
    spec = predictor.spec
    last_shared_rows = np.full(len(table.ids), -1)
    for series, fitted_index in enumerate(predictor.find_fitted_series(table)):
        if fitted_index >= 0 and table.calendar.alias == saved.calendar.alias:
            saved_row = saved.bounds[fitted_index + 1] - spec.horizon - 1
            start, end = table.bounds[series : series + 2]
            row = start + table.calendar.get_step_indices(saved.times[[saved_row]])[0]
            row -= table.calendar.get_step_indices(table.times[[start]])[0]
            if start <= row < end and np.allclose(table.values[row], saved.values[saved_row], equal_nan=True):
                last_shared_rows[series] = row
    window_count = int((windows.origins <= last_shared_rows[windows.series]).sum())
    return [
        f"{window_count:,} of {len(windows):,} windows lie in the table that the model was fitted to, so the scores "
        "are optimistic."
    ] * bool(window_count)
