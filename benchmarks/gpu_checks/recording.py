"""Writes a stage's records to a JSON file, with the hardware and the versions that produced them."""

import json
import os
import platform
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jaxts.runtime.paths import write_json

Record = dict[str, Any]
"""One result. It has `"failed": True` if its check failed."""

Stage = Callable[[], Iterator[Record]]

_PACKAGES = ("jax", "flax", "torch", "transformers")
_PRINT_DEVICE_KIND = "import jax; print(jax.devices()[0].device_kind)"


def describe_environment() -> dict[str, Any]:
    """Return the kind of JAX's default device, the driver, the core count and the package versions."""
    # A child process asks JAX, so that this one holds no context on the GPU.
    device_kind = subprocess.check_output([sys.executable, "-c", _PRINT_DEVICE_KIND], text=True).strip()
    driver_version = None
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        driver_version = subprocess.check_output(query, text=True).split()[0]
    return {
        "device": device_kind,
        "driver": driver_version,
        "cpu_count": os.cpu_count(),
        "python": platform.python_version(),
        **{package: version(package) for package in _PACKAGES},
    }


def record_stage(stage: Stage, environment: dict[str, Any], output_path: Path) -> bool:
    """Run `stage`, and rewrite `output_path` after each record. An exception is printed, and ends only this stage.

    Returns:
        Whether the stage completed with no failed record.
    """
    records: list[Record] = []

    def write_records(complete: bool) -> None:
        write_json(output_path, {"environment": environment, "complete": complete, "records": records})

    write_records(complete=False)
    try:
        for record in stage():
            records.append(record)
            write_records(complete=False)
            print(output_path.stem, json.dumps(record), flush=True)
    except Exception:
        traceback.print_exc()
        return False
    write_records(complete=True)
    return not any(record.get("failed") for record in records)
