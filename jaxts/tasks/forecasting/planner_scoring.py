"""The planner scores of a forecaster and its baselines, as metrics and as a table of series."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxts.evaluation.planner_scores import QUANTILE_LEVELS, ErrorScales, Grouping, ScoreSums
from jaxts.tasks.figure_data import serialize_values
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS, Forecast

_REFERENCE_BASELINE = "seasonal_naive"
_REFERENCE_SCORES = ("mae", "wape", "mase", "rmsse")
_VALUES_PER_BATCH = 2**16


class PlannerScorer:
    """Accumulates the scores of any number of forecasts.

    Args:
        ids: The names of all series.
        targets: The names of the targets.
        scales: The denominators of MASE and RMSSE for each of `ids`.
        horizon: The number of steps of each forecast.
        season: The lag with which `scales` was computed.
    """

    def __init__(
        self, ids: Sequence[str], targets: Sequence[str], scales: ErrorScales, horizon: int, season: int
    ) -> None:
        self._ids = pd.Index(ids)
        self._targets = list(targets)
        self._scales = scales
        self._horizon = horizon
        self._season = season
        self._window_count = 0
        self._model_sums = ScoreSums(scales, horizon)
        self._baseline_sums: dict[str, ScoreSums] = {}

    def add_forecast(self, forecast: Forecast, baseline_points: Mapping[str, np.ndarray]) -> None:
        """Add `forecast`, and the `baseline_points` of the same windows in the data's units, by baseline name."""
        all_series = self._ids.get_indexer(forecast.panel.ids)[forecast.windows.series]
        batch_size = max(1, _VALUES_PER_BATCH // (self._horizon * len(self._targets)))
        for start in range(0, len(all_series), batch_size):
            indices = np.arange(start, min(start + batch_size, len(all_series)))
            batch = forecast.select(indices)
            series = all_series[indices]
            # The baselines are scored only on the values that the model forecasts.
            actual = np.where(np.isfinite(batch.points), batch.actual, np.nan)
            intervals = {level: batch.compute_interval(level) for level in DEFAULT_LEVELS}
            quantiles = batch.compute_quantiles(QUANTILE_LEVELS)
            self._model_sums.add_windows(series, actual, batch.points, quantiles, intervals)
            for name, points in baseline_points.items():
                sums = self._baseline_sums.setdefault(name, ScoreSums(self._scales, self._horizon))
                sums.add_windows(series, actual, points[indices])
        self._window_count += len(all_series)

    def build_metrics(self) -> dict[str, Any]:
        """Return the key "planner" of `metrics.json`, with None for each undefined score."""
        is_scored = self._model_sums.compute_scores("series")["count"] > 0
        metrics = {
            "windows": self._window_count,
            "season": self._season,
            "quantile_levels": list(QUANTILE_LEVELS),
            "unscaled_series": int((is_scored & np.isnan(self._scales.mean_absolute).ravel()).sum()),
            "overall": _serialize_overall_scores(self._model_sums),
            "baselines": {name: _serialize_overall_scores(sums) for name, sums in self._baseline_sums.items()},
            "by_step": _serialize_columns({"step": np.arange(1, self._horizon + 1)} | self._compute_columns("step")),
        }
        if len(self._targets) > 1:
            metrics["by_target"] = {"target": self._targets} | _serialize_columns(self._compute_columns("target"))
        return metrics

    def build_series_table(self) -> pd.DataFrame:
        """Return a row for each series and target, by descending MASE. Those without one follow, by descending MAE."""
        names = pd.MultiIndex.from_product([self._ids, self._targets], names=["unique_id", "target"])
        table = pd.DataFrame(self._compute_columns("series"), names).reset_index()
        return table.sort_values(["mase", "mae"], ascending=False, ignore_index=True)

    def _compute_columns(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """Return the model's scores, followed by the main ones of the reference baseline."""
        columns = self._model_sums.compute_scores(grouping)
        if _REFERENCE_BASELINE in self._baseline_sums:
            reference_scores = self._baseline_sums[_REFERENCE_BASELINE].compute_scores(grouping)
            columns |= {f"{_REFERENCE_BASELINE}_{name}": reference_scores[name] for name in _REFERENCE_SCORES}
        return columns


def score_forecast(
    forecast: Forecast, baseline_points: Mapping[str, np.ndarray], history_ends: np.ndarray, season: int
) -> dict[str, Any]:
    """Return `PlannerScorer.build_metrics` of one forecast, with the table of series under "by_series".

    Args:
        forecast: The forecasts of windows whose actual values are in its panel.
        baseline_points: The baselines' forecasts of the same windows in the data's units, by name.
        history_ends: For each series of the panel, the row before which the scales of MASE and RMSSE are computed.
        season: The lag of the naive forecast that supplies those scales.
    """
    panel = forecast.panel
    scales = ErrorScales.from_history(panel.values, panel.bounds[:-1], history_ends, season)
    scorer = PlannerScorer(panel.ids, panel.channels, scales, forecast.points.shape[1], season)
    scorer.add_forecast(forecast, baseline_points)
    columns = {name: column.to_numpy() for name, column in scorer.build_series_table().items()}
    return scorer.build_metrics() | {"by_series": _serialize_columns(columns)}


def _serialize_overall_scores(sums: ScoreSums) -> dict[str, Any]:
    return {name: serialize_values(values)[0] for name, values in sums.compute_scores("overall").items()}


def _serialize_columns(columns: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
    """Round to six significant digits, which halves the size of the JSON."""

    def serialize_column(values: np.ndarray) -> list[Any]:
        if values.dtype.kind != "f":
            return values.tolist()
        return [value and float(f"{value:.6g}") for value in serialize_values(values)]

    return {name: serialize_column(values) for name, values in columns.items()}
