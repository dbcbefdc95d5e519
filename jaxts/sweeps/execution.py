"""From a sweep's configuration to its directory of runs and tables."""

import itertools
import secrets
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from jaxts.errors import JaxtsError
from jaxts.reports.sweeps.comparison import Comparison
from jaxts.reports.sweeps.files import SWEEP_FILE_NAMES, write_comparison
from jaxts.reports.sweeps.runs import RunRecord, Score, get_run_status
from jaxts.reports.tables import to_csv
from jaxts.runtime import distributed
from jaxts.runtime.locks import lock_directory
from jaxts.runtime.paths import read_versioned_json, write_file_atomically, write_json
from jaxts.sweeps.config import SweepConfig, Variant
from jaxts.sweeps.run_groups import SweepRun, find_pending_groups, get_run_directory
from jaxts.sweeps.search import search_settings
from jaxts.sweeps.workers import execute_groups

FORMAT = 2


def run_sweep(sweep: SweepConfig, directory: Path, quiet: bool = False) -> Comparison:
    """Execute the runs of `sweep` that `directory` lacks, with any other processes, and write the tables.

    Raises:
        JaxtsError: If the sweep is invalid, or `directory` holds something else. A failed run is only recorded.
    """
    variants = sweep.expand_variants()
    score = Score.from_key(variants[0].config.task, sweep.score)
    if sweep.reference and not any(_has_name(variant, sweep.reference) for variant in variants):
        raise JaxtsError(f"The reference {sweep.reference!r} is not a variant. Give one of their names.")

    def score_trials(trials: list[Variant]) -> list[float]:
        runs = _complete_runs(trials, sweep.seeds[:1], directory, sweep.group, quiet)
        return [run.get_score("validation", score) for run in runs]

    with distributed.enable_collectives(), ExitStack() as stack:
        distributed.require_equal_on_all(sweep.model_dump(mode="json"), "their sweeps")
        token = distributed.run_on_primary(lambda: _lock_sweep_directory(directory, stack))
        if distributed.gather_arrays(np.array(_read_token(directory) != token)).any():
            raise JaxtsError(f"Not every process sees {directory}. Give --out a shared directory, or one on gs://.")
        if sweep.search:
            best_variant, trial_table = search_settings(sweep, sweep.search, score.is_lower_better, score_trials)
            distributed.run_on_primary(lambda: write_file_atomically(directory / "trials.csv", to_csv(trial_table)))
            variants = [*variants, best_variant]
        references = [variant.name for variant in variants if sweep.reference and _has_name(variant, sweep.reference)]
        runs = _complete_runs(variants, sweep.seeds, directory, sweep.group, quiet)
        comparison = Comparison(runs, score, references, sweep.show)
        distributed.run_on_primary(lambda: write_comparison(comparison, directory))
    return comparison


def _complete_runs(
    variants: list[Variant], seeds: Sequence[int], directory: Path, group_size: int | None, quiet: bool
) -> list[RunRecord]:
    if _read_format(directory) == 1:
        variants = [_apply_format_1_defaults(variant) for variant in variants]
    groups = find_pending_groups(variants, seeds, directory)
    pending_count = sum(len(group.runs) for group in groups)
    run_numbers = itertools.count(1)
    # Runs end in other threads, which are outside the collectives.
    process_label = f"process {distributed.get_process_index()}" if distributed.get_process_count() > 1 else None

    def report_run(run: SweepRun) -> None:
        if not quiet:
            label = process_label or f"{next(run_numbers)} of {pending_count}"
            status = get_run_status(run.directory)
            print(f"{label}: {run.variant_name}, seed {run.config.seed}: {status}", file=sys.stderr)

    if not quiet and distributed.is_primary_process():
        print(f"{pending_count:,} of {len(variants) * len(seeds):,} runs to do in {directory}.", file=sys.stderr)
    execute_groups(groups, group_size, report_run)
    return [
        RunRecord.from_directory(
            get_run_directory(directory, variant, seed), variant.name, seed, variant.block, variant.changes
        )
        for variant in variants
        for seed in seeds
    ]


def _apply_format_1_defaults(variant: Variant) -> Variant:
    """Keep the split, scaling and embedding precision with which the sweep started, so that its runs are comparable."""
    config = variant.config.with_data_defaults(variant.config.data.format_1_values)
    return variant._replace(config=config.with_default_precision("float32"))


def _has_name(variant: Variant, name: str) -> bool:
    """At any point of a grid."""
    return variant.name == name or (variant.name.startswith(f"{name}, ") and "=" in variant.name[len(name) :])


def _lock_sweep_directory(directory: Path, stack: ExitStack) -> str:
    """Return a new token, by which a process can tell process 0's directory from another of the same name."""
    existing_names = [name for name in (*SWEEP_FILE_NAMES, "run.json") if (directory / name).exists()]
    if existing_names and _read_token(directory) is None:
        raise JaxtsError(f"{directory} is not a sweep, and holds {existing_names[0]}. Choose another directory.")
    stack.enter_context(lock_directory(directory))
    token = secrets.token_hex(8)
    write_json(directory / "sweep.json", {"format": _read_format(directory), "token": token})
    return token


def _read_token(directory: Path) -> str | None:
    path = directory / "sweep.json"
    return read_versioned_json(path, FORMAT).get("token") if path.exists() else None


def _read_format(directory: Path) -> int:
    path = directory / "sweep.json"
    return read_versioned_json(path, FORMAT)["format"] if path.exists() else FORMAT
