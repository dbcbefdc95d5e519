"""Calls an exported forecaster on the default device and on the CPU, and prints its errors as JSON."""

import json
import sys
from pathlib import Path

import jax
import numpy as np

from jaxts.runs.saved_models import load_predictor
from jaxts.tasks.forecasting.predictor import ForecastPredictor

# TF32 products keep 10 bits of the mantissa.
_TOLERANCE = 1e-2


def main(run_directory: Path, export_path: Path) -> None:
    """Compare the export with the forecast of the saved model. Errors are relative to the largest forecast."""
    predictor = load_predictor(run_directory)
    assert isinstance(predictor, ForecastPredictor)
    expected = predictor.predict().points
    exported = jax.export.deserialize(bytearray(export_path.read_bytes()))
    input_length = exported.in_avals[0].shape[1]
    history = predictor.recent.values[: -predictor.spec.horizon]
    values = history[None, -input_length:].astype(np.float32)

    errors = {}
    for name, device in {"device_error": jax.devices()[0], "cpu_error": jax.devices("cpu")[0]}.items():
        with jax.default_device(device):
            actual = np.asarray(exported.call(values))
        errors[name] = float(np.abs(actual - expected).max() / np.abs(expected).max())
    print(json.dumps(errors | {"failed": not all(error < _TOLERANCE for error in errors.values())}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
