"""What a classifier of whole series tells the rest of the package about itself."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol, Self, runtime_checkable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.windows import Batch
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.protocols import ModelRequirements
from jaxts.models.variables import Variables
from jaxts.runtime.config import BaseConfig

FindProbeErrors = Callable[[np.ndarray], np.ndarray]
"""Fits a linear probe to some features of a batch, and returns a mask of the examples that it gets wrong."""


class ClassifierConfig(BaseConfig):
    """The settings of a classifier, with the three methods of a `ModelConfig`.

    If `is_supervised`, the module maps a `Batch` to logits. Otherwise it maps it to features and sows its own loss, and
    a linear probe classifies those features.
    """

    name: str
    is_supervised: ClassVar[bool] = True

    def build_module(self, class_count: int, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        """Return the module for `class_count` classes, with `compute_dtype` as its `dtype`."""
        raise NotImplementedError

    def resolve_defaults(self, cases: SeriesDataset) -> Self:
        """Return a copy with the settings that follow from the training `cases`."""
        return self

    def get_requirements(self, cases: SeriesDataset) -> ModelRequirements:
        """Return what training on `cases` needs. A case that is longer than the `input_length` is cut."""
        return ModelRequirements(int(cases.lengths.max()))

    def compute_diagnostics(
        self, variables: Variables, batch: Batch, labels: Sequence[str], find_errors: FindProbeErrors
    ) -> dict[str, Diagnostic]:
        """Return figures of the model's behavior on `batch`, whose classes are `labels`, by title."""
        return {}


@runtime_checkable
class SupportsEventTimes(Protocol):
    """A classifier whose rows keep their own times, instead of going onto a regular grid."""

    @property
    def time_origin(self) -> float:
        """The time from which an exported model's inputs count."""

    def compute_times(self, cases: SeriesDataset) -> np.ndarray:
        """Return `Batch.times` for each row of `cases`."""

    def compute_example_times(self, times: Array) -> Array:
        """Do the same in JAX, from one case's `times` less `time_origin`."""
