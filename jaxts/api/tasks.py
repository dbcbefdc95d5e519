"""Classifying and detecting anomalies: tables in, tables out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxts.api.fitted_model import FittedModel, fit_task
from jaxts.data.config import get_source_name
from jaxts.data.frame_schema import DataSource, Frame
from jaxts.tasks.protocols import RunResult

Overrides = Mapping[str, Any] | Sequence[str]


class _Labeler(FittedModel):
    def predict(self, data: DataSource | None = None, **reading: Any) -> Frame:
        """Label `data`, or the test data. It is read as the training data was, but for any `reading` options."""
        if data is None:
            self._predictor.config.data.with_reading_options(reading)  # Refuses unknown keywords.
            return self._predictor.schema.restore_frame(self._result.test_table)
        table = self._predictor.read_data(data, reading)
        return table.schema.restore_frame(self._predictor.predict(table))


class Classifier(_Labeler):
    """From `classify` or `load`. `predict` gives each series its class, and each class's probability."""


class Detector(_Labeler):
    """From `detect` or `load`. `predict` gives each row a `score` and an `anomaly` flag."""


def classify(
    train: DataSource,
    test: DataSource,
    *,
    model: str = "btsf",
    overrides: Overrides = (),
    verbose: bool = False,
    **options: Any,
) -> Classifier:
    """Learn the classes of `train`'s series, and classify `test`'s. Each is a `.ts` file, or a long table.

    Args:
        overrides: Any other settings, such as `{"model.width": 128}`.
        options: `seed`, `label`, `init`, `optimizer`, and any reading option, such as `id` or `time`.
    """
    return Classifier(_fit_pair("classify", model, train, test, overrides, options, verbose))


def detect(
    train: DataSource, test: DataSource, *, overrides: Overrides = (), verbose: bool = False, **options: Any
) -> Detector:
    """Learn what is normal from `train`'s rows, and score `test`'s.

    Args:
        overrides: Any other settings, such as `{"model.quantile": 0.999}`.
        options: `seed`, `lookback`, `label`, `init`, `optimizer`, and any reading option, such as `time`.
    """
    return Detector(_fit_pair("detect", "btsf", train, test, overrides, options, verbose))


def _fit_pair(
    task: str,
    model: str,
    train: DataSource,
    test: DataSource,
    overrides: Overrides,
    options: dict[str, Any],
    verbose: bool,
) -> RunResult:
    sources = {"source": get_source_name(train), "test": get_source_name(test)}
    frames = tuple(None if isinstance(data, str | Path) else data for data in (train, test))
    return fit_task(task, model, overrides, sources | options, verbose, frames=frames)
