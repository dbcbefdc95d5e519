"""The validation and test scores of a run, beside those of its baselines."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_MODEL_LABELS = {
    "repeat": "repeat last value",
    "seasonal_naive": "seasonal naive",
    "untrained": "untrained encoder",
    "raw": "linear on raw values",
    "commonest": "commonest class",
    "z_score": "z-score",
    "random": "random scores",
}
_SCORE_LABELS = {
    "accuracy": "accuracy",
    "average_precision": "average precision",
    "point_adjusted_f1": "point-adjusted F1",
}
_COLUMNS_BY_TASK = {
    "forecast": (("validation", "mse"), ("validation", "mae"), ("test", "mse"), ("test", "mae")),
    "classify": (("validation", "accuracy"), ("test", "accuracy"), ("test", "auprc")),
    "detect": (("test", "average_precision"), ("test", "f1"), ("test", "point_adjusted_f1")),
}


class ScoreRow(NamedTuple):
    """The scores of one model, and for each whether it is the best of its column."""

    label: str
    scores: list[float]
    is_best: list[bool]


def get_task_name(metrics: dict[str, Any]) -> str:
    """Return the task of the run that `metrics` describes."""
    return metrics.get("task", "forecast")


def get_model_label(name: str) -> str:
    """Return the display name of the model or baseline `name`."""
    return _MODEL_LABELS.get(name, name)


def get_score_label(key: str) -> str:
    """Return the display name of the score `key`."""
    return _SCORE_LABELS.get(key, key.upper())


def list_model_labels(metrics: dict[str, Any]) -> list[str]:
    """Return distinct display names for the model of `metrics`, followed by its baselines."""
    model_name = metrics["model"].rpartition(":")[2]
    if model_name in metrics["baselines"]:
        model_name += " (this run)"
    return [get_model_label(name) for name in (model_name, *metrics["baselines"])]


def list_score_headings(metrics: dict[str, Any]) -> list[str]:
    """Return the heading of each column of `build_score_rows`."""
    return [f"{part} {get_score_label(key)}" for part, key in _list_columns(metrics)]


def build_score_rows(metrics: dict[str, Any]) -> list[ScoreRow]:
    """Return a row for the model of `metrics`, followed by one for each baseline."""
    columns = _list_columns(metrics)
    models = [metrics, *metrics["baselines"].values()]
    scores = np.array([[model[part][key] for part, key in columns] for model in models])
    best_scores = scores.min(0) if get_task_name(metrics) == "forecast" else scores.max(0)
    is_best = np.isclose(scores, best_scores, rtol=1e-6, atol=0)
    return list(map(ScoreRow, list_model_labels(metrics), scores.tolist(), is_best.tolist()))


def build_score_frame(metrics: dict[str, Any]) -> pd.DataFrame:
    """Return `build_score_rows` as a frame that is indexed by label."""
    rows = {row.label: row.scores for row in build_score_rows(metrics)}
    columns = [f"{part} {key}" for part, key in _list_columns(metrics)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def _list_columns(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the part and the key of each score that the run has."""
    columns = _COLUMNS_BY_TASK[get_task_name(metrics)]
    return [(part, key) for part, key in columns if metrics.get(part, {}).get(key) is not None]
