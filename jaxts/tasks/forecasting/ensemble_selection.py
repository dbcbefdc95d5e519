"""Fitting the candidates of `model=auto`, and weighting them on validation data."""

from typing import Any

import numpy as np
from jaxtyping import Float, Float64

from jaxts.tasks.forecasting.ensemble import (
    AutoConfig,
    BlendConfig,
    combine_member_variables,
    get_error_power,
    list_smoothing_candidates,
)
from jaxts.tasks.forecasting.fitting import FittedModel, TrainingContext
from jaxts.training.config import TrainConfig

_WEIGHT_UNITS = 20
# A move that lowers the error by less than this fraction is noise, and may add a member that is slow to run.
_MIN_RELATIVE_GAIN = 2e-4
_MAX_ERROR_COUNT = 2**18
# The prior gives a candidate half the weight of another for each 2.2% of additional error.
_PRIOR_EXPONENT = 32
# With this many validation horizons, the fitted weights and the prior count equally.
_PRIOR_HORIZON_COUNT = 30
# The dense network's batch and epoch, counted in windows times channels.
_DENSE_BATCH_SIZE = 256
_DENSE_EPOCH_SIZE = 2**16


def fit_ensemble(config: AutoConfig, primary: FittedModel) -> tuple[FittedModel, dict[str, Any]]:
    """Return the best blend of `primary` with the other candidates, and each candidate's weight and validation MAE."""
    context = primary.context
    data = context.data
    row_count = int(np.diff(data.split.edges)[:, 0].max())
    candidates = {config.scinet.name: primary}
    power = get_error_power(context.config)
    models = config.get_ensemble_candidates(data.spec, data.table.calendar.seasons, row_count)
    if power == 2:
        models |= list_smoothing_candidates(int(np.diff(data.split.edges[:, [0, 2]]).max()))
    for name, model in models.items():
        is_trained = model.get_requirements(data.spec).is_trained
        train_config = _get_dense_training_config(context) if is_trained else context.config
        candidates[name] = TrainingContext(data, model, train_config, context.seed).fit_model()
    samples = (candidate.sample_forecasts("validation") for candidate in candidates.values())
    errors = np.stack([(sample.forecast - sample.actual)[np.isfinite(sample.actual)] for sample in samples])
    weights = choose_weights(errors, data.validation_horizon_count, power)
    choice = {
        name: {"weight": float(weight), "validation_mae": float(np.abs(candidate_errors).mean())}
        for name, weight, candidate_errors in zip(candidates, weights, errors, strict=True)
    }
    members = tuple(candidate for candidate, weight in zip(candidates.values(), weights, strict=True) if weight)
    blend = BlendConfig(members=tuple(member.context.model for member in members), weights=tuple(weights[weights > 0]))
    variables = combine_member_variables([member.variables for member in members])
    return FittedModel(TrainingContext(data, blend, context.config, context.seed), variables, members=members), choice


def _get_dense_training_config(context: TrainingContext) -> TrainConfig:
    """A dense network takes many more windows than SCINet in the same time, if they come in large batches."""
    channel_count = context.data.spec.channels
    batch_size = max(2, min(_DENSE_BATCH_SIZE // channel_count, len(context.examples["train"]) // 16))
    step_count = int(np.clip(_DENSE_EPOCH_SIZE // (batch_size * channel_count), 4, 120))
    return context.config.model_copy(update={"batch_size": batch_size, "steps_per_epoch": step_count, "freeze": ()})


def choose_weights(
    errors: Float[np.ndarray, "models errors"], horizon_count: float, power: int = 1
) -> Float64[np.ndarray, " models"]:
    """Return blend weights in multiples of 5%, from validation errors that span `horizon_count` whole horizons.

    Overlapping windows share their errors, so a short validation part holds only a few independent ones. A poor model
    whose errors happen to cancel the best one's there gets a large fitted weight. The fitted weights are therefore
    shrunk toward a prior that depends only on each model's own error. Errors count to the `power` 1 or 2.
    """
    mean_errors = (np.abs(errors) ** power).mean(1, dtype=np.float64) ** (1 / power)
    fitted_weights = _fit_weights(errors, power)
    if not mean_errors.min():
        return fitted_weights
    prior_weights = (mean_errors.min() / mean_errors) ** _PRIOR_EXPONENT
    evidence = horizon_count / (horizon_count + _PRIOR_HORIZON_COUNT)
    exact_units = _WEIGHT_UNITS * (evidence * fitted_weights + (1 - evidence) * prior_weights / prior_weights.sum())
    units = np.floor(exact_units)
    units[np.argsort(units - exact_units, kind="stable")[: _WEIGHT_UNITS - int(units.sum())]] += 1
    return units / _WEIGHT_UNITS


def _fit_weights(errors: Float[np.ndarray, "models errors"], power: int) -> Float64[np.ndarray, " models"]:
    """Start from the best model, and move one unit at a time between models while the mean error falls."""
    if errors.shape[1] > _MAX_ERROR_COUNT:
        errors = errors[:, np.random.default_rng(0).integers(errors.shape[1], size=_MAX_ERROR_COUNT)]
    model_count = len(errors)
    moves = (np.eye(model_count)[:, None] - np.eye(model_count)).reshape(-1, model_count)
    # On a tie the later, simpler model wins.
    units = np.eye(model_count)[model_count - 1 - (np.abs(errors) ** power).mean(1)[::-1].argmin()] * _WEIGHT_UNITS
    while True:
        options = [units, *(units + move for move in moves if move.any() and (units + move).min() >= 0)]
        scores = [(np.abs(option.astype(errors.dtype) @ errors) ** power).mean() for option in options]
        if min(scores) >= scores[0] * (1 - _MIN_RELATIVE_GAIN):
            return units / _WEIGHT_UNITS
        units = options[int(np.argmin(scores))]
