"""What a sweep reads from the directory of each run."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxts.errors import JaxtsError
from jaxts.reports.score_tables import get_score_label
from jaxts.reports.tables import read_table

ERROR_FILE_NAME = "error.txt"

_SCORE_KEYS_BY_TASK = {
    "forecast": ("mse", "mae"),
    "classify": ("accuracy", "auprc"),
    "detect": ("average_precision", "f1", "point_adjusted_f1"),
}
_ERROR_COLUMNS = {"mse": "squared", "mae": "absolute"}

RunStatus = Literal["ok", "failed", "waiting"]


class Score(NamedTuple):
    """A score of a `task`, by its `key` in `metrics.json`."""

    task: str
    key: str

    @classmethod
    def from_key(cls, task: str, key: str | None) -> Self:
        """Return the score `key` of `task`, or with None its default score. Raise `JaxtsError` if it has no `key`."""
        keys = _SCORE_KEYS_BY_TASK[task]
        if key and key.lower() not in keys:
            raise JaxtsError(f"There is no score {key!r} for task={task}. Set score to one of {', '.join(keys)}.")
        return cls(task, (key or keys[0]).lower())

    @property
    def is_lower_better(self) -> bool:
        """Whether the score is an error."""
        return self.task == "forecast"

    @property
    def label(self) -> str:
        """The display name."""
        return get_score_label(self.key)


def get_run_status(run_directory: Path) -> RunStatus:
    """Return the status of the run in `run_directory`. The report is the last file that a run writes."""
    if (run_directory / "report.html").exists():
        return "ok"
    return "failed" if (run_directory / ERROR_FILE_NAME).exists() else "waiting"


@dataclass(frozen=True, eq=False)
class RunRecord:
    """One run of a sweep.

    Attributes:
        block: The group of variants whose scores can be compared.
        changes: The settings in which the variant differs from the base configuration.
        metrics: The content of `metrics.json`; empty unless `status` is "ok".
    """

    directory: Path
    variant: str
    seed: int
    block: str
    changes: dict[str, Any]
    status: RunStatus
    metrics: dict[str, Any]

    @classmethod
    def from_directory(cls, directory: Path, variant: str, seed: int, block: str, changes: dict[str, Any]) -> Self:
        """Read the status and any metrics of the run in `directory`."""
        status = get_run_status(directory)
        metrics = json.loads((directory / "metrics.json").read_bytes()) if status == "ok" else {}
        return cls(directory, variant, seed, block, changes, status, metrics)

    @property
    def error(self) -> str:
        """The error message of a failed run, or an empty string."""
        return (self.directory / ERROR_FILE_NAME).read_bytes().decode().strip() if self.status == "failed" else ""

    @cached_property
    def scalar_diagnostics(self) -> dict[str, dict[str, Any]]:
        """The values of the model's scalar diagnostics, by title."""
        diagnostics = json.loads((self.directory / "figures.json").read_bytes())["maps"]
        return {title: fields["values"] for title, fields in diagnostics.items() if "explanation" in fields}

    def get_score(self, part: str, score: Score) -> float:
        """Return `score` on `part`, or NaN if the run does not have it."""
        value = self.metrics.get(part, {}).get(score.key)
        return np.nan if value is None else value

    def read_losses(self, score: Score) -> pd.Series | None:
        """Return values by origin or by series whose mean is the test `score`, or None if it is not such a mean."""
        if score.key in _ERROR_COLUMNS:
            errors = read_table(self.directory / "errors.parquet").set_index("origin")
            return errors[_ERROR_COLUMNS[score.key]] / errors["count"].mean()
        if score.key == "accuracy":
            predictions = read_table(self.directory / "backtest.parquet")
            if "label" in predictions:
                labeled = predictions[predictions["label"] != ""]
                return (labeled["label"] == labeled["prediction"]).astype(float)
        return None

    def build_row(self, task: str) -> dict[str, Any]:
        """Return the run's row of `results.csv`, with every score of `task`."""
        scores = {
            f"{part}_{key}": self.get_score(part, Score(task, key))
            for part in ("test", "validation")
            for key in _SCORE_KEYS_BY_TASK[task]
        }
        return {
            "variant": self.variant,
            "seed": self.seed,
            "status": self.status,
            "test_mse": np.nan,
            **scores,
            **{key: self.metrics.get(key) for key in ("epochs", "best_epoch", "parameters")},
            "folder": str(self.directory),
            "error": self.error,
            **{key: value if isinstance(value, str) else json.dumps(value) for key, value in self.changes.items()},
        }
