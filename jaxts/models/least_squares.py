"""The best linear map from a window to its future, in closed form."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float64
from pydantic import NonNegativeFloat

from jaxts.models.window_dataset import WindowDataset
from jaxts.runtime.config import BaseConfig

# Beyond this much arithmetic, a sample of the windows gives about the same map.
MAX_MULTIPLICATIONS = 2**36
_MAX_EXAMPLES = 2**19
_MAX_INCOMPLETE_VALUES = 2**24
_IMPUTATION_PASSES = 6

Weights = Float64[np.ndarray, "inputs horizon"]


class Ridge(BaseConfig):
    """The penalty of a linear forecast.

    Attributes:
        strength: At 1, the penalty equals the mean diagonal of the inputs' Gram matrix.
        towards: Whether the forecast is shrunk toward the window's mean or its last value.
    """

    strength: NonNegativeFloat = 0.0
    towards: Literal["mean", "last"] = "mean"


def set_default_ridge[Config: BaseConfig](config: Config, ridge: Ridge) -> Config:
    """Return `config` with `ridge` for each `Ridge` that the user left out, also in nested settings."""
    config = config.with_defaults(**{name: ridge for name, value in config if isinstance(value, Ridge)})
    nested = {name: value for name, value in config if isinstance(getattr(value, "ridge", None), Ridge)}
    return config.model_copy(update={name: set_default_ridge(value, ridge) for name, value in nested.items()})


class RegressionExamples(NamedTuple):
    """A row for each window and channel.

    Attributes:
        inputs: The lookback less its mean, then its standard deviation.
        targets: The horizon less that mean.
        is_observed: Which targets are not missing; None if all.
    """

    inputs: Float[np.ndarray, "rows inputs"]
    targets: Float[np.ndarray, "rows horizon"]
    is_observed: Bool[np.ndarray, "rows horizon"] | None


def iterate_examples(dataset: WindowDataset, dtype: type = np.float64) -> Iterator[RegressionExamples]:
    """Yield the windows of `dataset` in batches, with inputs of `dtype`."""

    def flatten_channels(array: Any) -> np.ndarray:
        return array.swapaxes(1, 2).reshape(-1, array.shape[1])

    for batch, targets in dataset.iterate_batches():
        window_count, lookback, channel_count = batch.values.shape
        inputs: Any = np.empty((window_count, channel_count, lookback + 1), dtype)
        inputs[..., :-1] = batch.values.swapaxes(1, 2)
        inputs = inputs.reshape(-1, lookback + 1)
        history = inputs[:, :-1]
        mean = np.einsum("ij->i", history)[:, None] / lookback
        history -= mean
        inputs[:, -1] = np.sqrt(np.einsum("ij,ij->i", history, history) / lookback)
        is_observed = None if targets.mask is None else flatten_channels(targets.mask)
        yield RegressionExamples(inputs, flatten_channels(targets.values) - mean, is_observed)


class LeastSquares:
    """The normal equations of one map for all channels.

    Args:
        training: The windows to fit.
        max_multiplications: The arithmetic beyond which only a sample of them is used.
        dtype: The dtype of the products. float32 needs a ridge strength of 1e-4 or more.
    """

    def __init__(
        self, training: WindowDataset, max_multiplications: int = MAX_MULTIPLICATIONS, dtype: type = np.float64
    ) -> None:
        input_count = training.spec.lookback + 1
        horizon = training.spec.horizon
        affordable_count = max_multiplications // (input_count * (input_count + horizon))
        example_count = min(_MAX_EXAMPLES, max(affordable_count, 8 * input_count))
        dataset = training.sample_windows(max(example_count // training.spec.channels, min(2 * input_count, 64)))
        self._gram = np.zeros((input_count, input_count))
        self._cross = np.zeros((input_count, horizon))
        self._incomplete_examples: list[RegressionExamples] = []
        incomplete_value_count = 0
        for inputs, targets, is_observed in iterate_examples(dataset, dtype):
            if is_observed is not None and not is_observed.all():
                is_used = is_observed.all(1)
                if incomplete_value_count < _MAX_INCOMPLETE_VALUES:
                    is_incomplete = is_observed.any(1) & ~is_used
                    self._incomplete_examples.append(
                        RegressionExamples(inputs[is_incomplete], targets[is_incomplete], is_observed[is_incomplete])
                    )
                    incomplete_value_count += int(is_incomplete.sum()) * (input_count + horizon)
                    is_used = is_used | is_incomplete
                inputs = inputs[is_used]
                targets = np.where(is_observed, targets, 0)[is_used]
            self._gram += inputs.T @ inputs
            self._cross += inputs.T @ targets

    def solve(self, strength: float, priors: Sequence[str]) -> Weights:
        """Return the maps for a ridge `strength` and each of the `priors`, "mean" or "last", side by side.

        Expectation-maximization leaves missing targets out: each pass replaces them with the previous forecasts.
        """
        input_count, horizon = self._cross.shape
        # Centered inputs sum to zero, so the matrix is singular without a small penalty.
        penalty = (strength + 1e-9) * np.trace(self._gram) / input_count + 1e-12
        prior_weights = np.zeros((input_count, len(priors) * horizon))
        prior_weights[-2] = np.repeat([prior == "last" for prior in priors], horizon)
        matrix = self._gram + penalty * np.eye(input_count)
        cross = np.tile(self._cross, len(priors))
        weights = prior_weights
        for _ in range(_IMPUTATION_PASSES if self._incomplete_examples else 1):
            imputed_cross = sum(
                inputs.T @ np.where(np.tile(np.asarray(is_observed), len(priors)), 0, inputs @ weights)
                for inputs, _, is_observed in self._incomplete_examples
            )
            weights = np.linalg.solve(matrix, cross + imputed_cross + penalty * prior_weights)
        return weights


def fit_least_squares(training: WindowDataset, ridge: Ridge) -> Weights:
    """Return the linear forecast's weights for the `training` windows under `ridge`."""
    problem = LeastSquares(training, dtype=np.float32 if ridge.strength >= 1e-3 else np.float64)
    return problem.solve(ridge.strength, [ridge.towards])


def solve_ridge(gram: np.ndarray, cross: np.ndarray, strength: float) -> np.ndarray:
    """Solve `(gram + penalty * I) @ weights = cross`, with `penalty` = `strength` * mean diagonal of `gram`."""
    return np.linalg.solve(gram + (strength * np.trace(gram) / len(gram) + 1e-9) * np.eye(len(gram)), cross)


def regress_on_features(
    features: np.ndarray, targets: np.ndarray, strength: float, example_weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a ridge regression in float32, and return its weight and its bias.

    Args:
        features: An encoder's outputs, as [examples, features].
        targets: As [examples, outputs], with NaN where missing.
        strength: As in `solve_ridge`.
        example_weights: By default equal.
    """
    example_weights = np.ones(len(features), np.float32) if example_weights is None else example_weights
    fractions = example_weights / example_weights.sum()
    mean = example_weights @ features / example_weights.sum()
    scale = compute_feature_scale(features)
    row_scale = np.sqrt(fractions)[:, None]
    inputs = (features - mean) * scale
    weighted_inputs = inputs * row_scale
    gram = weighted_inputs.T @ weighted_inputs
    is_missing = np.isnan(targets)
    targets = np.nan_to_num(targets)
    for _ in range(_IMPUTATION_PASSES if is_missing.any() else 1):
        bias = fractions @ targets
        weight = solve_ridge(gram, weighted_inputs.T @ ((targets - bias) * row_scale), strength).astype(np.float32)
        targets = np.where(is_missing, inputs @ weight + bias, targets) if is_missing.any() else targets
    weight *= scale[:, None]
    return weight, bias - mean @ weight


def compute_feature_scale(features: np.ndarray) -> np.ndarray:
    """Return factors that go half of the way to equal deviations, since a nearly constant feature is mostly noise."""
    return (features.std(0) + 1e-4) ** -0.5
