"""A sweep's runs, each in a directory of its own, and the groups of them that share a compiled program."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jaxts.errors import JaxtsError, format_error
from jaxts.reports.sweeps.runs import ERROR_FILE_NAME, get_run_status
from jaxts.runs.run_directory import check_run_directory
from jaxts.runs.task_creation import create_task
from jaxts.runtime import distributed
from jaxts.runtime.paths import write_file_atomically
from jaxts.sweeps.config import Variant
from jaxts.tasks.protocols import Task

# These settings of `train` are in a run's state or in its loop, not in its program.
_NUMERIC_SETTINGS = ("learning_rate", "decay", "half_period", "least_rate", "weight_decay", "epochs", "patience")
# These change the program only by being set at all.
_OPTIONAL_NUMERIC_SETTINGS = ("clip", "average", "warmup_steps")


@dataclass(frozen=True, eq=False)
class SweepRun:
    """One seed of a variant."""

    variant_name: str
    config: Any
    directory: Path

    def record_failure(self, error: Exception) -> None:
        """Write `error` to the run's directory."""
        self.directory.mkdir(parents=True, exist_ok=True)
        write_file_atomically(self.directory / ERROR_FILE_NAME, format_error(error) + "\n")


@dataclass(eq=False)
class RunGroup:
    """Runs that differ only in numbers. `get_task` reads their data, which is cached for only a few groups."""

    get_task: Callable[[], Task]
    runs: list[SweepRun] = field(default_factory=list)


def get_run_directory(sweep_directory: Path, variant: Variant, seed: int) -> Path:
    """Return the directory of one run of a sweep."""
    return sweep_directory / "runs" / variant.directory_name / f"seed-{seed}"


def find_pending_groups(variants: Sequence[Variant], seeds: Sequence[int], sweep_directory: Path) -> list[RunGroup]:
    """Return the unfinished and the failed runs, with their embeddings computed by all processes together.

    A variant that does not suit its data is recorded as failed.

    Raises:
        JaxtsError: If a run's directory holds other settings.
    """
    get_task = lru_cache(maxsize=4)(lambda index: create_task(variants[index].config))
    groups: dict[str, RunGroup] = {}
    for index, variant in enumerate(variants):
        runs = [SweepRun(variant.name, None, get_run_directory(sweep_directory, variant, seed)) for seed in seeds]
        try:
            task = get_task(index)
        except (JaxtsError, OSError) as error:
            _record_failures(runs, error)
            continue
        configs = (task.config.model_copy(update={"seed": seed}) for seed in seeds)
        runs = [replace(run, config=config) for run, config in zip(runs, configs, strict=True)]
        if unfinished_runs := _select_unfinished(runs, task.data_hash):
            groups.setdefault(_get_program_key(task), RunGroup(partial(get_task, index))).runs += unfinished_runs
    return [group for group in groups.values() if _prepare_embeddings(group)]


def _select_unfinished(runs: list[SweepRun], data_hash: str) -> list[SweepRun]:
    def find_indices() -> list[int]:
        for run in runs:
            try:
                check_run_directory(run.directory, run.config, data_hash)
            except JaxtsError as error:
                raise JaxtsError(f"{error} Or give the changed variant {run.variant_name!r} a new name.") from None
            (run.directory / ERROR_FILE_NAME).unlink(missing_ok=True)
        return [index for index, run in enumerate(runs) if get_run_status(run.directory) != "ok"]

    return [runs[index] for index in distributed.run_on_primary(find_indices)]


def _prepare_embeddings(group: RunGroup) -> bool:
    """Share a language model's work among all devices, and return whether that succeeded."""
    if group.runs[0].config.uses_embeddings:
        try:
            group.get_task().validate()
            group.get_task().prepare_inputs()
        except (JaxtsError, OSError) as error:
            _record_failures(group.runs, error)
            return False
    return True


def _record_failures(runs: list[SweepRun], error: Exception) -> None:
    def write_errors() -> None:
        for run in runs:
            if get_run_status(run.directory) != "ok":
                run.record_failure(error)

    distributed.run_on_primary(write_errors)


def _get_program_key(task: Task) -> str:
    keys = task.config.to_dict() | {"seed": 0, "hash": task.data_hash}
    keys["train"] |= dict.fromkeys(_NUMERIC_SETTINGS)
    keys["train"] |= {name: bool(keys["train"][name]) for name in _OPTIONAL_NUMERIC_SETTINGS}
    return json.dumps(keys)
