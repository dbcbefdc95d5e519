"""An exported model computes the predictions of the saved one, and needs only JAX."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.windows import Windows
from jaxts.models.protocols import compute_embeddings
from jaxts.runs.execution import run_task
from tests.scale.models import FORECASTERS, NAMES, create_small_task, make_event_frame
from tests.scale.processes import run_command
from tests.tables import make_sine_frame

CALL_WITHOUT_JAXTS = """
import sys
sys.modules["jaxts"] = None
sys.modules["flax"] = None
import jax
import numpy as np
exported = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read()))
inputs = dict(np.load(sys.argv[2]))
assert exported.platforms == ("cpu", "cuda", "tpu")
np.save(sys.argv[3], exported.call(inputs.pop("values"), **inputs))
"""
CLASSIFIER_PARAMETERS = [
    pytest.param(name, marks=[] if name == "btsf-classify" else pytest.mark.long)
    for name in NAMES
    if name not in (*FORECASTERS, "btsf-detect")
]


class ExportedEnsemble(NamedTuple):
    directory: Path
    metadata: dict
    inputs: dict
    expected_forecast: np.ndarray


def export_model(directory, *options):
    """Export the model in `directory`, and return the export's metadata."""
    run_command("export", directory, *options)
    return json.loads((directory / "model.jaxexport.json").read_text())


def call_export(directory, values, **inputs):
    exported = jax.export.deserialize(bytearray((directory / "model.jaxexport").read_bytes()))
    return exported.call(values, **inputs)


def select_inputs(inputs, metadata):
    """Return the keyword arguments that the export declares in `metadata`."""
    return {name: inputs[name] for name in metadata["inputs"] if name != "values"}


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    """The export of an ensemble on three series with covariates and missing values."""
    directory = tmp_path_factory.mktemp("ensemble")
    frames = [make_sine_frame(channels=4, seed=seed).assign(id=name) for seed, name in enumerate("abc")]
    frame = pd.concat(frames, ignore_index=True)
    frame["c0"] *= 1 + frame.index // 300
    frame.loc[(frame.index % 300 >= 296) | (frame.index % 300 == 290), ["c0", "c1", "c2"]] = np.nan
    overrides = {"model.scinet.levels": 1, "model.mlp.width": 8, "train.epochs": 1}
    model = jaxts.fit(frame, 4, past="c2", future="c3", lookback=14, calendar=True, refit=False, overrides=overrides)
    model.save(directory)
    metadata = export_model(directory)

    window_length = metadata["inputs"]["values"]["shape"][1] + 4
    rows = frame[["c0", "c1", "c2", "c3"]].to_numpy(np.float32).reshape(3, 300, 4)[:, -window_length:]
    minutes = frame["date"][-window_length:].to_numpy("datetime64[m]").astype(np.int32)
    inputs = {
        "values": rows[:, :-4, :2],
        "past": rows[:, :-4, 2:3],
        "future": rows[..., 3:],
        "series": np.arange(3, dtype=np.int32),
        "minutes": np.tile(minutes, (3, 1)),
    }
    expected_forecast = model.predict()["forecast"].to_numpy().reshape(3, 2, 4).swapaxes(1, 2)
    return ExportedEnsemble(directory, metadata, inputs, expected_forecast)


@pytest.fixture
def train_and_export(backbone, bert, tmp_path):
    """Trains the named model into `tmp_path`, and returns the run's result and the export's metadata."""

    def run(name):
        task = create_small_task(name, backbone, bert, 16, "train.epochs=1")
        result = run_task(task, tmp_path, quiet=True)
        return result, export_model(tmp_path, "--length", 10)

    return run


def test_metadata_lists_required_inputs(ensemble):
    assert ensemble.metadata["inputs"].keys() == ensemble.inputs.keys()


def test_export_forecasts_without_jaxts(ensemble, tmp_path):
    inputs_path = tmp_path / "inputs.npz"
    forecast_path = tmp_path / "forecast.npy"
    np.savez(inputs_path, **ensemble.inputs)

    arguments = ensemble.directory / "model.jaxexport", inputs_path, forecast_path
    subprocess.run([sys.executable, "-c", CALL_WITHOUT_JAXTS, *arguments], check=True)

    np.testing.assert_allclose(np.load(forecast_path), ensemble.expected_forecast, rtol=1e-4)


def test_export_accepts_another_batch_size(ensemble):
    last_example = {name: array[2:] for name, array in ensemble.inputs.items()}

    forecast = call_export(ensemble.directory, **last_example)

    np.testing.assert_allclose(forecast, ensemble.expected_forecast[2:], rtol=1e-4)


def test_export_does_not_overwrite_unrelated_file(ensemble, command, tmp_path):
    path = tmp_path / "notes"
    path.write_text("unrelated")

    status, _, _ = command("export", ensemble.directory, "--out", path)

    assert status == 2
    assert path.read_text() == "unrelated"


@pytest.mark.long
@pytest.mark.parametrize("name", FORECASTERS)
def test_exported_forecaster_matches_predictor(name, train_and_export, tmp_path):
    result, metadata = train_and_export(name)
    predictor = result.predictor
    recent = predictor.recent
    origins = recent.bounds[1:] - 4
    windows = Windows(origins, recent.bounds, compute_embeddings(predictor.model, recent, origins, predictor.spec))
    inputs = {"embeddings": windows.take(np.arange(1)).embeddings, "step": np.int32([metadata["last_step"] + 1])}
    values = recent.values[None, -18:-4].astype(np.float32)

    forecast = call_export(tmp_path, values, **select_inputs(inputs, metadata))

    np.testing.assert_allclose(forecast, predictor.predict().points, rtol=1e-3, atol=1e-4)


@pytest.mark.long
def test_exported_detector_matches_test_scores(train_and_export, tmp_path):
    result, _ = train_and_export("btsf-detect")
    rows = make_sine_frame(50).iloc[:, 1:].to_numpy(np.float32)
    windows = np.stack([rows[row_index - 7 : row_index + 1] for row_index in range(20, 50)])

    scores = call_export(tmp_path, windows)

    np.testing.assert_allclose(scores, result.test_table["score"][20:], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", CLASSIFIER_PARAMETERS)
def test_exported_classifier_matches_test_probabilities(name, train_and_export, tmp_path):
    result, metadata = train_and_export(name)
    events = make_event_frame()[["x", "time"]][:80].to_numpy(np.float32).reshape(10, 8, 2)
    padded_events = np.pad(events, ((0, 0), (0, 2), (0, 0)))
    inputs = {"lengths": np.full(10, 8, np.int32), "times": padded_events[..., 1] - metadata.get("origin", 0)}

    probabilities = call_export(tmp_path, padded_events[..., :1], **select_inputs(inputs, metadata))

    np.testing.assert_allclose(probabilities, result.test_table[["p(a)", "p(b)"]], rtol=1e-3, atol=1e-4)
