"""What a run of any task does: hold its directory, train, score and write, on one process or many."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxts.runs.results import write_results
from jaxts.runs.run_directory import (
    check_run_directory,
    find_available_directory,
    inherit_stored_settings,
    lock_run_directory,
)
from jaxts.runs.task_creation import create_task
from jaxts.runs.training_record import describe_training, list_training_notes
from jaxts.runtime import distributed
from jaxts.runtime.paths import require_writable
from jaxts.tasks.config import RunConfig
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS
from jaxts.tasks.protocols import RunResult, Task
from jaxts.training.loop import TrainingResult, run_training
from jaxts.training.monitor import Monitor
from jaxts.training.trainer import create_trainer


def run_config(
    config: RunConfig,
    directory: Path | None,
    *,
    auto_increment_directory: bool = False,
    quiet: bool = False,
    levels: Sequence[float] = DEFAULT_LEVELS,
    quantiles: Sequence[float] = (),
    **inputs: Any,
) -> tuple[RunResult, Path | None]:
    """Create the task of `config` from any `inputs`, and run it with any other processes.

    With `auto_increment_directory`, a `directory` that holds another run gives way to a numbered one beside it. See
    `run_task` for the other arguments.

    Returns:
        The result, and the directory that holds it.
    """
    start_time = time.monotonic()
    if directory and not auto_increment_directory:
        config = inherit_stored_settings(config, directory)
    with distributed.enable_collectives():
        task = create_task(config, **inputs)
        if directory and auto_increment_directory:
            requested = directory
            name = distributed.run_on_primary(
                lambda: find_available_directory(requested, task.config, task.data_hash).name
            )
            directory = directory if name == directory.name else directory.with_name(name)
        return run_task(
            task, directory, quiet=quiet, levels=levels, quantiles=quantiles, start_time=start_time
        ), directory


def run_task(
    task: Task,
    directory: Path | None,
    *,
    quiet: bool = False,
    levels: Sequence[float] = DEFAULT_LEVELS,
    quantiles: Sequence[float] = (),
    start_time: float | None = None,
) -> RunResult:
    """Train the model of `task`, and score it beside the baselines.

    Args:
        task: The task.
        directory: Where training resumes and the results are written, if anywhere.
        quiet: Print no progress.
        levels: The levels of the intervals in `forecast.csv`.
        quantiles: The levels of its quantiles.
        start_time: The `time.monotonic` at which the run began to read its data.

    Raises:
        JaxtsError: If the settings do not suit the data, `directory` holds another run, or training diverges.
    """
    start_time = start_time or time.monotonic()
    config = task.config
    distributed.require_equal_on_all([task.data_hash, config.get_result_settings()], "their data or settings")
    distributed.run_on_primary(lambda: _check_directory(directory, task))
    task.validate()
    task.prepare_inputs()
    prepared_time = time.monotonic()
    problem = task.define_problem()
    trainer = create_trainer(problem, config.train)
    with lock_run_directory(directory, config, task.data_hash):
        training = TrainingResult(problem.variables, problem.mesh)
        if trainer:
            monitor = Monitor(directory and directory / "logs", quiet)
            training = run_training(trainer, config.seed, monitor, directory and directory / "checkpoints")
        model = task.fit_model(training)
        trained_time = time.monotonic()
        result = task.evaluate_model(model, quiet)
        timings = {
            "prepare_s": prepared_time - start_time,
            "train_s": trained_time - prepared_time,
            "score_s": time.monotonic() - trained_time,
        }
        result.metrics.update(describe_training(result.predictor, training), data_hash=task.data_hash, timings=timings)
        result.metrics["data"]["notes"] += list_training_notes(trainer) if trainer else []
        distributed.run_on_primary(lambda: write_results(result, directory, levels, quantiles) if directory else None)
    return result


def _check_directory(directory: Path | None, task: Task) -> None:
    if directory:
        check_run_directory(directory, task.config, task.data_hash)
        require_writable(directory / "run.json")
