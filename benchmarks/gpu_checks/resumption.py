"""Compares a killed and resumed run with an unbroken one. Nothing is timed, so the recipes run concurrently."""

import json
import subprocess
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import jax
import numpy as np

from benchmarks.gpu_checks.command_runner import COMMAND_TIMEOUT_SECONDS, run_command, start_command
from benchmarks.gpu_checks.recording import Record
from jaxts.benchmarks.mock_backbones import write_mock_gpt2
from jaxts.runs.storage import read_stored_model

_EPOCH_COUNT = 4
_POLL_SECONDS = 0.005
_DETERMINISTIC_FLAGS = "--xla_gpu_deterministic_ops=true"


def check_resumption(prefixes: tuple[str, ...]) -> Iterator[Record]:
    """Yield a record for each recipe that starts with one of `prefixes`, with default and deterministic kernels."""
    with tempfile.TemporaryDirectory() as backbone_directory, ThreadPoolExecutor() as pool:
        write_mock_gpt2(Path(backbone_directory))
        recipes = {
            "scinet/etth1_24": [],
            "btsf/etth1_24": ["train.steps_per_epoch=50"],
            "timecma/ili_24": [
                f"model.prompt.backbone={backbone_directory}",
                "model.prompt.random_weights=true",
                "model.prompt.style=rolling",
            ],
        }
        futures = [
            pool.submit(_check_recipe, recipe, overrides, xla_flags)
            for recipe, overrides in recipes.items()
            for xla_flags in (None, _DETERMINISTIC_FLAGS)
            if recipe.startswith(prefixes)
        ]
        for future in as_completed(futures):
            yield future.result()


def _check_recipe(recipe: str, overrides: Sequence[str], xla_flags: str | None) -> Record:
    """Return the largest difference in weights between an unbroken run and each of three others.

    "resumed" and "repeated" share the unbroken run's compiled programs. "recompiled" has an empty cache.
    """
    record: Record = {"recipe": recipe, "xla_flags": xla_flags}
    arguments = ["train", recipe, *overrides, f"train.epochs={_EPOCH_COUNT}", f"train.patience={_EPOCH_COUNT}"]
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor() as pool:
        directory = Path(temporary_directory)

        def run_training(name: str, cache_name: str = "cache") -> None:
            run_command([*arguments, "--out", directory / name], directory / cache_name, xla_flags)

        try:
            recompiled_run = pool.submit(run_training, "recompiled", "empty_cache")
            run_training("unbroken")
            repeated_run = pool.submit(run_training, "repeated")
            killed_arguments = [*arguments, "train.checkpoint_seconds=0", "--out", directory / "resumed"]
            process = start_command(killed_arguments, directory / "cache", xla_flags)
            _kill_after_first_checkpoint(process, directory / "resumed")
            run_training("resumed")
            recompiled_run.result()
            repeated_run.result()
        except subprocess.SubprocessError:
            traceback.print_exc()
            return record | {"failed": True}

        metrics = json.loads((directory / "resumed" / "metrics.json").read_bytes())
        record["resumed_from_step"] = metrics["resumed_from_step"]
        record["step_count"] = metrics["history"][-1]["step"]
        record["best_epoch"] = metrics.get("best_epoch")
        for name in ("resumed", "repeated", "recompiled"):
            record[f"{name}_difference"] = _compute_max_difference(directory / name, directory / "unbroken")
    return record | {"failed": not 0 < record["resumed_from_step"] < record["step_count"]}


def _kill_after_first_checkpoint(process: subprocess.Popen[bytes], run_directory: Path) -> None:
    deadline = time.monotonic() + COMMAND_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if any(path.name.isdigit() for path in run_directory.glob("checkpoints/*")):
            break
        time.sleep(_POLL_SECONDS)
    process.kill()
    process.wait()


def _compute_max_difference(actual_directory: Path, expected_directory: Path) -> float:
    actual = read_stored_model(actual_directory).arrays["variables"]
    expected = read_stored_model(expected_directory).arrays["variables"]
    differences = jax.tree.map(lambda left, right: np.abs(left - right).max(initial=0), actual, expected)
    return float(np.max(jax.tree.leaves(differences)))
