import json

import numpy as np
import pandas as pd

from jaxts.data.readers import read
from jaxts.data.summary import summarize_panel


def test_summary_is_json_with_earliest_value_of_each_target():
    dates = ["2024-02-01", "2024-02-03", "2024-01-01", "2024-01-02"]
    frame = pd.DataFrame({"unique_id": list("aabb"), "ds": dates, "y": [1, 2, np.nan, 4], "z": 5, "news": "up"})
    summary = json.loads(json.dumps(summarize_panel(read(frame)), allow_nan=False))
    assert (summary["rows"], summary["rows_with_values"], summary["series"]) == (5, 4, 2)
    assert (summary["start"], summary["end"], summary["frequency"]) == ("2024-01-01", "2024-02-03", "D")
    assert summary["targets"] == {"y": {"first": 4, "missing": 2}, "z": {"first": 5, "missing": 1}}
    assert summary["text"] == ["news"]
    assert summary["next"] == ["2024-02-04", "2024-02-05", "2024-02-06"]
    assert summary["conventions"]["id_columns"] == ["unique_id"]
