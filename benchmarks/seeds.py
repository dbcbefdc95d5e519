"""Eight seeds in one sweep, beside eight commands and PyTorch: `python -m benchmarks.seeds`. It reads ETTh1."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from jaxts.benchmarks.cases.scinet import RECIPE_WORKLOADS
from jaxts.benchmarks.worker import time_work

_RECIPE = "scinet/etth1_24"
_SEEDS = list(range(8))


def _time_command(*arguments: object) -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "jaxts", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start_time


def _time_torch_step() -> float:
    workload = replace(RECIPE_WORKLOADS["etth1_24"], batch_size=32, torch_step_count=100)
    work = workload.build_torch_training(use_compile=False)
    work.run()
    return time_work(work, min_seconds=0)["seconds"] / work.units


def main() -> None:
    """Print warm times. PyTorch's is that of its training steps alone: as many as the sweep took."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        sweep_path = directory / "sweep.yaml"
        sweep_path.write_text(json.dumps({"base": _RECIPE, "seeds": _SEEDS}))
        _time_command("train", _RECIPE, "train.epochs=1", "--out", directory / "warm")
        _time_command("sweep", sweep_path, "train.epochs=1", "seeds=[0,1]", "--out", directory / "warm-sweep")
        sweep_seconds = _time_command("sweep", sweep_path, "--out", directory / "sweep")
        command_seconds = sum(
            _time_command("train", _RECIPE, f"seed={seed}", "--out", directory / str(seed)) for seed in _SEEDS
        )
        metrics_paths = directory.glob("sweep/runs/*/*/metrics.json")
        step_count = sum(json.loads(path.read_text())["history"][-1]["step"] for path in metrics_paths)
    torch_seconds = step_count * _time_torch_step()
    print(f"Sweep: {sweep_seconds:.1f} s for {step_count:,} steps.")
    print(f"Commands: {command_seconds:.1f} s, {command_seconds / sweep_seconds:.2f}x.")
    print(f"PyTorch: {torch_seconds:.0f} s, {torch_seconds / sweep_seconds:.1f}x.")


if __name__ == "__main__":
    main()
