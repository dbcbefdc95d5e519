"""A fitted anomaly detector, with all that it needs to score new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.conventions import Conventions
from jaxts.data.frame_schema import DataSource, FrameSchema
from jaxts.data.panel import Panel
from jaxts.data.readers.labeled import FlaggedRows
from jaxts.data.scaling import Scaler
from jaxts.data.train_test_files import match_channels, prefix_errors
from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.anomalies import score_anomalies
from jaxts.evaluation.mapping import ExampleMapper
from jaxts.models.variables import Variables
from jaxts.tasks.detection.config import DetectionConfig
from jaxts.tasks.encoding import WindowEncoder, get_key_columns

MAX_STANDARDIZED_VALUE = 1e30


def compute_z_scores(rows: PanelArrays) -> np.ndarray:
    """Return the baseline's score of each row: the sum of its squared standardized values."""
    return (np.square(rows.values, dtype=np.float64) * rows.observed).sum(1)


def score_table(scores: np.ndarray, threshold: float, table: FlaggedRows) -> dict[str, Any]:
    """Apply `score_anomalies` to the `scores` of the rows of `table`, which are in the file's order."""
    time_order = np.argsort(table.row_indices, kind="stable")
    return score_anomalies(scores[time_order], threshold, table.flags[time_order])


@dataclass(eq=False)
class DetectionPredictor:
    """A fitted detector.

    Attributes:
        scaler: Has a row for each training series, then one for all of them, which serves any other series.
        schema: The types of the test data.
        warmup_factors: A series' first rows have incomplete windows. Their scores are divided by these, by row index.
    """

    config: DetectionConfig
    variables: Variables
    scaler: Scaler
    channels: tuple[str, ...]
    ids: tuple[str, ...]
    calendar: Calendar
    threshold: float
    warmup_factors: np.ndarray
    conventions: Conventions
    schema: FrameSchema

    @classmethod
    def from_panel(cls, config: DetectionConfig, panel: Panel) -> Self:
        """Return an untrained detector with a scaler fitted to `panel`, which is enough to read other files."""
        scaler = Scaler.from_arrays([*np.split(panel.values, panel.bounds[1:-1]), panel.values])
        return cls(
            config,
            {},
            scaler,
            panel.channels,
            panel.ids,
            panel.calendar,
            np.inf,
            np.ones(1),
            panel.conventions,
            panel.schema,
        )

    @cached_property
    def encoder(self) -> WindowEncoder:
        """The encoder of windows."""
        return WindowEncoder(self.config.model.build_module(), self.config.data.lookback)

    @property
    def complete_scaler(self) -> Scaler:
        """`scaler`, with the pooled statistics wherever a series lacks a channel."""
        return self.scaler.replace_where(np.isnan(self.scaler.mean), self.scaler.select(-1))

    def read_data(self, source: DataSource, options: dict[str, Any] | None = None) -> FlaggedRows:
        """Read `source` as the training data was read, but for the reading `options`."""
        table = self.config.data.with_reading_options(options or {}).read_flagged_rows(source, self.conventions)
        panel = table.panel
        with prefix_errors(source):
            if panel.calendar.is_dated and self.calendar.is_dated and not self.calendar.has_same_steps(panel.calendar):
                raise JaxtsError(
                    f"It has a row {panel.calendar.describe_steps(self.calendar)}, and the training data one "
                    f"{self.calendar.describe_steps(panel.calendar)}. Give data of the same frequency, or set "
                    "frequency."
                )
            values = panel.values[:, match_channels(panel.channels, self.channels)]
        return replace(table, panel=replace(panel, values=values, channels=self.channels))

    def build_rows(self, panel: Panel) -> PanelArrays:
        """Standardize `panel` by the training data alone, so that no row depends on a later one."""
        indices = {name: index for index, name in enumerate(self.ids)}
        scaler = self.complete_scaler.select([indices.get(name, -1) for name in panel.ids])
        with np.errstate(over="ignore"):
            rows = PanelArrays.from_panel(panel, scaler, 0, DataSpec(self.config.data.lookback, 0, len(self.channels)))
        is_observed = np.isfinite(panel.values) & ~np.isnan(self.scaler.mean[-1])
        values = rows.values.clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE)
        return rows._replace(values=values, observed=is_observed)

    def compute_scores(self, rows: PanelArrays, windows: Windows) -> np.ndarray:
        """Return the anomaly score of the last row of each of `windows`."""
        row_indices = windows.origins - 1 - windows.bounds[windows.series]
        return self._scorer(self.variables, rows, windows) / self.warmup_factors.take(row_indices, mode="clip")

    def predict(self, table: FlaggedRows, rows: PanelArrays | None = None) -> pd.DataFrame:
        """Return a score and a flag for each row of `table`, in the file's order, from its `rows` if they are given."""
        windows = Windows(table.row_indices + 1, table.panel.bounds)
        scores = self.compute_scores(rows or self.build_rows(table.panel), windows).astype(float)
        columns = get_key_columns(table.panel, table.row_indices) | {
            "score": scores,
            "anomaly": (scores > self.threshold) * 1,
        }
        labels = {} if np.isnan(table.flags).all() else {"label": pd.array(table.flags, "Int64")}
        return pd.DataFrame(columns | labels)

    def encode(self, table: FlaggedRows, every: int = 1) -> pd.DataFrame:
        """Return, for `every`th row of `table`, the features of the window that ends with it."""
        return self.encoder.encode_rows(
            self.variables, table.panel, self.build_rows(table.panel), table.row_indices[::every]
        )

    def score_new_data(self, table: FlaggedRows) -> dict[str, Any]:
        """Return the metrics on the labeled rows of `table`, beside those of a z-score that flags as many rows."""
        if not (table.flags > 0).any():
            raise JaxtsError("No row is labeled as an anomaly, so there is nothing to score. Set label to its column.")
        rows = self.build_rows(table.panel)
        scores = score_table(self.predict(table, rows)["score"].to_numpy(), self.threshold, table)
        z_scores = compute_z_scores(rows)[table.row_indices]
        z_threshold = float(np.quantile(z_scores, 1 - scores["flagged"]))
        return {
            "test": scores,
            "baselines": {"z_score": {"test": score_table(z_scores, z_threshold, table)}},
            "data": {"notes": list(table.notes)},
        }

    @cached_property
    def _scorer(self) -> ExampleMapper:
        lookback = self.config.data.lookback
        module = self.config.model.build_module()
        return ExampleMapper(module, lambda rows, examples: rows.gather(examples, lookback, 0)[0], lookback)
