"""The latency of every model's commands: `python -m benchmarks.commands [MODEL...]`. It downloads GPT-2 and BERT.

Each workload runs as a command with an empty cache, as a command again, and twice in one Python process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer

from jaxts.benchmarks.generated_data import generate_values

_HORIZON = 7
_STEPS_PER_SERIES = 50


class Workload(NamedTuple):
    """A task and a model, with the rows and the channels of the table at each of its named `sizes`."""

    task: str
    model: str
    sizes: dict[str, tuple[int, int]]


def _create_sizes(tiny_row_count: int, usual_row_count: int, channels: int) -> dict[str, tuple[int, int]]:
    return {
        "tiny": (tiny_row_count, 1),
        "usual": (usual_row_count, channels),
        "large": (10 * usual_row_count, channels),
    }


WORKLOADS = {
    **{
        name: Workload("forecast", name, _create_sizes(120, 10_000, 7))
        for name in ("auto", "scinet", "btsf", "dlinear")
    },
    "timecma": Workload("forecast", "timecma", _create_sizes(120, 300, 3)),
    "gpt4mts": Workload("forecast", "gpt4mts", _create_sizes(120, 300, 1)),
    "classify": Workload("classify", "btsf", _create_sizes(1000, 15_000, 3)),
    "lstm": Workload("classify", "lstm", _create_sizes(1000, 15_000, 3)),
    "detect": Workload("detect", "btsf", _create_sizes(500, 10_000, 7)),
}


def _generate_table(workload: Workload, row_count: int, channels: int) -> pd.DataFrame:
    table = pd.DataFrame(generate_values(channels, row_count)).add_prefix("c")
    if workload.task == "classify":
        series_indices, steps = np.divmod(np.arange(row_count), _STEPS_PER_SERIES)
        labels = series_indices % 2
        return table.add(labels, axis=0).assign(id=series_indices, time=steps, label=labels)
    table["date"] = pd.date_range("2020-01-01", periods=row_count, freq="h")
    if workload.model == "gpt4mts":
        table["news"] = [f"Bulletin {row}." for row in range(row_count)]
    return table


def _time_process(cache_directory: Path, *arguments: object) -> dict[str, float]:
    """Run `benchmarks.command_worker`, and return the seconds that it reports, with its own under "total"."""
    start_time = time.time()
    environment = os.environ | {"JAXTS_CACHE": str(cache_directory), "PROCESS_START_TIME": str(start_time)}
    command = [sys.executable, "-m", "benchmarks.command_worker", *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return {"total": time.time() - start_time} | json.loads(process.stdout.splitlines()[-1])


def measure_workload(workload: Workload, size: str, directory: Path, times_python: bool) -> list[float | None]:
    """Return the seconds of each column of the table. The files and the cache go under `directory`."""
    table_path = directory / "data.csv"
    cache_directory = directory / "cache"
    _generate_table(workload, *workload.sizes[size]).to_csv(table_path, index=False)
    options: dict[str, Any] = {}
    if workload.task != "detect":
        options["model"] = workload.model
    if workload.task == "forecast":
        options["horizon"] = _HORIZON
    if workload.model == "gpt4mts":
        options["text"] = "news"
    paths = [str(table_path)] * (1 if workload.task == "forecast" else 2)
    command = ["command", workload.task, *paths, *(f"--{name}={value}" for name, value in options.items())]

    cold = _time_process(cache_directory, *command, "--out", directory / "cold")
    warm = _time_process(cache_directory, *command, "--out", directory / "warm")
    for _ in range(2):
        prediction = _time_process(cache_directory, "command", "predict", directory / "warm", table_path)
    calls = {}
    if times_python:
        calls = _time_process(cache_directory, "python", workload.task, json.dumps([paths, options]))
    return [cold["total"], warm["total"], warm["first_step"], prediction["total"], *map(calls.get, ("fit", "predict"))]


def _format_seconds(seconds: float | None) -> str:
    """Round to two significant digits, without an exponent."""
    return "" if seconds is None else f"{float(f'{seconds:.2g}'):g}"


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Some of {', '.join(WORKLOADS)}.")] = None,
    sizes: Annotated[list[str] | None, typer.Option("--size", help="tiny, usual or large; by default all.")] = None,
    python: Annotated[bool, typer.Option(help="Also time the Python calls.")] = True,
) -> None:
    """Print a Markdown table of seconds."""
    print("| model | rows x channels | cold | warm | first step | `predict` | Python: fit | predict |")
    print("|---" * 8 + "|")
    for name in models or WORKLOADS:
        workload = WORKLOADS[name]
        for size in sizes or workload.sizes:
            with tempfile.TemporaryDirectory() as directory:
                durations = measure_workload(workload, size, Path(directory), python)
            row_count, channels = workload.sizes[size]
            cells = " | ".join(map(_format_seconds, durations))
            print(f"| {name} | {row_count:,} x {channels} | {cells} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
