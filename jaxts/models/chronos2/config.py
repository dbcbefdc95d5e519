"""Chronos-2's settings."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import jax.numpy as jnp
from jax.typing import DTypeLike
from pydantic import Field, PositiveInt, model_validator

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.errors import JaxtsError
from jaxts.layers.adaptation import PRETRAINED, Adaptation
from jaxts.layers.output_heads import OutputHead
from jaxts.models.chronos2.architecture import Architecture
from jaxts.models.chronos2.head import ArcsinhQuantileHead
from jaxts.models.chronos2.model import Chronos2
from jaxts.models.chronos2.weights import Checkpoint, load_weights
from jaxts.models.protocols import CpuHints, ModelConfig, ModelRequirements
from jaxts.models.variables import Variables

PUBLISHED_NAME = "amazon/chronos-2"
PUBLISHED_REVISION = "915ec4364a8c2ad819c5cbfaf17fb092943969b0"

# The products of scoring one part take about this many multiplications.
_SCORING_MULTIPLICATIONS = 2**40
_MIN_SCORED_WINDOWS = 8
_TOKENS_PER_MICROBATCH = 1024
_TOKENS_PER_STEP = 512
_SIZE_FIELDS = ("width", "layers", "heads", "feedforward")


class Chronos2Config(ModelConfig):
    """`Chronos2` with the weights of `checkpoint`. A run records their fingerprint, and accepts no others.

    Attributes:
        checkpoint: A name on the Hugging Face hub, or a directory.
        revision: Its revision on the hub; by default a fixed one for the published model.
        context: The number of steps that it reads; by default those of the longest series, up to the model's limit.
        finetune: Whether the pretrained weights are trained.
        lora_rank: The rank of their change, or 0 to train them in full.
        random_weights: Train a new network instead, with these `width`, `layers`, `heads` and `feedforward`.
    """

    name: str = "chronos2"
    checkpoint: str = Field(default=PUBLISHED_NAME, min_length=1)
    revision: str | None = None
    context: PositiveInt | None = None
    finetune: bool = False
    lora_rank: int = Field(default=8, ge=0, le=1024)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    random_weights: bool = False
    width: PositiveInt = 768
    layers: int = Field(default=12, ge=1, le=256)
    heads: PositiveInt = 12
    feedforward: PositiveInt = 3072
    fingerprint: str | None = None
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("checkpoint", "revision")

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width={self.width} must be a multiple of twice heads={self.heads}")
        for name in () if self.random_weights else _SIZE_FIELDS:
            if getattr(self, name) != getattr(Architecture(), name):
                raise ValueError(f"{name} needs random_weights=true; a checkpoint has its own sizes")
        return self

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> Chronos2:
        architecture = self._architecture
        if spec.horizon > (max_horizon := architecture.max_future_patches * architecture.patch):
            raise JaxtsError(
                f"horizon={spec.horizon:,} is out of range: Chronos-2 forecasts up to {max_horizon:,} steps."
            )
        return Chronos2(spec.horizon, architecture, self.dropout, adaptation=self._adaptation, dtype=compute_dtype)

    def get_output_head(self) -> OutputHead:
        return ArcsinhQuantileHead(self._architecture.levels)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        architecture = self._architecture
        context = min(self.context or architecture.context, architecture.context)
        token_count = _count_rows(spec) * (
            -(-context // architecture.patch) + 1 + -(-spec.horizon // architecture.patch)
        )
        block_size = architecture.width * (
            8 * architecture.heads * architecture.head_width + 2 * architecture.feedforward
        )
        window_count = _SCORING_MULTIPLICATIONS // (token_count * architecture.layers * block_size)
        window_count = max(_MIN_SCORED_WINDOWS, window_count)
        training_defaults = {
            "batch_size": min(32, max(2, _TOKENS_PER_STEP // token_count)),
            "validation_windows": window_count,
            "steps_per_epoch": 20,
            "epochs": 5,
            "patience": 2,
            "learning_rate": 1e-4 if self.lora_rank else 1e-5,
            "average": 0.0,
        }
        return ModelRequirements(
            context,
            is_trained=not self._adaptation.is_frozen,
            is_pretrained=not self.random_weights,
            is_general=True,
            max_scored_windows=window_count,
            training_defaults={} if self.random_weights else training_defaults,
            cpu_hints=CpuHints(has_thin_products=True, max_prediction_size=-(-_TOKENS_PER_MICROBATCH // token_count)),
        )

    def pin_dependencies(self, panel: Panel) -> Self:
        patch = self._architecture.patch
        context = self.context or min(patch * -(-int(panel.lengths.max()) // patch), self._architecture.context)
        if self.random_weights:
            return self.model_copy(update={"context": context})
        checkpoint = self._get_verified_checkpoint()
        directory = Path(checkpoint.name).expanduser()
        name = str(directory.absolute()) if directory.is_dir() else checkpoint.name
        pins = {"checkpoint": name, "revision": checkpoint.revision, "fingerprint": checkpoint.fingerprint}
        return self.model_copy(update=pins | {"context": context})

    def load_pretrained_variables(self, spec: DataSpec) -> Variables:
        if self.random_weights:
            return {}
        checkpoint = self._get_verified_checkpoint()
        has_one_row = _count_rows(spec) == 1 and self._adaptation.is_frozen
        return {PRETRAINED: load_weights(checkpoint, checkpoint.fingerprint, has_one_row)}

    @property
    def _adaptation(self) -> Adaptation:
        return Adaptation(not self.random_weights, self.finetune, self.lora_rank)

    @property
    def _architecture(self) -> Architecture:
        if not self.random_weights:
            return self._get_checkpoint().architecture
        return replace(Architecture(), head_width=self.width // self.heads, **self.model_dump(include={*_SIZE_FIELDS}))

    def _get_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.checkpoint, self.revision or (PUBLISHED_REVISION if self.checkpoint == PUBLISHED_NAME else None)
        )

    def _get_verified_checkpoint(self) -> Checkpoint:
        checkpoint = self._get_checkpoint()
        if self.fingerprint not in (None, checkpoint.fingerprint):
            raise JaxtsError(
                f"{self.checkpoint} is not the Chronos-2 that this model was fitted with. Restore those weights, or "
                "set model.fingerprint=null to fit a new model on these."
            )
        return checkpoint


def _count_rows(spec: DataSpec) -> int:
    return spec.channels + spec.past + spec.future
