"""Scores of `classify` or `detect` over seeds, on every pair of training and test files in a directory."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import jaxts
from jaxts.reports.score_tables import get_model_label
from jaxts.runtime.paths import write_json

_SCORES = {"classify": ("accuracy", "auprc"), "detect": ("average_precision", "f1", "point_adjusted_f1")}


def compute_metrics(task: str, train_path: Path, overrides: list[str], output_directory: Path) -> dict[str, Any]:
    """Return the metrics of `task` on `train_path` and its test file. They are cached in `output_directory`."""
    digest = hashlib.sha256(repr((task, train_path.name, overrides)).encode()).hexdigest()
    metrics_path = output_directory / f"{digest[:16]}.json"
    if not metrics_path.exists():
        test_path = train_path.with_name(train_path.name.replace("_TRAIN", "_TEST").replace("_train", "_test"))
        model = getattr(jaxts, task)(train_path, test_path, overrides=overrides)
        write_json(metrics_path, model.metrics)
    return json.loads(metrics_path.read_text())


def main(
    task: Annotated[str, typer.Argument(help="classify or detect.")],
    data_directory: Annotated[Path, typer.Argument(help="Holds NAME_TRAIN and NAME_TEST files, at any depth.")],
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1)] = 3,
    output_directory: Annotated[Path, typer.Option("--out", help="Caches the results.")] = Path("runs/accuracy"),
) -> None:
    """Print each test score's mean over seeds, for the model and its baselines."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for train_path in sorted(path for path in data_directory.rglob("*") if "_train." in path.name.lower()):
        dataset_name = re.sub(r"(?i)_train\..*", "", train_path.name)
        for seed in range(seed_count):
            metrics = compute_metrics(task, train_path, [*(overrides or ()), f"seed={seed}"], output_directory)
            for name, model_metrics in {metrics["model"]: metrics, **metrics["baselines"]}.items():
                rows.append({"set": dataset_name, "seed": seed, "model": get_model_label(name)} | model_metrics["test"])
    for score in _SCORES[task]:
        table = pd.DataFrame(rows).pivot_table(score, ["set", "seed"], "model", sort=False)
        dataset_means = table.groupby("set").mean()
        seed_means = table.groupby("seed").mean()
        dataset_means.loc["mean"] = seed_means.mean()
        dataset_means.loc["standard deviation over seeds"] = seed_means.std()
        print(f"\n{score}\n{dataset_means.round(4).to_string()}")


if __name__ == "__main__":
    typer.run(main)
