"""Whatever a release stored must still open. The folders under `stored` are never written again."""

import json
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.readers import read
from jaxts.runs.config import load_config
from jaxts.text.backbone import Backbone
from jaxts.text.cache import EmbeddingStore, compute_prompt_keys
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import embed_windows
from jaxts.text.generation import Writer
from jaxts.text.sentences import embed_texts

STORED = Path(__file__).with_name("stored")
RUNS, MODELS = (
    sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.glob(f"*/*/{name}"))
    for name in ("forecast.csv", "expected.csv")
)


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_forecasts_as_it_did_and_resumes(run, command, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / Path(run).parent)
    folder, model = tmp_path / run, jaxts.load(tmp_path / run)
    expected = pd.read_csv(folder / "forecast.csv").select_dtypes("number")
    assert len(model.backtest()) and len(model.scores()) == 4
    for forecast in (model.predict(), model.predict("table.csv")):
        np.testing.assert_allclose(forecast[expected.columns], expected, rtol=1e-4)

    assert command("train", folder / "config.yaml", "--out", folder)[0] == 0
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["resumed_from_step"] == model.metrics["history"][-1]["step"]
    assert metrics["history"] == model.metrics["history"]


@pytest.mark.parametrize("run", MODELS)
def test_a_stored_classifier_or_detector_predicts_as_it_did(run):
    expected, model = pd.read_csv(STORED / run / "expected.csv").select_dtypes("float"), jaxts.load(STORED / run)
    for found in (model.predict(), model.predict(STORED / run / "test.csv")):
        np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-3)


def test_a_stored_embedding_cache_is_found(monkeypatch):
    monkeypatch.setenv("JAXTS_CACHE", str(STORED / "format-1"))
    store = EmbeddingStore("weights", "float32", 2)
    np.testing.assert_array_equal(store.map_vectors()[store.find_rows(compute_prompt_keys(["a prompt"]))], [[1.5, -2]])


@pytest.fixture
def enter_fixture(tmp_path, monkeypatch):
    """Return a function that changes into a copy of a fixture directory, whose stored paths are relative."""
    shutil.copytree(STORED / "format-1", tmp_path / "format-1")
    return lambda name: monkeypatch.chdir(tmp_path / "format-1" / name)


def assert_stored_forecast(actual, run_directory):
    expected = pd.read_csv(Path(run_directory, "forecast.csv")).select_dtypes("number")
    np.testing.assert_allclose(actual[expected.columns], expected, rtol=1e-4)


def read_metrics(run_directory):
    return json.loads(Path(run_directory, "metrics.json").read_text())


@pytest.mark.parametrize("run_directory", ["run", "streamed"])
def test_stored_model_of_many_series_gives_its_forecast(run_directory, enter_fixture):
    enter_fixture("stores")
    model = jaxts.load(run_directory)
    assert_stored_forecast(model.predict(), run_directory)
    assert_stored_forecast(model.predict("stores.csv"), run_directory)


def test_stored_model_with_a_module_gives_its_forecast_when_trusted(enter_fixture, monkeypatch, tmp_path):
    enter_fixture("custom")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with pytest.raises(jaxts.JaxtsError, match="trust_code"):
        jaxts.load("run")
    assert_stored_forecast(jaxts.load("run", trust_code=True).predict(), "run")


def test_repeated_command_resumes_a_stored_run_only_in_its_own_directory(command, enter_fixture):
    """The default split and scaling of these series differ from those of format 1."""
    enter_fixture("stores")
    shutil.copytree("run", "runs/stores")
    arguments = ["forecast", "stores.csv", "--horizon=3", "--model=dlinear", "--future=promotion", "--past=visits"]
    arguments += ["data.lookback=8", "model.kernel=3", "train.epochs=3"]
    assert command(*arguments, "--out", "run")[0] == 0
    assert read_metrics("run")["test"] == pytest.approx(read_metrics("runs/stores")["test"], rel=1e-4)
    assert command(*arguments)[0] == 0
    assert read_metrics("runs/stores-2")["resumed_from_step"] == 0


def test_stored_event_classifier_keeps_its_scaling(enter_fixture):
    enter_fixture("events")
    assert load_config("config.yaml").data.scale_on == "all"


@pytest.mark.parametrize(("name", "run_directory"), [("stores", "run"), ("stores", "streamed"), ("custom", "run")])
def test_stored_run_resumes_to_its_scores(name, run_directory, command, enter_fixture):
    enter_fixture(name)
    expected = read_metrics(run_directory)
    assert command("train", f"{run_directory}/config.yaml", "--out", run_directory)[0] == 0
    actual = read_metrics(run_directory)
    assert actual["resumed_from_step"] == expected["history"][-1]["step"]
    assert actual["test"] == pytest.approx(expected["test"], rel=1e-4)


def test_stored_export_gives_the_forecast_and_can_be_replaced(command, enter_fixture):
    enter_fixture("stores")
    rows = pd.read_csv("stores.csv", parse_dates=["ds"]).query("unique_id == 'south'").tail(11)
    columns = {name: rows[[name]].to_numpy(np.float32)[None] for name in ("y", "visits", "promotion")}
    inputs = {
        "past": columns["visits"][:, :8],
        "future": columns["promotion"],
        "series": np.array([1], np.int32),
        "minutes": rows["ds"].to_numpy("datetime64[m]").astype(np.int32)[None],
    }
    expected = pd.read_csv("run/forecast.csv").query("unique_id == 'south'")["forecast"]
    path = Path("export/model.jaxexport")

    def call_export():
        return jax.export.deserialize(bytearray(path.read_bytes())).call(columns["y"][:, :8], **inputs).ravel()

    np.testing.assert_allclose(call_export(), expected, rtol=1e-4)
    assert command("export", "run", "--out", path)[0] == 0
    np.testing.assert_allclose(call_export(), expected, rtol=1e-4)


def test_interrupted_sweep_finishes_with_the_scores_of_an_uninterrupted_one(enter_fixture):
    """Of its four runs, one is finished, one has a checkpoint and two have not started."""
    enter_fixture("stores")
    finished_metrics = read_metrics("sweep/runs/slow/seed-0")
    expected = pd.read_csv("sweep-expected.csv")
    actual = jaxts.sweep("sweep.yaml", "sweep").results
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-3)
    assert read_metrics("sweep/runs/slow/seed-0") == finished_metrics
    assert read_metrics("sweep/runs/slow/seed-1")["resumed_from_step"] == 1


def test_stored_prompt_embeddings_are_reused(enter_fixture, monkeypatch):
    enter_fixture("prompts")
    monkeypatch.setenv("JAXTS_CACHE", str(Path("cache").absolute()))
    embeddings = embed_windows(read("table.csv"), np.arange(4, 40), 4, PromptConfig(backbone="gpt2", style="rolling"))
    assert embeddings.computed_count == 0
    assert_stored_forecast(jaxts.load("run").predict(), "run")


def test_stored_text_embeddings_and_summaries_are_reused(enter_fixture, monkeypatch):
    enter_fixture("prompts")
    monkeypatch.setenv("JAXTS_CACHE", str(Path("cache").absolute()))
    monkeypatch.setitem(sys.modules, "transformers", None)
    expected = json.loads(Path("expected.json").read_text())
    embeddings = embed_texts(["prices rise", "a quiet day"], Backbone("../tiny-bert", family="BERT"))
    assert embeddings.computed_count == 0
    np.testing.assert_array_equal(embeddings.take([0, 1]), expected["text_embeddings"])
    summaries = Writer("google/flan-t5-small")(["summarize: The river rose overnight and closed two bridges."])
    assert summaries == [expected["summary"]]
