"""How well scores find labeled anomalies."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

RowMask = Bool[np.ndarray, " rows"]


def score_anomalies(scores: Float[np.ndarray, " rows"], threshold: float, labels: np.ndarray) -> dict[str, Any]:
    """Return the metrics of `scores` for rows in time order. A row whose label is NaN counts only as "flagged"."""
    from sklearn.metrics import average_precision_score

    is_flagged = scores > threshold
    metrics: dict[str, Any] = {"rows": len(scores), "flagged": float(is_flagged.mean())}
    is_labeled = ~np.isnan(labels)
    is_flagged = is_flagged[is_labeled]
    is_anomaly = labels[is_labeled] > 0
    if not is_anomaly.any():
        return metrics | dict.fromkeys(["average_precision", "f1", "point_adjusted_f1"])
    return metrics | {
        "average_precision": float(average_precision_score(is_anomaly, scores[is_labeled])),
        "f1": _compute_f1(is_flagged, is_anomaly),
        "point_adjusted_f1": _compute_f1(_apply_point_adjustment(is_flagged, is_anomaly), is_anomaly),
    }


def _apply_point_adjustment(is_flagged: RowMask, is_anomaly: RowMask) -> RowMask:
    """One flag anywhere in a segment of anomalous rows counts for all of them, which inflates even random scores."""
    segment_ids = np.cumsum(np.diff(is_anomaly, prepend=False) & is_anomaly) * is_anomaly
    return is_flagged | np.isin(segment_ids, segment_ids[is_flagged & is_anomaly])


def _compute_f1(is_flagged: RowMask, is_anomaly: RowMask) -> float:
    return float(2 * (is_flagged & is_anomaly).sum() / (is_flagged.sum() + is_anomaly.sum()))
