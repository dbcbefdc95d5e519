"""Forecasting by ridge regression on BTSF's frozen features."""

from dataclasses import replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import Field, PositiveFloat

from jaxts.data.windows import Batch, DataSpec
from jaxts.kernels.compilation import compile_function
from jaxts.layers.instance_norm import compute_moments
from jaxts.models.btsf.config import EncoderSettings
from jaxts.models.btsf.diagnostics import build_regression_probe, describe_features
from jaxts.models.btsf.model import BTSF
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.least_squares import regress_on_features
from jaxts.models.protocols import ModelConfig, ModelRequirements
from jaxts.models.variables import FEATURES, FROZEN, Variables, get_submodule_variables
from jaxts.models.window_dataset import WindowDataset

# The regression sees at most this many windows of single channels, and this many of their steps.
_MAX_EXAMPLES = 2**15
_MAX_STEPS = 2**21
_CHUNK_SIZE = 32


class BTSFForecaster(nn.Module):
    """Encodes each channel's standardized window, and maps its features to the standardized `horizon`.

    Only the `encoder` is trained, by its own loss. The map is frozen, and `BTSFConfig.fit_output_layer` sets it.
    """

    encoder: BTSF
    horizon: int

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        values, mean, standard_deviation = _standardize(jax.lax.stop_gradient(batch.values))
        features = self.encoder(batch._replace(values=values), train).reshape(len(values), values.shape[-1], -1)
        self.sow("intermediates", FEATURES, features)
        weight = self.variable(FROZEN, "weight", jnp.zeros, (features.shape[-1], self.horizon)).value
        bias = self.variable(FROZEN, "bias", jnp.zeros, (self.horizon,)).value
        forecast = jnp.dot(features - 0.5, weight, precision="highest") + bias
        return forecast.swapaxes(1, 2) * standard_deviation + mean


class BTSFConfig(EncoderSettings, ModelConfig):
    """The fields of `BTSF`, and the `ridge` strength of the regression on its features."""

    name: str = "btsf"
    bins: int = Field(default=4, ge=1, le=256)
    width: int = Field(default=48, ge=2, le=4096)
    group: int = Field(default=8, ge=2, le=4096)
    ridge: PositiveFloat = 0.3

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> BTSFForecaster:
        encoder = self.resolve_sizes(spec.lookback).build_encoder(present=True, separate=True, dtype=compute_dtype)
        return BTSFForecaster(encoder, spec.horizon)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        requirements = self.get_pretraining_requirements(spec.lookback, spec.channels)
        training_defaults = {**requirements.training_defaults, "patience": 1}
        return replace(requirements, max_lookback=336, training_defaults=training_defaults)

    def fit_output_layer(self, variables: Variables, training: WindowDataset) -> Variables:
        """Errors count in the data's units, so a window weighs as much as its variance."""
        example_count = min(_MAX_EXAMPLES, _MAX_STEPS // training.spec.lookback)
        history, future, standard_deviation = _sample_channels(training, example_count)
        padded = np.pad(history, ((0, -len(history) % _CHUNK_SIZE), (0, 0), (0, 0)))
        chunks = padded.reshape(-1, _CHUNK_SIZE, *history.shape[1:])
        encoder = self._build_channel_encoder(training.spec)
        features = np.asarray(_encode_chunks(encoder, get_submodule_variables(variables, "encoder"), chunks))
        features = features.reshape(len(padded), -1)[: len(history)]
        weight, bias = regress_on_features(features - 0.5, future, self.ridge, np.square(standard_deviation))
        return variables | {FROZEN: {"weight": weight, "bias": bias}}

    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        history, future, _ = _sample_channels(dataset, 256)
        encoder = self._build_channel_encoder(dataset.spec)
        find_errors = build_regression_probe(np.nan_to_num(future))
        return describe_features(encoder, get_submodule_variables(variables, "encoder"), Batch(history), find_errors)

    def _build_channel_encoder(self, spec: DataSpec) -> BTSF:
        return self.build_module(spec).encoder.clone(negatives="instances")


def _standardize(values: Any) -> tuple[Any, Any, Any]:
    mean, standard_deviation = compute_moments(values, axis=1)
    return (values - mean) / standard_deviation, mean, standard_deviation


@compile_function
def _encode_chunks(encoder: BTSF, variables: Variables, chunks: Array) -> Array:
    return jax.lax.map(partial(encoder.apply, variables), chunks)


def _sample_channels(dataset: WindowDataset, example_count: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return about `example_count` standardized windows of one channel, their futures and their deviations."""
    dataset = dataset.sample_windows(max(example_count // dataset.spec.channels, min(example_count, 256)))
    random = np.random.default_rng(0)
    fraction = example_count / (len(dataset.windows) * dataset.spec.channels)
    examples = []
    for batch, targets in dataset.iterate_batches():
        history, mean, scale = _standardize(batch.values)
        future = np.where(True if targets.mask is None else targets.mask, (targets.values - mean) / scale, np.nan)
        window, channel = np.nonzero((random.random(mean[:, 0].shape) < fraction) & np.isfinite(future).any(1))
        examples.append((history[window, :, channel, None], future[window, :, channel], scale[window, 0, channel]))
    history, future, scale = map(np.concatenate, zip(*examples, strict=True))
    return history, future, scale
