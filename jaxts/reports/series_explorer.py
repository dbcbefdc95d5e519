"""The data of the report's table of series, which `templates/series_explorer.js` displays."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from jaxts.reports.planner_tables import SCORE_COLUMNS, ScoreColumn

_MAX_ROWS = 100_000
_COLUMNS = (ScoreColumn("mean_abs_actual", "mean |actual|", "units"), *SCORE_COLUMNS)


def build_explorer_data(series_scores: pd.DataFrame, curves: dict[str, Any]) -> dict[str, Any]:
    """Return JSON data for the first rows of `series_scores`, and the encoded `curves` of those rows.

    A name column that has only one value is left out. The scores are float32, one column after another.
    """
    rows = series_scores[:_MAX_ROWS]
    name_columns = []
    for key, heading in (("unique_id", "series"), ("target", "target")):
        if series_scores[key].nunique() > 1:
            name_columns.append({"heading": heading, "values": rows[key].tolist()})
    with np.errstate(over="ignore"):
        scores = rows[[column.key for column in _COLUMNS]].to_numpy("<f4")
    return {
        "row_count": len(rows),
        "total_row_count": len(series_scores),
        "name_columns": name_columns,
        "score_columns": [column._asdict() for column in _COLUMNS],
        "scores": base64.b64encode(scores.T.tobytes()).decode(),
        "curves": curves,
    }
