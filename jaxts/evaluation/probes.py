"""A linear classifier on frozen features, and the scores of any classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Float64, Int

from jaxts.models.least_squares import compute_feature_scale

Features = Float[np.ndarray, "cases features"]
Logits = Float64[np.ndarray, "cases classes"]
Classes = Int[np.ndarray, " cases"]

_RELATIVE_PENALTIES = np.logspace(-4, 1, 11)
_INVERSE_TEMPERATURES = np.geomspace(0.25, 32, 22)


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear map from features to logits. The field names are stored."""

    weight: Float64[np.ndarray, "features classes"]
    bias: Float64[np.ndarray, " classes"]

    def __call__(self, features: Features) -> Logits:
        return features @ self.weight + self.bias


def fit_probe(features: Features, classes: Classes, class_count: int) -> tuple[Probe, Logits]:
    """Fit a ridge regression of `classes` on `features`, and also return each case's leave-one-out logits.

    Those select the penalty, and the temperature at which the softmax of the logits is calibrated.
    """
    from sklearn.linear_model import RidgeCV

    mean = features.mean(0, np.float64)
    scale = compute_feature_scale(features)
    inputs = (features - mean) * scale
    one_hot = np.eye(class_count, dtype=bool)[classes]
    penalties = _RELATIVE_PENALTIES * (np.square(inputs).sum() / len(inputs) + 1e-9)
    ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True).fit(inputs, 2.0 * one_hot - 1)
    left_out_outputs = ridge.cv_results_[..., np.abs(penalties - ridge.alpha_).argmin()]
    # Label smoothing by one case keeps a perfect score from implying certainty.
    smoothed_labels = (one_hot * len(inputs) + 1 / class_count) / (len(inputs) + 1)

    def compute_log_likelihood(factor: float) -> float:
        return (smoothed_labels * compute_log_probabilities(factor * left_out_outputs)).sum()

    factor = max(_INVERSE_TEMPERATURES, key=compute_log_likelihood)
    weight = factor * scale[:, None] * ridge.coef_.T
    return Probe(weight, factor * ridge.intercept_ - mean @ weight), factor * left_out_outputs


def compute_log_probabilities(logits: np.ndarray) -> Logits:
    """Return the log-softmax of each row of `logits`, in float64."""
    return logits - np.logaddexp.reduce(logits.astype(np.float64), 1, keepdims=True)


def score_logits(logits: Logits, classes: Classes) -> dict[str, Any]:
    """Return the metrics over the labeled cases, whose class is not -1. AUPRC is the mean over their classes."""
    from sklearn.metrics import average_precision_score

    log_probabilities = compute_log_probabilities(logits[classes >= 0])
    classes = classes[classes >= 0]
    if not len(classes):
        return {"accuracy": None, "auprc": None, "cases": 0}
    precisions = [
        average_precision_score(classes == index, log_probabilities[:, index]) for index in np.unique(classes)
    ]
    accuracy = float((log_probabilities.argmax(1) == classes).mean())
    return {"accuracy": accuracy, "auprc": float(np.mean(precisions)), "cases": len(classes)}


def count_confusions(logits: Logits, classes: Classes) -> Int[np.ndarray, "actual predicted"]:
    """Return the confusion matrix of the labeled cases."""
    counts = np.zeros((logits.shape[1],) * 2, int)
    np.add.at(counts, (classes[classes >= 0], logits.argmax(1)[classes >= 0]), 1)
    return counts
