"""Covariates, the calendar and Time2Vec, for any model."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Float64

from jaxts.data.calendars.features import build_calendar_tables
from jaxts.data.windows import Batch, DataSpec, Targets
from jaxts.errors import JaxtsError
from jaxts.layers.initializers import uniform
from jaxts.layers.static_embedding import StaticEmbedding
from jaxts.layers.time2vec import Time2Vec
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.least_squares import iterate_examples, solve_ridge
from jaxts.models.periods import describe_learned_periods, format_steps
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import Variables
from jaxts.models.window_dataset import WindowDataset
from jaxts.models.wrappers import WrapperConfig

_HIDDEN_WIDTH = 16
_STATIC_INITIALIZER = nn.initializers.normal(0.25)
_MAX_FITTED_VALUES = 2**23
_MAX_LAGGED_FEATURES = 512


def compute_known_features(
    batch: Batch, spec: DataSpec, time2vec: Time2Vec | None = None
) -> Float[Any, "batch steps features"]:
    """Return all that is known over the horizon too, for a `batch` of NumPy or JAX arrays.

    Without the layer `time2vec`, the periods in `spec` give the features that it starts with.
    """
    xp = np if isinstance(batch.values, np.ndarray) else jnp
    features = [batch.covariates] if spec.future else []
    if spec.calendar and batch.calendar is not None:
        for index, table in enumerate(build_calendar_tables(spec.calendar)):
            if table.size:
                features.append(xp.take(table, batch.calendar[..., index], 0, mode="clip"))
    if time2vec is not None and batch.times is not None:
        features.append(time2vec(batch.times))
    elif spec.periods and batch.times is not None:
        turns = batch.times[..., None] / np.repeat(spec.periods, 2) + np.arange(2 * len(spec.periods)) % 2 / 4
        features.append((batch.times[..., None] / spec.span).astype(np.float32))
        features.append(xp.sin(2 * np.pi * (turns % 1).astype(np.float32)))
    return xp.concatenate(features, -1)


def compute_lagged_features(batch: Batch, spec: DataSpec) -> Float[Any, "batch features"]:
    """Return the latest values of the past-only columns, less their mean over the window."""
    assert batch.past is not None
    lag_count = max(1, min(2 * spec.horizon, _MAX_LAGGED_FEATURES // spec.past))
    return (batch.past - batch.past.mean(1, keepdims=True))[:, -lag_count:].reshape(len(batch.past), -1)


def _build_time2vec(spec: DataSpec, name: str | None = None) -> Time2Vec:
    return Time2Vec(2 * len(spec.periods), span=spec.span, periods=spec.periods, name=name)


class WithCovariates(nn.Module):
    """Subtracts the effect of known covariates from the history, lets `inner` forecast the rest, and adds it back.

    Past-only covariates add a linear term to the forecast. The embedding of a series' attributes changes the known
    effects, and adds a drift and a reversion to the window's mean. These small terms are always computed in float32.
    """

    inner: nn.Module
    spec: DataSpec

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> Float[Array, "batch horizon channels"]:
        if not isinstance(batch, Batch):
            raise JaxtsError(
                "This model also reads the calendar or covariates, so its input is a Batch, not an array. Use "
                "model.build_inputs(), or fit with calendar=False and no covariates."
            )
        spec = self.spec
        zeros = nn.initializers.zeros
        effect = jnp.zeros((len(batch.values), batch.values.shape[1] + spec.horizon, spec.channels))
        embedding = StaticEmbedding(spec.static, name="static")(jnp.asarray(batch.static)) if spec.static else None
        if spec.has_future_inputs:
            known = compute_known_features(batch, spec, _build_time2vec(spec, "time2vec") if spec.periods else None)
            effect += known @ self.param("known", zeros, (known.shape[-1], spec.channels))
            if embedding is not None:
                weight = self.param(
                    "static_known", _STATIC_INITIALIZER, (embedding.shape[-1], known.shape[-1], spec.channels)
                )
                effect += known @ jnp.tensordot(embedding, weight, 1)
        if spec.future:
            initializer = uniform(spec.future)
            hidden = nn.Dense(_HIDDEN_WIDTH, kernel_init=initializer, bias_init=initializer)(batch.covariates)
            if embedding is not None:
                hidden += nn.Dense(_HIDDEN_WIDTH, use_bias=False, name="static_hidden")(embedding)[:, None]
            effect += nn.Dense(spec.channels, kernel_init=zeros, use_bias=False)(nn.relu(hidden))
        history_effect, horizon_effect = jnp.split(effect, [batch.values.shape[1]], axis=1)
        history = batch.values - history_effect
        forecast = self.inner(batch._replace(values=history), train) + horizon_effect
        if embedding is not None:
            weight = self.param(
                "static_trend", _STATIC_INITIALIZER, (embedding.shape[-1], 2, spec.horizon, spec.channels)
            )
            drift, reversion = jnp.unstack(jnp.tensordot(embedding, weight, 1), axis=1)
            forecast += drift + reversion * (history[:, -1:] - history.mean(1, keepdims=True))
        if spec.past:
            lagged = compute_lagged_features(batch, spec)
            weight = self.param("lagged", zeros, (lagged.shape[-1], spec.horizon, spec.channels))
            forecast += jnp.tensordot(lagged, weight, 1)
        return forecast


def fit_covariates(training: WindowDataset) -> dict[str, np.ndarray]:
    """Return the linear effects "known" and "lagged", fitted to the `training` windows by least squares."""
    weights = {}
    if training.spec.has_future_inputs:
        weights["known"] = _fit_known_effects(training).astype(np.float32)
    if training.spec.past:
        weights["lagged"] = _fit_lagged_effects(remove_covariate_effects(training, weights)).astype(np.float32)
    return weights


def remove_covariate_effects(dataset: WindowDataset, weights: dict[str, np.ndarray]) -> WindowDataset:
    """Return the windows of `dataset` as the inner model sees them under the linear effects in `weights`."""

    def transform(batch: Batch, targets: Targets) -> tuple[Batch, Targets]:
        history = batch.values
        future = targets.values
        if "known" in weights:
            effect = np.tensordot(compute_known_features(batch, dataset.spec), weights["known"], 1)
            history = history - effect[:, : history.shape[1]]
            future = future - effect[:, history.shape[1] :]
        if "lagged" in weights:
            future = future - np.tensordot(compute_lagged_features(batch, dataset.spec), weights["lagged"], 1)
        return batch._replace(values=history), targets._replace(values=future)

    return dataset._replace(transform=transform)


def _fit_known_effects(training: WindowDataset) -> Float64[np.ndarray, "features channels"]:
    """Regress the changes within windows, so that a drifting level is not taken for an effect."""
    lookback, horizon, channels = training.spec[:3]
    dataset = training.sample_windows(max(64, _MAX_FITTED_VALUES // ((lookback + horizon) * (channels + 32))))
    gram: Any = 0.0
    cross: Any = 0.0
    for batch, targets in dataset.iterate_batches():
        inputs = np.asarray(compute_known_features(batch, training.spec), np.float64)
        outputs = np.concatenate([batch.values, targets.values], 1)
        is_used: np.ndarray = np.ones((*outputs.shape[:2], 1))
        if batch.mask is not None and targets.mask is not None:
            mask = np.concatenate([batch.mask, targets.mask], 1)
            is_used = (mask | ~mask.any(1, keepdims=True)).mean(2, keepdims=True) > 0.75
        window_means = (inputs * is_used).sum(1, keepdims=True) / np.maximum(is_used.sum(1, keepdims=True), 1)
        inputs = ((inputs - window_means) * is_used).reshape(-1, inputs.shape[-1])
        gram = gram + inputs.T @ inputs
        cross = cross + inputs.T @ outputs.reshape(len(inputs), -1)
    return solve_ridge(gram, cross, 1e-3)


def _fit_lagged_effects(training: WindowDataset) -> Float64[np.ndarray, "features horizon channels"]:
    """For each channel, regress jointly with its own lookback, and keep the covariates' part."""
    lookback, horizon, channels = training.spec[:3]
    window_size = (lookback + horizon) * channels + _MAX_LAGGED_FEATURES
    dataset = training.sample_windows(max(256, _MAX_FITTED_VALUES // window_size))
    lagged = np.concatenate([compute_lagged_features(batch, dataset.spec) for batch, _ in dataset.iterate_batches()])
    history, future = map(np.concatenate, zip(*(examples[:2] for examples in iterate_examples(dataset)), strict=True))
    weights = []
    for channel in range(channels):
        inputs = np.hstack([lagged, history[channel::channels]])
        solution = solve_ridge(inputs.T @ inputs, inputs.T @ future[channel::channels], inputs.shape[1] / len(inputs))
        weights.append(solution[: lagged.shape[1]])
    return np.stack(weights, -1)


class CovariatesConfig(WrapperConfig):
    """`WithCovariates` around the model `inner`."""

    name: str = "covariates"

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return WithCovariates(self.inner.build_module(spec, compute_dtype), spec)

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        weights = fit_covariates(training)
        variables = variables | {"params": variables["params"] | weights}
        return super().fit_closed_form(variables, remove_covariate_effects(training, weights))

    def fit_output_layer(self, variables: Variables, training: WindowDataset) -> Variables:
        return super().fit_output_layer(variables, remove_covariate_effects(training, variables["params"]))

    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        diagnostics = super().compute_diagnostics(variables, dataset)
        spec = dataset.spec
        if not spec.periods:
            return diagnostics
        waves = _build_time2vec(spec).compute_waves(variables["params"]["time2vec"])
        weights = variables["params"]["known"][-2 * len(spec.periods) :]
        format_period = partial(format_steps, dataset.panel.calendar)
        return describe_learned_periods("Learned periods", waves, weights, spec.span, True, format_period) | diagnostics


def add_covariates(model: ModelConfig, spec: DataSpec) -> ModelConfig:
    """Wrap `model` if `spec` has covariates, attributes, a calendar or periods, unless it reads covariates itself."""
    has_covariates = spec.past or spec.static or spec.has_future_inputs
    return CovariatesConfig(inner=model) if has_covariates and not model.get_requirements(spec).is_general else model
