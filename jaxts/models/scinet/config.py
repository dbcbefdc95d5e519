"""SCINet's settings."""

from typing import ClassVar, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from jaxts.data.windows import DataSpec
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.least_squares import Ridge, fit_least_squares
from jaxts.models.protocols import CpuHints, ModelConfig, ModelRequirements
from jaxts.models.scinet.entropy import describe_entropy
from jaxts.models.scinet.model import STAGES, SCINet
from jaxts.models.variables import Variables, collect_intermediates, compute_intermediates
from jaxts.models.window_dataset import WindowDataset

# The number of hidden values of one pair of filters that a core's cache holds well.
_CACHED_VALUE_COUNT = 80_000
# The weights of a network that mixes channels grow with their square.
_MAX_MIXED_CHANNELS = 12
_ENTROPY_VALUE_COUNT = 2**19


class SCINetConfig(ModelConfig):
    """The fields of `SCINet`. `groups="channels"` gives each channel filters of its own.

    `start="linear"` is not in the paper: training begins from the least-squares forecast under `ridge`.
    With `entropy`, the report gives the permutation entropy before and after the tree.
    """

    name: str = "scinet"
    expansion: PositiveFloat = Field(default=4.0, le=1024)
    levels: int = Field(default=3, ge=1, le=10)
    stacks: int = Field(default=1, ge=1, le=64)
    kernel: int = Field(default=5, ge=1, le=64)
    groups: PositiveInt | Literal["channels"] = 1
    dropout: float = Field(default=0.5, ge=0, lt=1)
    instance_norm: bool = True
    keep: NonNegativeInt = 0
    interaction: bool = True
    shared_filters: bool = False
    residual: bool = True
    decoder: bool = True
    signs: Literal["+-", "-+", "++", "--"] = "+-"
    independent: bool = False
    start: Literal["random", "linear"] = "random"
    ridge: Ridge = Ridge()
    entropy: bool = False
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("entropy",)

    @property
    def _can_start_linear(self) -> bool:
        return self.instance_norm and self.decoder and self.interaction and self.stacks == 1

    @model_validator(mode="after")
    def _validate_start(self) -> Self:
        if self.start == "linear" and not self._can_start_linear:
            raise ValueError("start=linear needs instance_norm, a decoder, interaction and one stack; set start=random")
        return self

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        fields = self.model_dump(exclude={"name", "groups", "start", "ridge", "entropy"})
        return SCINet(spec.horizon, groups=self._get_group_count(spec), dtype=compute_dtype, **fields)

    def resolve_defaults(self, spec: DataSpec) -> Self:
        independent = spec.channels > _MAX_MIXED_CHANNELS or spec.channels == 1
        return self.with_defaults(
            independent=independent,
            expansion=16.0 if independent else max(4.0, 16 // spec.channels),
            dropout=0.1 if independent else 0.5,
            levels=int(np.clip(np.log2(spec.lookback) - 1, 1, 3)),
            start="linear" if self._can_start_linear else "random",
        )

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        hidden_count = spec.lookback * spec.channels / self._get_group_count(spec) * max(self.expansion, 2)
        min_size = -(-8 // spec.channels) if self.independent else 8
        microbatch_size = max(min_size, int(_CACHED_VALUE_COUNT / hidden_count))
        has_thin_products = not self.independent and spec.channels > self._get_group_count(spec)
        return ModelRequirements(spec.lookback, cpu_hints=CpuHints(microbatch_size, has_thin_products))

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        """Start as the linear baseline: zero filters make the tree an identity, and the decoder is fitted."""
        if self.start == "random":
            return variables
        params = variables["params"]
        lookback = training.spec.lookback
        weights = fit_least_squares(training, self.ridge)
        # With a bias of one, the normalized input sums to the lookback, which carries the weight of the deviation.
        decoder = (weights[:-1] - weights[:-1].mean(0) + weights[-1] / lookback).T
        decoder += 1 / lookback  # Reversing the norm subtracts that bias again.
        tree = {name: value if "first" in name else 0 * value for name, value in params["tree0"].items()}
        norm = params["norm"] | {"bias": np.ones_like(params["norm"]["bias"])}
        return {"params": {"norm": norm, "tree0": tree, "decoder0": (decoder / (1 + self.residual)).astype(np.float32)}}

    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        if not self.entropy:
            return {}
        spec = dataset.spec
        batch = dataset.sample_batch(max(8, _ENTROPY_VALUE_COUNT // (spec.lookback * spec.channels)))
        stages = collect_intermediates(compute_intermediates(self.build_module(spec), variables, batch), STAGES)[0]
        return {"Permutation entropy": describe_entropy(*map(np.asarray, stages))}

    def _get_group_count(self, spec: DataSpec) -> int:
        return (1 if self.independent else spec.channels) if self.groups == "channels" else self.groups
