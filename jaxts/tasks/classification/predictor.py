"""A fitted classifier, with all that it needs to label new series."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxts.data.conventions import Conventions
from jaxts.data.frame_schema import DataSource, FrameSchema
from jaxts.data.readers.labeled import match_labels
from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.train_test_files import match_channels, prefix_errors
from jaxts.errors import JaxtsError
from jaxts.evaluation.probes import Logits, Probe, compute_log_probabilities, count_confusions, score_logits
from jaxts.models.classifiers import SupportsEventTimes
from jaxts.models.variables import Variables
from jaxts.tasks.classification.config import ClassificationConfig
from jaxts.tasks.classification.series_model import SeriesModel
from jaxts.tasks.encoding import build_feature_frame


def align_cases(cases: SeriesDataset, channels: tuple[str, ...], is_dated: bool, step: str) -> SeriesDataset:
    """Return `cases` with the training data's `channels`, in their order.

    Raises:
        JaxtsError: If the channels, the kind of times (`is_dated`) or the `step` differ from the training data's.
    """
    if cases.times is not None and cases.is_dated != is_dated:
        actual, expected = ("dates", "plain numbers")[:: 1 if cases.is_dated else -1]
        raise JaxtsError(f"Its times are {actual}, and the training data's are {expected}. Write both in the same way.")
    if step and cases.step not in ("", step):
        raise JaxtsError(f"It has a row every {cases.step}, and the training data one every {step}. Set frequency.")
    categorical_columns = {name.partition("=")[0] for name in cases.channels if "=" in name}
    absent_categories = tuple(
        name for name in channels if name.partition("=")[0] in categorical_columns and name not in cases.channels
    )
    values = np.pad(cases.values, ((0, 0), (0, len(absent_categories))))
    columns = match_channels(cases.channels + absent_categories, channels)
    return replace(cases, values=values[:, columns], channels=channels)


@dataclass(frozen=True, eq=False)
class ClassificationPredictor:
    """A fitted classifier. `probe` maps the network's features to logits, unless it gives logits itself.

    `schema` has the types of the test data, and those of the training data's classes.
    """

    config: ClassificationConfig
    network: SeriesModel
    probe: Probe | None
    channels: tuple[str, ...]
    classes: tuple[str, ...]
    is_dated: bool
    step: str
    conventions: Conventions
    schema: FrameSchema

    @property
    def variables(self) -> Variables:
        """The network's variables."""
        return self.network.variables

    def read_data(self, source: DataSource, options: dict[str, Any] | None = None) -> SeriesDataset:
        """Read `source` as the training data was read, but for the reading `options`."""
        reads_events = isinstance(self.config.model, SupportsEventTimes)
        cases = self.config.data.with_reading_options(options or {}).read_series(source, reads_events, self.conventions)
        with prefix_errors(source):
            cases = align_cases(cases, self.channels, self.is_dated, self.step)
        return replace(cases, schema=cases.schema.with_classes(self.schema, "prediction"))

    def compute_logits(self, cases: SeriesDataset) -> Logits:
        """Return the logits of each case."""
        outputs = self.network(cases)
        return self.probe(outputs) if self.probe else outputs

    def predict(self, cases: SeriesDataset, logits: Logits | None = None) -> pd.DataFrame:
        """Return each case's label, its prediction and each class's probability, from `logits` if they are given."""
        logits = self.compute_logits(cases) if logits is None else logits
        columns = _get_key_columns(cases) | {"prediction": np.array(self.classes, object)[logits.argmax(1)]}
        probabilities = np.exp(compute_log_probabilities(logits))
        return pd.DataFrame(
            columns | {f"p({name})": probabilities[:, index] for index, name in enumerate(self.classes)}
        )

    def encode(self, cases: SeriesDataset, every: int = 1) -> pd.DataFrame:
        """Return the features of `every`th case."""
        if self.config.model.is_supervised:
            raise JaxtsError(f"{self.config.model.name} is no encoder. Give a run of --model btsf.")
        cases = cases.select(np.arange(0, len(cases), every))
        return build_feature_frame(_get_key_columns(cases), self.network(cases))

    def score_new_data(self, cases: SeriesDataset) -> dict[str, Any]:
        """Return the metrics on labeled `cases`, beside those of always predicting their commonest class."""
        classes = match_labels(cases, self.classes)
        if (classes < 0).all():
            raise JaxtsError("The series have no labels to score against. Set label to their column.")
        logits = self.compute_logits(cases)
        class_counts = np.bincount(classes[classes >= 0], minlength=len(self.classes))
        return {
            "test": score_logits(logits, classes),
            "baselines": {"commonest": {"test": score_logits(np.tile(class_counts, (len(cases), 1)), classes)}},
            "classes": self.classes,
            "confusion": count_confusions(logits, classes).tolist(),
            "data": {"notes": list(cases.notes)},
        }


def _get_key_columns(cases: SeriesDataset) -> dict[str, Any]:
    return {"unique_id": cases.ids} | ({"label": cases.labels} if cases.labels.any() else {})
