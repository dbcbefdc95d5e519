"""The simple forecasts that every run is scored beside. They are always computed in float32."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import PositiveInt

from jaxts.data.windows import Batch, DataSpec
from jaxts.models.least_squares import Ridge, fit_least_squares
from jaxts.models.protocols import ModelConfig, ModelRequirements
from jaxts.models.variables import Variables
from jaxts.models.window_dataset import WindowDataset


class SeasonalNaive(nn.Module):
    """Repeats the last `season` steps over the `horizon`, or the mean of several such `cycles`."""

    horizon: int
    season: int = 1
    cycles: int = 1

    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        steps = np.arange(self.horizon) % self.season - self.season * np.arange(1, self.cycles + 1)[:, None]
        return Batch.from_inputs(inputs).values[:, steps].mean(1)


class ExponentialMean(nn.Module):
    """Repeats the mean of the observed values over the `horizon`, with weights that halve every `half_life` steps."""

    horizon: int
    half_life: int

    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        step_count = batch.values.shape[1]
        weights = jnp.broadcast_to(0.5 ** (np.arange(step_count)[::-1, None] / self.half_life), batch.values.shape)
        if batch.mask is not None:
            weights *= batch.mask + 1e-6
        weights *= batch.is_in_series[..., None]
        return jnp.average(batch.values, 1, weights, keepdims=True).repeat(self.horizon, 1)


class Linear(nn.Module):
    """One map for all channels, from a window less its mean, and its deviation, to the `horizon` less that mean."""

    horizon: int

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        values = Batch.from_inputs(inputs).values
        mean = values.mean(1, keepdims=True)
        features = jnp.concatenate([values - mean, values.std(1, keepdims=True)], axis=1)
        weights = self.param("weights", nn.initializers.zeros, (features.shape[1], self.horizon))
        return jnp.einsum("btc,th->bhc", features, weights, precision="highest") + mean


class RepeatConfig(ModelConfig):
    """Repeats the last value."""

    name: str = "repeat"

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return SeasonalNaive(spec.horizon)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        return ModelRequirements(input_length=1, is_trained=False)


class SeasonalNaiveConfig(ModelConfig):
    """The fields of `SeasonalNaive`. `season` follows from the frequency by default, and may exceed the lookback."""

    name: str = "seasonal_naive"
    season: PositiveInt | None = None
    cycles: PositiveInt = 1

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return SeasonalNaive(spec.horizon, self.season or spec.season, self.cycles)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        return ModelRequirements((self.season or spec.season) * self.cycles, is_trained=False)


class ExponentialMeanConfig(ModelConfig):
    """`ExponentialMean` of the last `length` steps."""

    name: str = "exponential_mean"
    half_life: PositiveInt
    length: PositiveInt

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return ExponentialMean(spec.horizon, self.half_life)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        return ModelRequirements(self.length, is_trained=False)


class LinearConfig(ModelConfig):
    """`Linear`, fitted by least squares under `ridge`."""

    name: str = "linear"
    ridge: Ridge = Ridge()

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return Linear(spec.horizon)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        return ModelRequirements(spec.lookback, is_trained=False)

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        return {"params": {"weights": fit_least_squares(training, self.ridge).astype(np.float32)}}
