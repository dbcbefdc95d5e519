"""Scoring a saved model of any task on other data."""

from typing import Any

from jaxts.runs.saved_models import Predictor
from jaxts.tasks.forecasting.new_data_scoring import score_new_table
from jaxts.tasks.forecasting.predictor import ForecastPredictor


def evaluate_predictor(predictor: Predictor, source: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the metrics of `predictor` on `source`, which is read as its training data was but for `options`.

    They have the keys "task", "model", "test", "baselines" and "data" of a run's metrics.
    """
    if isinstance(predictor, ForecastPredictor):
        metrics = score_new_table(predictor, predictor.read_data(source, options))
    else:
        metrics = predictor.score_new_data(predictor.read_data(source, options))  # type: ignore[arg-type]
    return {"task": predictor.config.task, "model": predictor.config.model.name} | metrics
