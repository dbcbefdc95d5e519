"""NeuralForecast's side. It runs in an environment of its own: `python nhits_worker.py JOB.json`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.models import NHITS


def main(job_path: Path) -> None:
    """Fit before the job's first origin, forecast from each origin, and save the forecasts beside `job_path`."""
    job = json.loads(job_path.read_text())
    horizon = job["horizon"]
    origins = job["origins"]
    # NeuralForecast refuses missing values, so they are filled forward.
    wide_frame = pd.read_parquet(job_path.with_suffix(".parquet")).select_dtypes("number").ffill().bfill()
    wide_frame.columns = range(wide_frame.shape[1])
    frame = wide_frame.melt(var_name="unique_id", value_name="y", ignore_index=False).rename_axis("ds").reset_index()
    start_time = time.perf_counter()
    lookback = max(3 * horizon, 2 * job["season"])
    network = NHITS(horizon, lookback, scaler_type="robust", enable_progress_bar=False, logger=False)
    model = NeuralForecast([network], freq=1)
    model.fit(frame[frame["ds"] < origins[0]])
    forecasts = [model.predict(frame[frame["ds"] < origin]) for origin in origins]
    seconds = time.perf_counter() - start_time
    points = np.stack([forecast.pivot(index="ds", columns="unique_id", values="NHITS") for forecast in forecasts])
    np.savez(job_path.with_suffix(".nhits.npz"), points=points, seconds=seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
