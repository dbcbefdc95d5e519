"""The classification task: from labeled series to a classifier, scored beside simple ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jaxts.data.readers.labeled import match_labels
from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.train_test_files import Frames
from jaxts.evaluation.probes import (
    Classes,
    Logits,
    Probe,
    compute_log_probabilities,
    count_confusions,
    fit_probe,
    score_logits,
)
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.variables import Variables
from jaxts.tasks.classification.config import ClassificationConfig
from jaxts.tasks.classification.predictor import ClassificationPredictor
from jaxts.tasks.classification.reading import read_labeled_cases
from jaxts.tasks.classification.series_model import SeriesModel, resolve_defaults
from jaxts.tasks.figure_data import serialize_diagnostics
from jaxts.tasks.fine_tuning import get_initial_weights, inherit_model_settings
from jaxts.tasks.protocols import RunResult
from jaxts.training.initial_weights import InitialWeights
from jaxts.training.loop import TrainingResult
from jaxts.training.problem import TrainingProblem

_HOLDOUT_FRACTION = 0.15
_MAX_RAW_FEATURES = 2048
_MAX_DIAGNOSED_CASES = 512
_MAX_DIAGNOSED_STEPS = 2**17


class _CaseSplit(NamedTuple):
    """Indices of training cases. A probe validates on all of them, leaving each out in turn."""

    fitting: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True, eq=False)
class ClassificationTask:
    """See `Task`. It fits on the `training` cases alone, then labels the `test` cases."""

    config: ClassificationConfig
    training: SeriesDataset
    test: SeriesDataset
    class_names: tuple[str, ...]
    initial_weights: InitialWeights | None = None

    @classmethod
    def from_config(
        cls,
        config: ClassificationConfig,
        initial_model: ClassificationPredictor | None = None,
        frames: Frames = (None, None),
    ) -> Self:
        """Read the files, or the `frames` in their place. `initial_model` is the one that `config.init` names."""
        config = inherit_model_settings(config, initial_model.config.model) if initial_model else config
        task = cls(config, *read_labeled_cases(config, frames), get_initial_weights(config, initial_model))
        return task.replace_config(resolve_defaults(config, task.training, task._scaled_cases))

    @cached_property
    def data_hash(self) -> str:
        suffix = "" if self._scaled_cases is self.training else "-fitting"
        return self.training.compute_hash()[:32] + self.test.compute_hash()[:32] + suffix

    def replace_config(self, config: ClassificationConfig) -> Self:
        return replace(self, config=config)

    def validate(self) -> None:
        self._untrained_network  # noqa: B018

    def prepare_inputs(self) -> None:
        """A classifier reads the cases as they are."""

    def define_problem(self) -> TrainingProblem:
        fitting, validation = self._split
        network = self._untrained_network
        problem = network.define_problem(self.training.select(fitting), self._classes[fitting], self.config.train)
        problem = replace(problem, initial_weights=self.initial_weights)
        if not self.config.model.is_supervised:
            return problem
        cases = self.training.select(validation)
        classes = self._classes[validation]

        def validate(variables: Variables) -> dict[str, float]:
            log_probabilities = compute_log_probabilities(network.replace_variables(variables)(cases))
            loss = -log_probabilities[np.arange(len(classes)), classes].mean()
            return {"loss": float(loss), "accuracy": float((log_probabilities.argmax(1) == classes).mean())}

        return replace(problem, validate=validate)

    def fit_model(self, training: TrainingResult) -> tuple[ClassificationPredictor, Logits]:
        """Return the classifier, and its logits for the validation cases."""
        cases = self.training
        network = self._untrained_network.replace_variables(training.variables)
        if self.config.model.is_supervised:
            probe = None
            validation_logits = network(cases.select(self._split.validation))
        else:
            probe, validation_logits = self._fit_probe(network(cases))
        predictor = ClassificationPredictor(
            self.config,
            network,
            probe,
            cases.channels,
            self.class_names,
            cases.is_dated,
            cases.step,
            cases.conventions,
            self.test.schema.with_classes(cases.schema, "label"),
        )
        return predictor, validation_logits

    def evaluate_model(
        self, model: tuple[ClassificationPredictor, Logits], quiet: bool
    ) -> RunResult[ClassificationPredictor]:
        predictor, validation_logits = model
        test_logits = predictor.compute_logits(self.test)
        metrics = self._score_parts(validation_logits, test_logits) | {
            "task": self.config.task,
            "baselines": self._score_baselines(),
            "classes": self.class_names,
            "confusion": count_confusions(test_logits, self._test_classes).tolist(),
            "data": self._describe_data(),
        }
        figures = {"maps": serialize_diagnostics(self._compute_diagnostics(predictor.network))}
        return RunResult(predictor, metrics, figures, predictor.predict(self.test, test_logits))

    @cached_property
    def _classes(self) -> Classes:
        return match_labels(self.training, self.class_names)

    @cached_property
    def _test_classes(self) -> Classes:
        return match_labels(self.test, self.class_names)

    @cached_property
    def _split(self) -> _CaseSplit:
        indices = np.arange(len(self.training))
        if not self.config.model.is_supervised:
            return _CaseSplit(indices, indices)
        order = np.random.default_rng(0).permutation(indices)
        class_members = [order[self._classes[order] == index] for index in range(len(self.class_names))]
        holdouts = [members[1:][: int(np.ceil(_HOLDOUT_FRACTION * len(members)))] for members in class_members]
        validation = np.sort(np.concatenate(holdouts))
        return _CaseSplit(np.setdiff1d(indices, validation), validation)

    @cached_property
    def _scaled_cases(self) -> SeriesDataset:
        """The cases that the scaler and the clock are fitted to."""
        if self.config.data.scale_on == "all" or not self.config.model.is_supervised:
            return self.training
        return self.training.select(self._split.fitting)

    @cached_property
    def _untrained_network(self) -> SeriesModel:
        return SeriesModel.from_cases(self.config.model, self._scaled_cases, len(self.class_names), self.config.seed)

    def _fit_probe(self, features: np.ndarray) -> tuple[Probe, Logits]:
        """Return a probe of the training cases' `features`, and its logits for the validation cases."""
        fitting, validation = self._split
        probe, left_out_logits = fit_probe(features[fitting], self._classes[fitting], len(self.class_names))
        return probe, probe(features[validation]) if self.config.model.is_supervised else left_out_logits

    def _score_parts(self, validation_logits: Logits, test_logits: Logits) -> dict[str, Any]:
        return {
            "validation": score_logits(validation_logits, self._classes[self._split.validation]),
            "test": score_logits(test_logits, self._test_classes),
        }

    def _score_baselines(self) -> dict[str, Any]:
        extractors = {} if self.config.model.is_supervised else {"untrained": self._untrained_network}
        baselines = {}
        for name, extract_features in (extractors | {"raw": self._sample_raw_values}).items():
            probe, validation_logits = self._fit_probe(extract_features(self.training))
            baselines[name] = self._score_parts(validation_logits, probe(extract_features(self.test)))
        log_counts = np.log(np.bincount(self._classes[self._split.fitting], minlength=len(self.class_names)))
        constant_logits = (np.tile(log_counts, (len(cases), 1)) for cases in (self._split.validation, self.test))
        return baselines | {"commonest": self._score_parts(*constant_logits)}

    def _sample_raw_values(self, cases: SeriesDataset) -> np.ndarray:
        """Return every case at the same few evenly spaced steps, as one row."""
        values = np.hstack([array for array in self._untrained_network.build_rows(cases) if array is not None])
        step_count = int(np.clip(_MAX_RAW_FEATURES // values.shape[1], 1, np.median(self.training.lengths)))
        steps = np.rint(np.linspace(0, cases.lengths - 1, step_count, axis=1)).astype(int)
        return values[cases.bounds[:-1, None] + steps].reshape(len(cases), -1)

    def _compute_diagnostics(self, network: SeriesModel) -> dict[str, Diagnostic]:
        length = network.model.get_requirements(self.training).input_length
        case_count = min(_MAX_DIAGNOSED_CASES, max(16, _MAX_DIAGNOSED_STEPS // length))
        indices = np.sort(np.random.default_rng(0).permutation(len(self.training))[:case_count])
        cases = self.training.select(indices)
        classes = self._classes[indices]

        def find_errors(features: np.ndarray) -> np.ndarray:
            return fit_probe(features, classes, len(self.class_names))[1].argmax(1) != classes

        batch = network.build_batch(cases, length)
        return network.model.compute_diagnostics(network.variables, batch, list(cases.labels), find_errors)

    def _describe_data(self) -> dict[str, Any]:
        lengths = np.concatenate([self.training.lengths, self.test.lengths])
        parts = {"Training": self.training, "Test": self.test}
        return {
            "cases": {"train": len(self.training), "test": len(self.test)},
            "channels": len(self.training.channels),
            "lengths": [int(lengths.min()), int(lengths.max())],
            "notes": [f"{part}: {note}" for part, cases in parts.items() for note in cases.notes],
        }
