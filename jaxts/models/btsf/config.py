"""BTSF's settings, which all its tasks share."""

from typing import Any, Self

from pydantic import Field, PositiveFloat

from jaxts.models.btsf.contrast import Negatives, Views
from jaxts.models.btsf.encoders import compute_receptive_field
from jaxts.models.btsf.model import BTSF, Fusion
from jaxts.models.protocols import CpuHints, ModelRequirements
from jaxts.runtime.config import BaseConfig

_BLOCK_COUNTS = range(3, 7)
_MAX_SEGMENT_LENGTH = 512
# An epoch reads at most about this many steps of series, so that its time does not grow with their length.
_SERIES_STEPS_PER_EPOCH = 2**18


class EncoderSettings(BaseConfig):
    """The fields of `BTSF`. `blocks` and `segment` follow from the length of the series unless they are given."""

    width: int = Field(default=64, ge=2, le=4096)
    blocks: int | None = Field(default=None, ge=0, le=12)
    bins: int = Field(default=2, ge=1, le=256)
    bands: int = Field(default=4, ge=1, le=256)
    segment: int | None = Field(default=None, ge=1, le=4096)
    fusion: Fusion = "bilinear"
    loops: int = Field(default=3, ge=0, le=32)
    rank: int | None = Field(default=None, ge=1, le=4096)
    views: Views = "dropout"
    dropout: float = Field(default=0.03, ge=0, lt=1)
    negatives: Negatives = "instances"
    group: int = Field(default=16, ge=2, le=4096)
    temperature: PositiveFloat = 0.05

    def resolve_sizes(self, length: int) -> Self:
        """Return a copy with enough blocks to see half of a series of `length` steps at once, and a segment for it."""
        sufficient_counts = (count for count in _BLOCK_COUNTS if 2 * compute_receptive_field(count) >= length)
        sizes = {"blocks": next(sufficient_counts, _BLOCK_COUNTS[-1]), "segment": min(length, _MAX_SEGMENT_LENGTH)}
        return self.model_copy(update={name: size for name, size in sizes.items() if getattr(self, name) is None})

    def build_encoder(self, **fields: Any) -> BTSF:
        """Return the module with these settings and further `fields`."""
        return BTSF(**self.model_dump(include=set(EncoderSettings.model_fields), exclude_none=True), **fields)

    def get_pretraining_requirements(
        self, length: int, series_count: int = 1, max_steps_per_epoch: int = 40
    ) -> ModelRequirements:
        """Return what contrastive training needs, on examples of `series_count` series of `length` steps."""
        batch_size = 2 * self.group
        affordable_steps = _SERIES_STEPS_PER_EPOCH // (batch_size * length * series_count)
        training_defaults = {
            "batch_size": batch_size,
            "learning_rate": 3e-4,
            "epochs": 3,
            "steps_per_epoch": max(2, min(max_steps_per_epoch, affordable_steps)),
            "average": 0.0,
        }
        return ModelRequirements(
            length, contrastive_group_size=self.group, training_defaults=training_defaults, cpu_hints=CpuHints(1)
        )
