"""A module with its variables, trained on whole series and applied to any others."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import flax.linen as nn
import numpy as np

from jaxts.data.scaling import Scaler
from jaxts.data.series_dataset import SeriesArrays, SeriesDataset, SeriesExamples, SeriesSlices
from jaxts.data.windows import Batch
from jaxts.evaluation.mapping import ExampleMapper
from jaxts.models.classifiers import ClassifierConfig, SupportsEventTimes
from jaxts.models.variables import Variables
from jaxts.runtime.devices import choose_mesh
from jaxts.tasks.classification.config import ClassificationConfig
from jaxts.tasks.classification.loss import ClassificationLoss
from jaxts.training.config import TrainConfig
from jaxts.training.initialization import count_parameters, initialize_variables
from jaxts.training.problem import TrainingProblem

# Below this many steps in all, padding costs less than compiling for a shorter length.
_MAX_PADDED_STEPS = 2**19


def resolve_defaults(
    config: ClassificationConfig, cases: SeriesDataset, scaled_cases: SeriesDataset | None = None
) -> ClassificationConfig:
    """Resolve every default for the training `cases`. What the model learns from data comes from `scaled_cases`."""
    model = config.model.resolve_defaults(scaled_cases or cases)
    train = config.train.with_defaults(**model.get_requirements(cases).training_defaults)
    return config.model_copy(update={"model": model, "train": train})


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """A classifier's or an encoder's network, with the scaler of its inputs."""

    model: ClassifierConfig
    class_count: int
    scaler: Scaler
    variables: Variables

    @classmethod
    def from_cases(cls, model: ClassifierConfig, cases: SeriesDataset, class_count: int, seed: int) -> Self:
        """Return the untrained network, with a scaler fitted to `cases`."""
        network = cls(model, class_count, Scaler.from_arrays([cases.values]), {})
        example = network.build_batch(cases.select(np.arange(1)), 2)
        return network.replace_variables(initialize_variables(network.module, example, seed))

    @property
    def module(self) -> nn.Module:
        """The Flax module."""
        return self.model.build_module(self.class_count)

    def replace_variables(self, variables: Variables) -> Self:
        """Return the network with other `variables`."""
        return replace(self, variables=variables)

    def build_rows(self, cases: SeriesDataset) -> SeriesArrays:
        """Return `cases` as the module sees them."""
        times = self.model.compute_times(cases) if isinstance(self.model, SupportsEventTimes) else None
        return SeriesArrays(cases.standardize(self.scaler), times)

    def build_batch(self, cases: SeriesDataset, length: int) -> Batch:
        """Return `cases` as one batch, cut or padded to `length`."""
        return self.build_rows(cases).gather(SeriesSlices.from_dataset(cases, length), length)

    def define_problem(self, cases: SeriesDataset, classes: np.ndarray | None, config: TrainConfig) -> TrainingProblem:
        """Return the problem of training on `cases`, with their `classes` if the model is supervised."""
        requirements = self.model.get_requirements(cases)
        length = requirements.input_length
        example_size = length * max(1, len(cases.channels))
        batch_size = min(config.batch_size, len(cases))
        parameter_count = count_parameters(self.variables)
        return TrainingProblem(
            loss=ClassificationLoss(self.model.build_module(self.class_count, config.precision), length),
            variables=self.variables,
            rows=self.build_rows(cases),
            examples=SeriesExamples(SeriesSlices.from_dataset(cases, length, classes)),
            mesh=choose_mesh(batch_size, example_size, parameter_count, requirements.contrastive_group_size),
            requirements=requirements,
            repeat_dataset=True,
        )

    def __call__(self, cases: SeriesDataset) -> np.ndarray:
        """Return the module's output for each whole case. Those of similar length share a batch, to limit padding."""
        lengths = cases.lengths
        rows = self.build_rows(cases)
        order = np.argsort(-lengths, kind="stable")
        pending = order
        outputs = []
        while len(pending):
            max_length = int(lengths[pending[0]])
            is_padding_cheap = len(pending) * max_length <= _MAX_PADDED_STEPS
            count = len(pending) if is_padding_cheap else (lengths[pending] > max_length // 4).sum()
            indices, pending = np.split(pending, [count])
            length = max_length if (lengths == max_length).all() else _round_length(max_length)
            examples = SeriesExamples(SeriesExamples(SeriesSlices.from_dataset(cases, length)).take(indices))
            outputs.append(_get_mapper(self.module, length)(self.variables, rows, examples))
        return np.concatenate(outputs)[np.argsort(order)]


@lru_cache(maxsize=64)
def _get_mapper(module: nn.Module, length: int) -> ExampleMapper:
    return ExampleMapper(module, lambda rows, spans: rows.gather(spans, length), length)


def _round_length(length: int) -> int:
    """Round up to one of two lengths in each octave, so that files share compiled programs."""
    unit = 2 ** max(3, length.bit_length() - 2)
    return -(-length // unit) * unit
