"""The configuration of a module around another model."""

from dataclasses import replace

import numpy as np
from pydantic import SerializeAsAny

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.models import protocols
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.protocols import EmbeddedInput, EmbeddingLookup, ModelConfig, ModelRequirements
from jaxts.models.variables import Variables, get_submodule_variables, set_submodule_variables
from jaxts.models.window_dataset import WindowDataset


class WrapperConfig(ModelConfig):
    """Passes every optional protocol on to the model `inner`, whose module is the submodule "inner"."""

    inner: SerializeAsAny[ModelConfig]

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        requirements = self.inner.get_requirements(spec)
        return replace(requirements, input_length=max(requirements.input_length, spec.lookback))

    @property
    def embedded_input(self) -> EmbeddedInput:
        return protocols.get_embedded_input(self.inner)

    def compute_embeddings(self, panel: Panel, origins: np.ndarray, spec: DataSpec) -> EmbeddingLookup | None:
        return protocols.compute_embeddings(self.inner, panel, origins, spec)

    def load_pretrained_variables(self, spec: DataSpec) -> Variables:
        return set_submodule_variables({}, "inner", protocols.load_pretrained_variables(self.inner, spec))

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        inner_variables = protocols.fit_closed_form(self.inner, get_submodule_variables(variables, "inner"), training)
        return set_submodule_variables(variables, "inner", inner_variables)

    def fit_output_layer(self, variables: Variables, training: WindowDataset) -> Variables:
        inner_variables = protocols.fit_output_layer(self.inner, get_submodule_variables(variables, "inner"), training)
        return set_submodule_variables(variables, "inner", inner_variables)

    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        return protocols.compute_diagnostics(self.inner, get_submodule_variables(variables, "inner"), dataset)


def get_network(model: ModelConfig) -> ModelConfig:
    """Return the model inside any wrappers."""
    return get_network(model.inner) if isinstance(model, WrapperConfig) else model


def replace_network(model: ModelConfig, network: ModelConfig) -> ModelConfig:
    """Return `network` inside the wrappers of `model`."""
    if not isinstance(model, WrapperConfig):
        return network
    return model.model_copy(update={"inner": replace_network(model.inner, network)})
