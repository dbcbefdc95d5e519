"""The choices that come before training: the lookback, the calendar, and settings that suit the table.

They are made on validation data with the linear model, which takes a moment to fit.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxts.data.calendars.features import Cycle
from jaxts.data.messages import quote_cell
from jaxts.data.sources import Source
from jaxts.data.splits import SHORTEST_LOOKBACK
from jaxts.data.windows import DataSpec, Windows
from jaxts.errors import JaxtsError
from jaxts.models.covariates import fit_covariates, remove_covariate_effects
from jaxts.models.least_squares import LeastSquares, Ridge, iterate_examples, set_default_ridge
from jaxts.models.protocols import SupportsDependencies, SupportsOutputHead
from jaxts.runtime.user_objects import is_reference
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.demand import profile_demand
from jaxts.tasks.forecasting.ensemble import AutoConfig, get_error_power, get_primary_model
from jaxts.training.config import TrainConfig

_RIDGE_PRIORS: dict[float, Any] = {1e-3: ["mean"]} | {strength: ["mean", "last"] for strength in (0.03, 0.3, 3)}
_RIDGES = [Ridge(strength=strength, towards=prior) for strength, priors in _RIDGE_PRIORS.items() for prior in priors]
_MAX_TRIAL_MULTIPLICATIONS = 2**33
_MAX_TRIAL_EXAMPLES = 2**13
_MAX_WINDOW_VALUES = 2**19
# Lookbacks that differ by less than this factor are not both tried.
_MIN_LOOKBACK_RATIO = 1.45
# A longer lookback, or the calendar, must lower the error by this fraction to be worth its cost.
_MIN_RELATIVE_GAIN = 0.003
# Training reads about this many values in each epoch, so its time does not grow with the table.
_VALUES_PER_EPOCH = 2**22


class _Trial(NamedTuple):
    error: float
    lookback: int
    calendar: bool
    ridge: Ridge


def resolve_defaults(
    config: ForecastConfig, source: Source, cycles: tuple[Cycle, ...] = ()
) -> tuple[ForecastConfig, ForecastData]:
    """Return `config` with every default resolved for `source`, and its data. Resolving it again changes nothing.

    Any `cycles` replace those that the calendar would have for this table.
    """
    data_config = config.data
    model = config.model
    train = config.train
    data = ForecastData.from_source(
        source,
        data_config.lookback or 1,
        data_config.horizon,
        data_config.calendar is not False,
        cycles,
        has_units=config.head == "negative_binomial",
    )
    data = data.with_time2vec(data_config.time2vec) if data_config.time2vec else data
    adapts_to_table = data_config.split == "horizon" or isinstance(model, AutoConfig)
    has_distribution = config.head != "point" or isinstance(model, SupportsOutputHead)
    if has_distribution:
        _validate_head(config, data)
    may_use_mean = config.point == "mean" or (adapts_to_table and not config.point)
    if may_use_mean and config.head == "point" and "loss" not in train.model_fields_set:
        demand = profile_demand(data)
        config = config.model_copy(update={"point": "mean"}) if demand.is_noisy else config
        if demand.is_intermittent and not has_distribution:  # A slow mover's median is 0, whatever its rate.
            train = train.with_defaults(loss="mse", monitor="mse")
    if is_reference(train.loss) or config.head != "point":
        # Selecting an epoch or an ensemble by MAE would undo a loss such as a quantile's.
        train = train.with_defaults(monitor="loss")
        model = get_primary_model(model)
    if adapts_to_table or data_config.lookback is None or data_config.calendar is None:
        max_lookback = model.get_requirements(data.spec).max_lookback
        lookbacks = [data_config.lookback] if data_config.lookback else _list_lookbacks(data, max_lookback)
        best = _find_best_trial(data, lookbacks, data_config.calendar, get_error_power(train))
        data = data.with_inputs(best.lookback, best.calendar)
        data_config = data_config.model_copy(update={"lookback": best.lookback, "calendar": best.calendar})
        model = set_default_ridge(model.resolve_defaults(data.spec), best.ridge) if adapts_to_table else model
    if isinstance(model, SupportsDependencies):
        model = model.pin_dependencies(data.table)
    requirements = model.get_requirements(data.spec)
    train = train.with_defaults(**requirements.training_defaults)
    train = _resolve_training_defaults(train, data.spec) if adapts_to_table else train
    data_config = data_config.with_defaults(scored_windows=requirements.max_scored_windows)
    if data_config.scored_windows:
        if data.stream:
            raise JaxtsError(
                "Prepared data is scored on every window, however slow that is. Set data.scored_windows=null."
            )
        data = replace(data, scored_window_count=data_config.scored_windows)
    return config.model_copy(update={"data": data_config, "model": model, "train": train}), data


def _validate_head(config: ForecastConfig, data: ForecastData) -> None:
    if isinstance(config.model, SupportsOutputHead):
        if config.head != "point" or is_reference(config.train.loss):
            raise JaxtsError(f"{config.model.name} has its own quantiles and loss. Leave head and train.loss out.")
    elif not get_primary_model(config.model).get_requirements(data.spec).is_trained:
        raise JaxtsError(
            f"head={config.head} needs a trained model, and {config.model.name} is not one. Leave head out: the "
            "quantiles of every model are calibrated."
        )
    if is_reference(config.train.loss):
        raise JaxtsError(f"head={config.head} has its own loss, so train.loss has no use. Remove one of them.")
    if data.spec.has_units and (is_negative := (data.targets.values < 0).any(0)).any():
        raise JaxtsError(
            f"head={config.head} is for counts, and {quote_cell(data.table.channels[is_negative.argmax()])} has "
            "negative values. Use head=student_t or head=quantile."
        )


def _list_lookbacks(data: ForecastData, max_lookback: int) -> list[int]:
    """Return whole seasons and multiples of the horizon that leave most series with plenty of training windows."""
    spec = data.spec
    starts, ends = data.split.get_row_range("train")
    lengths = ends - starts
    spare_lengths = np.sort(lengths[lengths >= spec.horizon + SHORTEST_LOOKBACK]) - spec.horizon
    length_limit = int(spare_lengths[len(spare_lengths) // 4] // 2) if len(spare_lengths) else 0
    max_lookback = max(min(max_lookback, _MAX_WINDOW_VALUES // spec.channels, length_limit), SHORTEST_LOOKBACK)
    season_multiples = [season * count for season in data.table.calendar.seasons for count in (1, 2, 4)]
    horizon_multiples = [max(spec.horizon, 4) * count for count in (1, 2, 4, 8, 16, 32)]
    lookbacks: list[int] = []
    for lookback in [*sorted(season_multiples), *horizon_multiples, max_lookback]:
        if lookback in season_multiples and spec.season > 1 and lookback < 16:
            lookback += 1  # One more step shows the change over a season.
        is_distinct = all(max(lookback / other, other / lookback) > _MIN_LOOKBACK_RATIO for other in lookbacks)
        if lookback <= max_lookback and is_distinct:
            lookbacks.append(lookback)
    return sorted(lookbacks)


def _find_best_trial(data: ForecastData, lookbacks: list[int], calendar: bool | None, power: int) -> _Trial:
    """Every trial is scored on the same windows: those that the longest lookback allows."""
    origins = data.with_inputs(lookbacks[-1], False).origins["validation"]
    windows = Windows(origins, data.table.bounds).sample_windows(max(16, _MAX_TRIAL_EXAMPLES // data.spec.channels))

    def select_simplest(trials: list[_Trial]) -> _Trial:
        return next(trial for trial in trials if trial.error <= min(trials).error * (1 + _MIN_RELATIVE_GAIN))

    best = select_simplest([_run_trial(data, lookback, bool(calendar), windows, power) for lookback in lookbacks])
    if calendar is None and data.spec.calendar:
        # The calendar may replace a long lookback.
        shorter_lookbacks = [lookback for lookback in lookbacks if lookback <= best.lookback][-2:]
        best = select_simplest(
            [best, *(_run_trial(data, lookback, True, windows, power) for lookback in shorter_lookbacks)]
        )
    return best


def _run_trial(data: ForecastData, lookback: int, calendar: bool, validation_windows: Windows, power: int) -> _Trial:
    data = data.with_inputs(lookback, calendar)
    training = data.create_dataset(Windows(data.origins["train"], data.table.bounds))
    effects = fit_covariates(training)
    regression = LeastSquares(remove_covariate_effects(training, effects), _MAX_TRIAL_MULTIPLICATIONS, np.float32)
    weights = np.hstack([regression.solve(*priors) for priors in _RIDGE_PRIORS.items()], dtype=np.float32)
    validation = remove_covariate_effects(data.create_dataset(validation_windows), effects)
    error_sums = np.zeros(len(_RIDGES))
    for inputs, targets, is_observed in iterate_examples(validation, np.float32):
        errors = np.abs((inputs @ weights).reshape(len(inputs), len(_RIDGES), -1) - targets[:, None]) ** power
        error_sums += errors.sum((0, 2), np.float64, where=True if is_observed is None else is_observed[:, None])
    return _Trial(float(error_sums.min()) ** (1 / power), lookback, calendar, _RIDGES[error_sums.argmin()])


def _resolve_training_defaults(train: TrainConfig, spec: DataSpec) -> TrainConfig:
    train = train.with_defaults(batch_size=int(np.clip(256 // spec.channels, 2, 32)))
    windows_per_epoch = _VALUES_PER_EPOCH // (spec.lookback * spec.channels)
    return train.with_defaults(
        steps_per_epoch=int(np.clip(windows_per_epoch // train.batch_size, 4, 200)),
        validation_windows=int(np.clip(windows_per_epoch, 16, 4096)),
        epochs=12,
        patience=3,
        monitor="mae",
        average=1.0,
        clip=1.0,
    )
