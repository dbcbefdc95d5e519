"""BTSF as the encoder of a classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from pydantic import Field, PositiveFloat

from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.windows import Batch
from jaxts.models.btsf.config import EncoderSettings
from jaxts.models.btsf.diagnostics import describe_features
from jaxts.models.btsf.model import BTSF
from jaxts.models.classifiers import ClassifierConfig, FindProbeErrors
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.protocols import ModelRequirements
from jaxts.models.variables import Variables

_MAX_TRAINING_LENGTH = 4096


class BTSFClassifierConfig(EncoderSettings, ClassifierConfig):
    """The fields of `BTSF`, whose features a linear probe classifies."""

    name: str = "btsf"
    dropout: float = Field(default=0.1, ge=0, lt=1)
    temperature: PositiveFloat = 0.2
    is_supervised: ClassVar[bool] = False

    def build_module(self, class_count: int, compute_dtype: DTypeLike = jnp.float32) -> BTSF:
        return self.build_encoder(dtype=compute_dtype)

    def resolve_defaults(self, cases: SeriesDataset) -> Self:
        return self.resolve_sizes(self.get_requirements(cases).input_length)

    def get_requirements(self, cases: SeriesDataset) -> ModelRequirements:
        # Every batch is padded to this length, so a few very long cases must not set it.
        length = int(min(cases.lengths.max(), 2 * np.quantile(cases.lengths, 0.9), _MAX_TRAINING_LENGTH))
        # On a few hundred series, longer or faster training lowers the probe's accuracy.
        requirements = self.get_pretraining_requirements(length, max_steps_per_epoch=20)
        return replace(requirements, training_defaults={**requirements.training_defaults, "learning_rate": 1e-4})

    def compute_diagnostics(
        self, variables: Variables, batch: Batch, labels: Sequence[str], find_errors: FindProbeErrors
    ) -> dict[str, Diagnostic]:
        return describe_features(self.build_encoder(), variables, batch, find_errors, labels)
