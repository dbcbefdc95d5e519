"""What the fitted models of all tasks share, and the call that fits one."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxts.data.frame_schema import DataSource, Frame
from jaxts.errors import JaxtsError
from jaxts.models.custom import CustomConfig
from jaxts.reports.planner_tables import build_planner_frame, check_grouping
from jaxts.reports.score_tables import build_score_frame
from jaxts.reports.summaries import summarize_run
from jaxts.runs.config import Overrides, build_config, parse_overrides
from jaxts.runs.evaluation import evaluate_predictor
from jaxts.runs.execution import run_config
from jaxts.runs.results import write_results
from jaxts.runs.run_directory import lock_run_directory
from jaxts.runs.user_modules import verify_user_module
from jaxts.runtime.devices import configure_jax
from jaxts.runtime.paths import as_path
from jaxts.runtime.user_objects import create_reference, find_object_in_memory, is_in_memory, register_object
from jaxts.tasks.protocols import RunResult


class FittedModel:
    """A fitted model with the results of its run."""

    def __init__(self, result: RunResult) -> None:
        self._result = result
        self._predictor = result.predictor

    def __repr__(self) -> str:
        return f"<jaxts.{type(self).__name__}. {' '.join(summarize_run(self.metrics))}>"

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without compiled programs and devices, and with any class that has no file."""
        module_class = find_object_in_memory(self._predictor.config.model.name)
        return {"result": replace(self._result, predictor=replace(self._predictor)), "module_class": module_class}

    def __setstate__(self, state: dict[str, Any]) -> None:
        configure_jax()
        result = state["result"]
        model = result.predictor.config.model
        if state["module_class"] is not None:
            register_object(model.name, state["module_class"])
        elif isinstance(model, CustomConfig):  # Unpickling runs any code anyway, but the file may have changed.
            result = replace(result, predictor=verify_user_module(result.predictor, trust_code=True))
        FittedModel.__init__(self, result)

    @property
    def metrics(self) -> dict[str, Any]:
        """What a run's `metrics.json` holds."""
        return self._result.metrics

    def scores(self, by: str | None = None) -> Frame:
        """Return the model's scores, beside those of the baselines.

        Args:
            by: None for the validation and test scores, which for a forecaster are standardized. "overall", "series",
                "step" or "target" for a forecaster's test scores in the data's terms, such as WAPE and MASE.

        Returns:
            A pandas frame, but for "series", which has the library and the id types of the fitted table.

        Raises:
            JaxtsError: If the run has no scores under the grouping `by`.
        """
        if by is None:
            return build_score_frame(self.metrics)
        check_grouping(self.metrics, by)
        if by != "series":
            return build_planner_frame(self.metrics, by)
        if self._result.series_scores is None:
            raise JaxtsError(
                "by='series' needs series_scores.parquet, which the run's directory lacks. Repeat the run."
            )
        return self._predictor.schema.restore_frame(self._result.series_scores)

    def evaluate(self, data: DataSource, by: str | None = None, **reading: Any) -> pd.DataFrame:
        """Return the scores on other `data`, beside those of simple baselines. Nothing is fitted.

        `data` is read as the training data was, but for any `reading` options, and `by` is as in `scores`. The
        frame's `attrs` hold what `jaxts evaluate --json` prints, such as the notes, but for the scores by series.
        """
        metrics = evaluate_predictor(self._predictor, data, reading)
        if by is None:
            frame = build_score_frame(metrics)
        else:
            check_grouping(metrics, by)
            frame = build_planner_frame(metrics, by)
        metrics.get("planner", {}).pop("by_series", None)  # pandas copies `attrs` in every operation.
        frame.attrs = metrics
        return frame

    def encode(self, data: DataSource, every: int = 1, **reading: Any) -> Frame:
        """Return a BTSF encoder's features of `data`: of each series for a classifier, and otherwise of each row.

        Args:
            data: It is read as the training data was, but for any `reading` options.
            every: Encode only every so many series or rows.
        """
        table = self._predictor.read_data(data, reading)
        return table.schema.restore_frame(self._predictor.encode(table, every))

    def save(self, path: str | Path) -> None:
        """Write a run's directory at `path`: the model, its scores and the report. Only process 0 writes.

        Raises:
            JaxtsError: If `path` holds another run.
        """
        if jax.process_index() > 0:
            return
        config = self._predictor.config
        with lock_run_directory(as_path(path), config, self.metrics["data_hash"]):
            write_results(self._result, as_path(path))
        if is_in_memory(config.model.name):
            class_name = config.model.name.rpartition(":")[2]
            warnings.warn(
                f"The weights are saved, but the code of {class_name} is not, since it has no importable file. In "
                f"another process, define it again and call jaxts.load({str(path)!r}, model={class_name}).",
                stacklevel=2,
            )


def fit_task(
    task: str, model: Any, overrides: Overrides, options: Mapping[str, Any], verbose: bool, **inputs: Any
) -> RunResult:
    """Run `task` without a directory. See `build_task_config`."""
    configure_jax()
    return run_config(build_task_config(task, model, overrides, options), None, quiet=not verbose, **inputs)[0]


def build_task_config(task: str, model: Any, overrides: Overrides, options: Mapping[str, Any]) -> Any:
    """Return the configuration of a call. `options` are those of `build_config`, and perhaps `loss` and `optimizer`."""
    options = dict(options)
    changes = parse_overrides(overrides)
    for name in ("loss", "optimizer"):
        value = options.pop(name, None)
        if (value := changes.get(f"train.{name}") if value is None else value) is not None:
            changes[f"train.{name}"] = create_reference(value)
    if isinstance(options.get("init"), FittedModel):
        options["init"] = create_reference(options["init"]._predictor)
    return build_config(task, create_reference(model), changes, options)
