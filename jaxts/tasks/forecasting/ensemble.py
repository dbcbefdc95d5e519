"""The ensemble of `model=auto`: its candidates, and the module that averages the selected ones."""

from collections.abc import Sequence
from typing import Self

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import SerializeAsAny

from jaxts.data.windows import Batch, DataSpec
from jaxts.models.baselines import ExponentialMeanConfig, LinearConfig, RepeatConfig, SeasonalNaiveConfig
from jaxts.models.covariates import add_covariates
from jaxts.models.mlp import MLPConfig
from jaxts.models.protocols import ModelConfig, ModelRequirements
from jaxts.models.scinet import SCINetConfig
from jaxts.models.variables import Variables, get_submodule_variables, set_submodule_variables
from jaxts.training.config import TrainConfig

_MAX_SEASONAL_CYCLES = 4
_HALF_LIVES = (4, 16, 64)


class Blend(nn.Module):
    """The mean of `members` with `weights`. Each member sees the last of its `input_lengths` steps."""

    members: tuple[nn.Module, ...]
    input_lengths: tuple[int, ...]
    weights: tuple[float, ...]

    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)

        def apply_member(member: nn.Module, input_length: int, weight: float) -> Array:
            member_batch = batch.drop_first_steps(batch.values.shape[1] - input_length)
            return weight * member(member_batch if inputs is batch else member_batch.values, train)

        return sum(map(apply_member, self.members, self.input_lengths, self.weights))  # type: ignore[return-value]


def combine_member_variables(member_variables: list[Variables]) -> Variables:
    """Return the variables of a `Blend`, from those of each member."""
    variables: Variables = {}
    for index, submodule_variables in enumerate(member_variables):
        variables = set_submodule_variables(variables, f"members_{index}", submodule_variables)
    return variables


def get_member_variables(variables: Variables, index: int) -> Variables:
    """Return the variables of one member of a `Blend`."""
    return get_submodule_variables(variables, f"members_{index}")


class BlendConfig(ModelConfig):
    """A `Blend` of `members` that are already fitted, and that read no embeddings."""

    name: str = "blend"
    members: tuple[SerializeAsAny[ModelConfig], ...]
    weights: tuple[float, ...]

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        modules = tuple(member.build_module(spec, compute_dtype) for member in self.members)
        return Blend(modules, self._get_input_lengths(spec), self.weights)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        return ModelRequirements(max(self._get_input_lengths(spec)))

    def _get_input_lengths(self, spec: DataSpec) -> tuple[int, ...]:
        return tuple(member.get_requirements(spec).input_length for member in self.members)


class AutoConfig(ModelConfig):
    """Blends SCINet, a dense network, the linear model and the naive forecasts on validation data."""

    name: str = "auto"
    scinet: SCINetConfig = SCINetConfig()
    mlp: MLPConfig = MLPConfig()
    linear: LinearConfig = LinearConfig()

    def resolve_defaults(self, spec: DataSpec) -> Self:
        return self.model_copy(update={"scinet": self.scinet.resolve_defaults(spec)})

    def get_ensemble_candidates(self, spec: DataSpec, seasons: Sequence[int], row_count: int) -> dict[str, ModelConfig]:
        """Return the models to fit beside SCINet, for these `seasons` and a longest training part of `row_count`."""
        candidates = {
            "mlp": add_covariates(self.mlp, spec),
            "tuned linear": add_covariates(self.linear, spec),
            "repeat": RepeatConfig(),
        }
        for season in seasons:
            cycles = min(min(row_count, self.get_requirements(spec).max_lookback) // season, _MAX_SEASONAL_CYCLES)
            if cycles:
                candidates[f"seasonal naive ({season} steps)"] = SeasonalNaiveConfig(season=season)
            if cycles > 1:
                candidates[f"seasonal mean ({season} steps)"] = SeasonalNaiveConfig(season=season, cycles=cycles)
        return candidates


def list_smoothing_candidates(row_count: int) -> dict[str, ModelConfig]:
    """Return means that reach beyond a short lookback, for series that have up to `row_count` rows."""
    return {
        f"exponential mean ({half_life} steps)": ExponentialMeanConfig(
            half_life=half_life, length=min(4 * half_life, row_count)
        )
        for half_life in _HALF_LIVES
        if half_life <= row_count
    }


def get_error_power(config: TrainConfig) -> int:
    """Return the power of the errors by which inputs and members are selected: 2 for a forecast of the mean."""
    return 2 if config.loss == config.monitor == "mse" else 1


def get_primary_model(model: ModelConfig) -> ModelConfig:
    """Return the model whose training a run of `model` shows and checkpoints."""
    return model.scinet if isinstance(model, AutoConfig) else model
