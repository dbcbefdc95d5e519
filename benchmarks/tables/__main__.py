"""Each table is fitted once without its last eight horizons, and forecast from the start of each of them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import typer

from jaxts.data.config import DataConfig
from jaxts.data.sources import load_source

_ORIGIN_COUNT = 8
# The peer copies all windows at each step. Unless glibc keeps that memory, page faults take half of its time.
_MALLOC_VARIABLES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}


class Table(NamedTuple):
    """`source` is a named set, or a file under `JAXTS_DATA`. Only the peer is told the season."""

    source: str
    horizon: int
    season: int


TABLES = {
    "Los-loop": Table("los-loop", 12, 288),
    "ETTm1": Table("ettm1", 48, 96),
    "DEOK load": Table("wild/DEOK_hourly.csv", 24, 24),
    "exchange": Table("exchange", 14, 7),
    "ILI": Table("ili", 13, 52),
    "FRED-MD": Table("fred-md", 12, 12),
}


def write_job(table: Table, job_path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the job of `table` to `job_path`, and its data beside it.

    Returns:
        The actual values, the seasonal naive forecasts, and each channel's standard deviation before the first origin.
    """
    source = str(Path(os.environ.get("JAXTS_DATA", "."), table.source)) if "/" in table.source else table.source
    panel = load_source(DataConfig(source=source)).panel
    frame = pd.DataFrame(panel.values, columns=list(panel.channels)).add_prefix("c ")
    (frame.assign(time=panel.times) if panel.calendar.alias else frame).to_parquet(job_path.with_suffix(".parquet"))
    origins = len(frame) - table.horizon * np.arange(_ORIGIN_COUNT, 0, -1)
    job_path.write_text(json.dumps({"horizon": table.horizon, "season": table.season, "origins": origins.tolist()}))
    steps = np.arange(table.horizon)
    naive_forecasts = frame.ffill().to_numpy()[origins[:, None] + steps % table.season - table.season]
    return panel.values[origins[:, None] + steps], naive_forecasts, np.nanstd(panel.values[: origins[0]], 0)


def run_side(side: str, command: list[str], job_path: Path, variables: dict[str, str]) -> dict[str, np.ndarray]:
    """Return the arrays that `command` saves for `side`. Unless they exist, run it with `variables` set."""
    result_path = job_path.with_suffix(f".{side}.npz")
    if not result_path.exists():
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | variables | {"JAXTS_CACHE": cache_directory}
            subprocess.run([*command, job_path], check=True, env=environment, stdout=sys.stderr)
    return dict(np.load(result_path))


def main(
    peer: Annotated[Path, typer.Option(help="The Python of an environment with neuralforecast.")],
    output_directory: Annotated[Path, typer.Option("--out", help="Caches the results.")] = Path("runs/tables"),
) -> None:
    """Compare default settings with NHITS, and print a Markdown table."""
    output_directory.mkdir(parents=True, exist_ok=True)
    nhits_command = [str(peer), str(Path(__file__).with_name("nhits_worker.py"))]
    jaxts_command = [sys.executable, "-m", "benchmarks.tables.jaxts_worker"]
    print("| table | horizon | MAE: jaxts | NHITS | seasonal naive | seconds: jaxts | NHITS | 80% interval held |")
    print("|---" * 8 + "|")
    rows = []
    for name, table in TABLES.items():
        job_path = (output_directory / f"{name}.json").absolute()
        actual, naive_forecasts, standard_deviation = write_job(table, job_path)
        nhits_result = run_side("nhits", nhits_command, job_path, _MALLOC_VARIABLES)
        jaxts_result = run_side("jaxts", jaxts_command, job_path, {})
        forecasts = [jaxts_result["points"], nhits_result["points"], naive_forecasts]
        errors = [np.nanmean(np.abs(forecast - actual) / standard_deviation) for forecast in forecasts]
        is_covered = (jaxts_result["low"] <= actual) & (actual <= jaxts_result["high"])
        coverage = is_covered[np.isfinite(actual)].mean()
        durations = [float(jaxts_result["seconds"]), float(nhits_result["seconds"])]
        rows.append((errors[0] / errors[1], *durations, coverage))
        cells = [f"{error:.4f}" for error in errors] + [f"{seconds:.0f}" for seconds in durations]
        print(f"| {name} | {table.horizon} | {' | '.join(cells)} | {coverage:.0%} |", flush=True)
    error_ratios, jaxts_durations, nhits_durations, coverages = zip(*rows, strict=True)
    time_ratio = sum(jaxts_durations) / sum(nhits_durations)
    print(
        f"\nGeometric-mean MAE is {statistics.geometric_mean(error_ratios):.3f} of NHITS's, in "
        f"{time_ratio:.3f} of its time. The 80% interval held {np.mean(coverages):.1%}."
    )


if __name__ == "__main__":
    typer.run(main)
