import numpy as np
import pytest

from jaxts.evaluation.probes import count_confusions, fit_probe, score_logits

LOGITS = np.log([[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.3, 0.7], [0.5, 0.5]])
CLASSES = np.array([0, 1, 0, 1, -1])


def test_leave_one_out_logits_do_not_overfit_random_features():
    features = np.random.default_rng(0).normal(size=(60, 300))
    classes = np.arange(60) % 3
    probe, left_out_logits = fit_probe(features, classes, 3)
    assert score_logits(probe(features), classes)["accuracy"] > 0.9
    assert score_logits(left_out_logits, classes)["accuracy"] < 0.5


def test_metrics_match_hand_computed_values():
    assert score_logits(LOGITS, CLASSES) == {"accuracy": 0.75, "auprc": pytest.approx(5 / 6), "cases": 4}


def test_confusion_matrix_counts_only_labeled_cases():
    assert count_confusions(LOGITS, CLASSES).tolist() == [[2, 0], [1, 1]]
