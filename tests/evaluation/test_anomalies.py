import numpy as np
import pytest

from jaxts.evaluation.anomalies import score_anomalies


def test_metrics_match_hand_computed_values():
    scores = np.array([0, 3, 0, 0, 2, 0, 0, 9])
    labels = np.array([0, 1, 1, 1, 0, 1, 0, np.nan])
    metrics = score_anomalies(scores, 1, labels)
    assert metrics["f1"] == 2 / 6
    assert metrics["point_adjusted_f1"] == 6 / 8
    assert metrics["flagged"] == 3 / 8
    assert metrics["average_precision"] == pytest.approx(1 / 4 + 3 / 4 * 4 / 7)
