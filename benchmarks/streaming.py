"""Streaming beside training in memory: `python -m benchmarks.streaming DIRECTORY --gigabytes 2`."""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from jaxts.benchmarks.generated_data import generate_values

_RECIPE = "scinet/etth1_168"
_CHANNELS = 7
_ROWS_PER_FILE = 2**20
_STEP_COUNT = 600
_SCORED_WINDOW_COUNT = 10_000


def _write_files(directory: Path, gigabytes: float) -> None:
    """Write `gigabytes` of float32 values to `directory`, with one series in each Parquet file."""
    directory.mkdir(parents=True)
    dates = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=_ROWS_PER_FILE, freq="min")})
    values = generate_values(_CHANNELS, _ROWS_PER_FILE)
    for index in range(int(np.ceil(gigabytes * 1e9 / values.nbytes))):
        series = pd.DataFrame(np.roll(values, 1000 * index, 0) + index).add_prefix("c")
        dates.assign(unique_id=f"s{index}").join(series).to_parquet(directory / f"{index:04}.parquet")


def _get_peak_gigabytes(processes: int) -> float:
    return resource.getrusage(processes).ru_maxrss * 1024 / 1e9


def _time_training(source: str) -> None:
    """Print the mean time of a step on `source`, and the peak memory after also scoring some windows."""
    from jaxts.runs.config import load_config
    from jaxts.runtime.devices import configure_jax
    from jaxts.tasks.forecasting.task import ForecastTask
    from jaxts.training.trainer import Trainer

    configure_jax()
    config = load_config(_RECIPE, {"data.source": source, "train.steps_per_epoch": None})
    context = ForecastTask.from_config(config).context
    problem = context.define_problem()
    trainer = Trainer(problem, config.train)
    state = trainer.create_state(0)
    steps_per_call = min(trainer.max_steps_per_call, 50)
    step_durations = []
    for _ in range(_STEP_COUNT // steps_per_call):
        start_time = time.perf_counter()
        state, _ = trainer.run_steps(state, steps_per_call, steps_per_call)
        step_durations.append((time.perf_counter() - start_time) / steps_per_call)
    context.evaluator.sum_errors(
        problem.variables, context.rows, context.examples["test"].sample_windows(_SCORED_WINDOW_COUNT)
    )
    step_milliseconds = 1e3 * statistics.mean(step_durations[1:])
    peak_gigabytes = _get_peak_gigabytes(resource.RUSAGE_SELF)
    print(f"{len(problem.examples):,} windows: {step_milliseconds:.2f} ms a step, {peak_gigabytes:.2f} GB")


def main(directory: Path, gigabytes: float = 2, source: Annotated[str, typer.Option(hidden=True)] = "") -> None:
    """Generate and prepare the data unless DIRECTORY has it, then train on all of it and on its first file in turn."""
    if source:
        _time_training(source)
        return
    files_directory = directory / "files"
    prepared_directory = directory.absolute() / "large"
    if not files_directory.exists():
        _write_files(files_directory, gigabytes)
    if not prepared_directory.exists():
        start_time = time.perf_counter()
        command = ["jaxts", "data", "prepare", str(files_directory), "--name", str(prepared_directory)]
        subprocess.run([sys.executable, "-m", *command], check=True)
        peak_gigabytes = _get_peak_gigabytes(resource.RUSAGE_CHILDREN)
        print(f"Prepared in {time.perf_counter() - start_time:.0f} s and {peak_gigabytes:.2f} GB.", flush=True)
    for timed_source in [f"tfds:{prepared_directory}", str(files_directory / "0000.parquet")] * 2:
        subprocess.run([sys.executable, "-m", __spec__.name, str(directory), "--source", timed_source], check=True)


if __name__ == "__main__":
    typer.run(main)
