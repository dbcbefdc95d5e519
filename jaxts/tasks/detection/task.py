"""The detection task: from normal rows to an anomaly detector, scored beside simple ones."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxts.data.panel import concatenate_ranges
from jaxts.data.readers.labeled import FlaggedRows
from jaxts.data.sources import hash_panel
from jaxts.data.splits import Split
from jaxts.data.train_test_files import Frames, prefix_errors
from jaxts.data.windows import PanelArrays, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.anomalies import score_anomalies
from jaxts.layers.output_heads import PointHead
from jaxts.models.protocols import CpuHints, ModelRequirements
from jaxts.models.variables import Variables
from jaxts.runtime.devices import choose_mesh
from jaxts.tasks.detection.config import DetectionConfig
from jaxts.tasks.detection.defaults import resolve_defaults
from jaxts.tasks.detection.fitting import compute_warmup_factors, fit_decoder
from jaxts.tasks.detection.predictor import DetectionPredictor, compute_z_scores, score_table
from jaxts.tasks.figure_data import serialize_diagnostics, serialize_times, serialize_values
from jaxts.tasks.fine_tuning import get_initial_weights, inherit_model_settings
from jaxts.tasks.forecasting.loss import ForecastLoss
from jaxts.tasks.protocols import RunResult
from jaxts.training.initial_weights import InitialWeights
from jaxts.training.initialization import count_parameters, initialize_variables
from jaxts.training.loop import TrainingResult
from jaxts.training.problem import TrainingProblem

_FITTING_FRACTION = 0.8
_MAX_PLOTTED_POINTS = 2000
_MAX_DIAGNOSED_WINDOWS = 256


@dataclass(frozen=True, eq=False)
class DetectionTask:
    """See `Task`. It fits on the `training` rows and scores the `test` rows. Labels only judge the result.

    The threshold comes from the last fifth of the training rows, which the decoder is fitted without.
    """

    untrained: DetectionPredictor
    training: FlaggedRows
    test: FlaggedRows
    initial_weights: InitialWeights | None = None

    @classmethod
    def from_config(
        cls, config: DetectionConfig, initial_model: DetectionPredictor | None = None, frames: Frames = (None, None)
    ) -> Self:
        """Read the files, or the `frames` in their place. `initial_model` is the one that `config.init` names."""
        if initial_model:
            config = inherit_model_settings(config, initial_model.config.model)
            config = config.with_data_defaults({"lookback": initial_model.config.data.lookback})
        training_source, test_source = config.data.get_sources(frames)
        training = config.data.read_flagged_rows(training_source)
        with prefix_errors(training_source):
            detector = DetectionPredictor.from_panel(resolve_defaults(config, training.panel), training.panel)
        test = detector.read_data(test_source)
        label = config.data.label
        if label and np.isnan(np.r_[training.flags, test.flags]).all():
            raise JaxtsError(f"Neither file has labels in a column {label!r}. Set label to the right column.")
        return cls(replace(detector, schema=test.schema), training, test, get_initial_weights(config, initial_model))

    @property
    def config(self) -> DetectionConfig:
        return self.untrained.config

    @cached_property
    def data_hash(self) -> str:
        return hashlib.sha256(_serialize_identity(self.training) + _serialize_identity(self.test)).hexdigest()

    def replace_config(self, config: DetectionConfig) -> Self:
        return replace(self, untrained=replace(self.untrained, config=config))

    def validate(self) -> None:
        self._initial_variables  # noqa: B018

    def prepare_inputs(self) -> None:
        """A detector reads the rows as they are."""

    def define_problem(self) -> TrainingProblem:
        model = self.config.model
        lookback = self.config.data.lookback
        batch_size = min(self.config.train.batch_size, len(self._windows))
        example_size = lookback * len(self.untrained.channels)
        return TrainingProblem(
            loss=ForecastLoss(model.build_module(self.config.train.precision), lookback, 0, PointHead("mse")),
            variables=self._initial_variables,
            rows=self._rows,
            examples=self._windows,
            mesh=choose_mesh(batch_size, example_size, count_parameters(self._initial_variables), model.group),
            requirements=ModelRequirements(lookback, contrastive_group_size=model.group, cpu_hints=CpuHints(1)),
            initial_weights=self.initial_weights,
            repeat_dataset=True,
        )

    def fit_model(self, training: TrainingResult) -> tuple[DetectionPredictor, np.ndarray]:
        """Return the detector, and its scores of the holdout windows."""
        holdout = self._holdout_windows
        detector = replace(self.untrained, variables=training.variables)
        fitting_windows = self._windows.select(~np.isin(self._windows.origins, holdout.origins))
        detector.variables = fit_decoder(detector, self._rows, fitting_windows)
        holdout_scores = detector.compute_scores(self._rows, holdout)
        detector.threshold = self._choose_threshold(holdout_scores)
        detector.warmup_factors = compute_warmup_factors(detector, self._rows, holdout)
        return detector, holdout_scores

    def evaluate_model(
        self, model: tuple[DetectionPredictor, np.ndarray], quiet: bool
    ) -> RunResult[DetectionPredictor]:
        detector, holdout_scores = model
        holdout = self._holdout_windows
        test_rows = detector.build_rows(self.test.panel)
        table = detector.predict(self.test, test_rows)
        test_scores = table["score"].to_numpy()
        holdout_z_scores = compute_z_scores(self._rows)[holdout.origins - 1]
        random = np.random.default_rng(self.config.seed)
        metrics = self._score_parts(holdout_scores, test_scores) | {
            "task": self.config.task,
            "threshold": detector.threshold,
            "baselines": {
                "z_score": self._score_parts(holdout_z_scores, compute_z_scores(test_rows)[self.test.row_indices]),
                "random": self._score_parts(random.random(len(holdout)), random.random(len(test_scores))),
            },
            "data": self._describe_data(),
        }
        sample = holdout.sample_windows(_MAX_DIAGNOSED_WINDOWS)
        batch, _ = self._rows.gather(sample.take(np.arange(len(sample))), self.config.data.lookback, 0)
        figures = {
            "maps": serialize_diagnostics(self.config.model.compute_diagnostics(detector.variables, batch)),
            "scores": _build_score_curve(self.test, test_rows, test_scores) | {"threshold": detector.threshold},
        }
        return RunResult(detector, metrics, figures, table)

    @cached_property
    def _rows(self) -> PanelArrays:
        return self.untrained.build_rows(self.training.panel)

    @cached_property
    def _windows(self) -> Windows:
        """A window for each training row that has a value."""
        return Windows(np.flatnonzero(self._rows.has_target) + 1, self.training.panel.bounds)

    @cached_property
    def _holdout_windows(self) -> Windows:
        """Those of `_windows` that set the threshold."""
        panel = self.training.panel
        row_indices = concatenate_ranges(*Split.from_panel(panel, _FITTING_FRACTION, 0).get_row_range("validation"))
        return Windows(row_indices[self._rows.has_target[row_indices]] + 1, panel.bounds)

    @cached_property
    def _initial_variables(self) -> Variables:
        example, _ = self._rows.gather(self._windows.take(np.arange(1)), self.config.data.lookback, 0)
        return initialize_variables(self.config.model.build_module(), example, self.config.seed)

    def _choose_threshold(self, holdout_scores: np.ndarray) -> float:
        return float(np.quantile(holdout_scores, self.config.model.quantile))

    def _score_parts(self, holdout_scores: np.ndarray, test_scores: np.ndarray) -> dict[str, Any]:
        threshold = self._choose_threshold(holdout_scores)
        row_labels = pd.Series(self.training.flags).groupby(self.training.row_indices).max()
        holdout_labels = row_labels.reindex(self._holdout_windows.origins - 1).to_numpy()
        return {
            "validation": score_anomalies(holdout_scores, threshold, holdout_labels),
            "test": score_table(test_scores, threshold, self.test),
        }

    def _describe_data(self) -> dict[str, Any]:
        parts = {"Training": self.training.panel, "Test": self.test.panel}
        return {
            "rows": {"train": len(self.training.row_indices), "test": len(self.test.row_indices)},
            "channels": len(self.training.panel.channels),
            "lookback": self.config.data.lookback,
            "quantile": self.config.model.quantile,
            "notes": [f"{part}: {note}" for part, panel in parts.items() for note in panel.notes],
        }


def _serialize_identity(table: FlaggedRows) -> bytes:
    panel_hash = hash_panel(table.panel, Split.from_panel(table.panel))
    return panel_hash.encode() + table.row_indices.tobytes() + table.flags.tobytes()


def _build_score_curve(table: FlaggedRows, rows: PanelArrays, scores: np.ndarray) -> dict[str, Any]:
    """Return the series with the highest score, and its most deviant channel, as extremes over short bins."""
    panel = table.panel
    series = int(np.searchsorted(panel.bounds, table.row_indices[scores.argmax()], "right")) - 1
    is_in_series = (table.row_indices >= panel.bounds[series]) & (table.row_indices < panel.bounds[series + 1])
    row_indices = table.row_indices[is_in_series]
    scores = scores[is_in_series]
    channel = int((scores @ np.abs(rows.values[row_indices]).clip(0, 100)).argmax())
    frame = pd.DataFrame(
        {"value": panel.values[row_indices, channel], "score": scores, "label": table.flags[is_in_series]}
    )
    bin_length = -(-panel.lengths[series] // _MAX_PLOTTED_POINTS)
    bins = frame.groupby(row_indices - (row_indices - panel.bounds[series]) % bin_length)
    maxima = bins.max()
    return {
        "title": panel.channels[channel] if len(panel.ids) == 1 else f"{panel.ids[series]}: {panel.channels[channel]}",
        "times": serialize_times(panel.times[maxima.index]),
        "lowest": serialize_values(bins["value"].min().to_numpy()),
        "highest": serialize_values(maxima["value"].to_numpy()),
        "scores": serialize_values(maxima["score"].to_numpy()),
        "labels": (maxima["label"] > 0).tolist(),
    }
