"""What a model tells the rest of the package about itself: three methods, and optional protocols.

Each optional protocol comes with a function that calls it, or that does nothing for a model without it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.layers.output_heads import OutputHead
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.variables import Variables
from jaxts.models.window_dataset import WindowDataset
from jaxts.runtime.config import BaseConfig
from jaxts.text.precision import Precision

EmbeddedInput = Literal["values", "text"] | None
EmbeddingLookup = Callable[[np.ndarray], np.ndarray]


class CpuHints(NamedTuple):
    """How a batch is best divided on a CPU.

    Attributes:
        microbatch_size: The number of examples, or of contrastive groups, whose activations fit the cache.
        has_thin_products: Whether the work is stacks of matrix products with few columns.
        min_prediction_size: The fewest windows to predict at a time. Large weights are copied for each product.
        max_prediction_size: The most windows to predict at a time.
    """

    microbatch_size: int | None = None
    has_thin_products: bool = False
    min_prediction_size: int = 1
    max_prediction_size: int = 64


@dataclass(frozen=True)
class ModelRequirements:
    """What a model needs of the data and of the trainer.

    Attributes:
        input_length: The number of steps that the module is given.
        embedded_length: The number of steps that its embeddings are computed from, if that is more.
        max_lookback: The longest lookback to try when it is chosen on validation data.
        is_trained: Whether the parameters take gradient steps.
        is_pretrained: Whether the initial weights forecast already, and so compete with those of each epoch.
        is_general: Whether the module reads covariates and series shorter than `input_length` by itself.
        max_scored_windows: For a slow model, the default of `data.scored_windows`.
        contrastive_group_size: The number of examples that the loss compares, which must share a device.
        training_defaults: Settings of `train` that apply unless the user gives others.
        cpu_hints: How to divide a batch on a CPU.
    """

    input_length: int
    embedded_length: int = 0
    max_lookback: int = 1024
    is_trained: bool = True
    is_pretrained: bool = False
    is_general: bool = False
    max_scored_windows: int | None = None
    contrastive_group_size: int = 1
    training_defaults: Mapping[str, Any] = field(default_factory=dict)
    cpu_hints: CpuHints = field(default_factory=CpuHints)

    @property
    def history_length(self) -> int:
        """The number of steps that a forecast depends on."""
        return max(self.input_length, self.embedded_length)


class ModelConfig(BaseConfig):
    """The settings of a forecasting model. Only `build_module` must be defined."""

    name: str

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        """Return a module that maps a `Batch` and `train` to [batch, horizon, channels].

        Args:
            spec: The sizes of the data.
            compute_dtype: The module's `dtype`. Its parameters must not depend on it.
        """
        raise NotImplementedError

    def resolve_defaults(self, spec: DataSpec) -> Self:
        """Return a copy in which the settings that the user left out suit a table with the sizes in `spec`."""
        return self

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        """Return what the model needs for data with the sizes in `spec`."""
        return ModelRequirements(spec.lookback)


@runtime_checkable
class SupportsClosedFormFit(Protocol):
    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        """Return the initial `variables`, with those set that follow from the `training` windows."""


@runtime_checkable
class SupportsOutputLayerFit(Protocol):
    def fit_output_layer(self, variables: Variables, training: WindowDataset) -> Variables:
        """Return trained `variables`, with a frozen output layer fitted to the `training` windows."""


@runtime_checkable
class SupportsOutputHead(Protocol):
    def get_output_head(self) -> OutputHead:
        """Return the meaning of the module's output, which has a last axis of parameters."""


@runtime_checkable
class SupportsEmbeddings(Protocol):
    @property
    def embedded_input(self) -> EmbeddedInput:
        """What a language model reads before training: each window's values, `Panel.known_text`, or nothing."""

    def compute_embeddings(self, panel: Panel, origins: np.ndarray, spec: DataSpec) -> EmbeddingLookup | None:
        """Embed the windows of `panel` at `origins`, and return a function from origins to `Batch.embeddings`."""


@runtime_checkable
class SupportsEmbeddingPrecision(Protocol):
    @property
    def embedding_precision(self) -> Precision:
        """The precision of the language model. `pin_dependencies` replaces "auto" with that of the platform."""

    def with_default_precision(self, precision: Precision) -> Any:
        """Return a copy in which `precision` replaces an `embedding_precision` of "auto"."""


@runtime_checkable
class SupportsText(Protocol):
    def describe_text(self, panel: Panel) -> list[str]:
        """Return notes for the user on how the text of `panel` was read."""


@runtime_checkable
class SupportsPretrainedWeights(Protocol):
    def load_pretrained_variables(self, spec: DataSpec) -> Variables:
        """Return frozen variables from external files, under `PRETRAINED`. They are never saved with the model."""


@runtime_checkable
class SupportsDependencies(Protocol):
    def pin_dependencies(self, panel: Panel) -> Any:
        """Return a copy that records the hash of each external file that the model needs for `panel`."""


@runtime_checkable
class SupportsDiagnostics(Protocol):
    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        """Return figures of the model's behavior on some windows of `dataset`, by title."""


def fit_closed_form(model: ModelConfig, variables: Variables, training: WindowDataset) -> Variables:
    """See `SupportsClosedFormFit`."""
    return model.fit_closed_form(variables, training) if isinstance(model, SupportsClosedFormFit) else variables


def fit_output_layer(model: ModelConfig, variables: Variables, training: WindowDataset) -> Variables:
    """See `SupportsOutputLayerFit`."""
    return model.fit_output_layer(variables, training) if isinstance(model, SupportsOutputLayerFit) else variables


def get_embedded_input(model: ModelConfig) -> EmbeddedInput:
    """See `SupportsEmbeddings`."""
    return model.embedded_input if isinstance(model, SupportsEmbeddings) else None


def compute_embeddings(model: ModelConfig, panel: Panel, origins: np.ndarray, spec: DataSpec) -> EmbeddingLookup | None:
    """See `SupportsEmbeddings`."""
    return model.compute_embeddings(panel, origins, spec) if isinstance(model, SupportsEmbeddings) else None


def load_pretrained_variables(model: ModelConfig, spec: DataSpec) -> Variables:
    """See `SupportsPretrainedWeights`."""
    return model.load_pretrained_variables(spec) if isinstance(model, SupportsPretrainedWeights) else {}


def compute_diagnostics(model: ModelConfig, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
    """See `SupportsDiagnostics`."""
    return model.compute_diagnostics(variables, dataset) if isinstance(model, SupportsDiagnostics) else {}
