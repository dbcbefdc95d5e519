"""The jaxts side, with default settings: `python -m benchmarks.tables.jaxts_worker JOB.json`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from jaxts import fit


def main(job_path: Path) -> None:
    """Fit before the job's first origin, forecast from each origin, and save the forecasts beside `job_path`."""
    job = json.loads(job_path.read_text())
    horizon = job["horizon"]
    origins = job["origins"]
    frame = pd.read_parquet(job_path.with_suffix(".parquet"))
    start_time = time.perf_counter()
    model = fit(frame[: origins[0]], horizon)
    forecasts = [model.predict(frame[:origin], level=[80]) for origin in origins]
    seconds = time.perf_counter() - start_time

    def stack_column(column: str) -> np.ndarray:
        return np.stack([forecast[column].to_numpy().reshape(-1, horizon).T for forecast in forecasts])

    arrays = {"points": stack_column("forecast"), "low": stack_column("lo-80"), "high": stack_column("hi-80")}
    np.savez(job_path.with_suffix(".jaxts.npz"), seconds=seconds, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
