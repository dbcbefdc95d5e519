"""The planner scores in a forecaster's metrics, as frames and as tables of strings."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxts.errors import JaxtsError
from jaxts.reports.score_tables import get_task_name, list_model_labels

SERIES_SCORES_NAME = "series_scores"

_GROUPINGS = ("overall", "series", "step", "target")
_NAME_COLUMNS = ("unique_id", "target", "step")


class ScoreColumn(NamedTuple):
    """How the score `key` is shown. Its `style` is "units", "percent" or "ratio"."""

    key: str
    heading: str
    style: str
    is_signed: bool = False


SCORE_COLUMNS = (
    ScoreColumn("mae", "MAE", "units"),
    ScoreColumn("bias", "bias", "units", is_signed=True),
    ScoreColumn("relative_bias", "bias %", "percent", is_signed=True),
    ScoreColumn("wape", "WAPE", "percent"),
    ScoreColumn("mase", "MASE", "ratio"),
    ScoreColumn("rmsse", "RMSSE", "ratio"),
    ScoreColumn("wql", "wQL", "ratio"),
    ScoreColumn("coverage_80", "in 80%", "percent"),
    ScoreColumn("coverage_95", "in 95%", "percent"),
    ScoreColumn("seasonal_naive_mase", "seasonal naive MASE", "ratio"),
)


def check_grouping(metrics: dict[str, Any], by: str) -> None:
    """Raise `JaxtsError` unless `by` is a grouping and `metrics` has planner scores."""
    if by not in _GROUPINGS:
        raise JaxtsError(f"by={by!r} is not a grouping. Expected one of {', '.join(map(repr, _GROUPINGS))}.")
    if get_task_name(metrics) != "forecast":
        raise JaxtsError(f"by={by!r} applies only to forecasters, and this model has task={get_task_name(metrics)}.")
    if "planner" not in metrics:
        raise JaxtsError(
            f"by={by!r} needs scores that runs of jaxts 0.4.0 and earlier do not store. Repeat the run, or call "
            f"evaluate(data, by={by!r})."
        )


def build_planner_frame(metrics: dict[str, Any], by: str) -> pd.DataFrame:
    """Return the scores in `metrics` under the grouping `by`, with NaN where one is undefined.

    With "overall", the frame is indexed by the labels of the model and its baselines.

    Raises:
        JaxtsError: If `by` is "target" and there is only one.
    """
    planner = metrics["planner"]
    if by == "overall":
        frame = pd.DataFrame([planner["overall"], *planner["baselines"].values()], list_model_labels(metrics))
    elif f"by_{by}" in planner:
        frame = pd.DataFrame(planner[f"by_{by}"])
    else:
        raise JaxtsError(f"by={by!r} needs several targets, and this model has one. Use by='overall'.")
    return frame.astype({name: float for name in frame if name not in (*_NAME_COLUMNS, "count")})


def format_planner_table(
    metrics: dict[str, Any], by: str, keys: Collection[str] | None = None
) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the rows of `build_planner_frame` as strings: the scores `keys`, or all that it has."""
    frame = build_planner_frame(metrics, by)
    defined_keys = frame.filter(keys or frame.columns).dropna(axis="columns", how="all").columns
    columns = [column for column in SCORE_COLUMNS if column.key in defined_keys]
    labels = frame.index if by == "overall" else frame[by]
    cells = [[_format_score(value, column) for value in frame[column.key]] for column in columns]
    headings = ["" if by == "overall" else by, *(column.heading for column in columns)]
    return headings, [list(row) for row in zip(map(str, labels), *cells, strict=True)]


def _format_score(value: float, column: ScoreColumn) -> str:
    """Return `value` in the style of `column`, or an empty string for NaN."""
    if np.isnan(value):
        return ""
    sign = "+" if column.is_signed else ""
    if column.style == "percent":
        return f"{value:{sign}z,.1%}"
    if column.style == "ratio":
        return f"{value:,.3f}"
    return f"{value:{sign},.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:{sign}z.4g}"
