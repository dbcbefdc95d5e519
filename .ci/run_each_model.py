"""Train every model with the installed `jaxts` command in the working directory, and predict with the saved run."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from jaxts.models import CLASSIFIERS, MODELS

ROW_COUNT = 60
ROWS_PER_CASE = 5
FORECAST_OPTIONS = {"gpt4mts": ["--text", "news", "model.layers=1"]}


def write_tables() -> None:
    steps = np.arange(ROW_COUNT)
    table = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=ROW_COUNT), "y": 10 + np.sin(steps)})
    table.assign(news=np.where(steps % 2, "Prices rise.", "A quiet day.")).to_csv("table.csv", index=False)
    case_indices = steps // ROWS_PER_CASE
    table.assign(unique_id=case_indices, label=case_indices % 2).to_csv("cases.csv", index=False)


def run_command(*arguments: str) -> None:
    # Compiling takes most of the time, and unoptimized code compiles sooner.
    environment = os.environ | {"XLA_FLAGS": "--xla_backend_optimization_level=0", "JAX_NUM_CPU_DEVICES": "1"}
    command = [str(Path(sys.executable).with_name("jaxts")), *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"jaxts {' '.join(arguments)} exited with {process.returncode}:\n{process.stderr}")


def run_model(task: str, model: str) -> None:
    table = "cases.csv" if task == "classify" else "table.csv"
    arguments = {
        "forecast": ["--model", model, "--horizon", "2", "data.lookback=8", *FORECAST_OPTIONS.get(model, [])],
        "classify": [table, "--model", model],
        "detect": [table],
    }[task]
    run_directory = f"{task}-{model}"
    run_command(task, table, *arguments, "train.epochs=1", "train.steps_per_epoch=2", "--out", run_directory)
    run_command("predict", run_directory, table, "--out", f"{run_directory}.csv")
    predictions = pd.read_csv(f"{run_directory}.csv").select_dtypes("float")
    if predictions.empty or not np.isfinite(predictions).all(axis=None):
        sys.exit(f"{run_directory}: expected finite predictions, got\n{predictions}")
    print(f"{task} {model}: ok")


def main() -> None:
    print(f"Python {sys.version.split()[0]}, jax {version('jax')}, tokenizers {version('tokenizers')}")
    write_tables()
    jobs = [("forecast", model) for model in MODELS] + [("classify", model) for model in CLASSIFIERS]
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(run_model, *job) for job in [*jobs, ("detect", "btsf")]]:
            future.result()


if __name__ == "__main__":
    main()
