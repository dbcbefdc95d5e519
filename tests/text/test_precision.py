"""The precision of embeddings: its default, its error, and how runs and caches record it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jaxts
from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config
from jaxts.runs.run_directory import check_run_directory, inherit_stored_settings
from jaxts.runs.task_creation import create_task
from jaxts.runtime import platforms
from jaxts.text.backbone import Backbone
from jaxts.text.cache import EmbeddingStore
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import embed_windows
from jaxts.text.precision import PRECISION_POLICIES, resolve_precision
from jaxts.text.sentences import embed_texts
from tests.text.panels import make_noise_panel

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
HEADLINES = [
    f"{subject} {event}."
    for subject in ("Oil prices", "Bank shares", "Wheat exports")
    for event in ("rose sharply on Monday", "fell after the vote", "were unchanged this week", "hit a record")
]


@pytest.fixture
def float16_platform(monkeypatch):
    """Give the CPU the default precision of a GPU."""
    monkeypatch.setattr(platforms, "CPU_PROFILE", replace(platforms.CPU_PROFILE, embedding_precision="float16"))


@pytest.fixture(params=["prompts/run", "gpt4mts"], ids=["timecma", "gpt4mts"])
def stored_run(request, tmp_path, monkeypatch):
    """The relative path of a copy of a float32 run of release 0.4.0, whose parent is the working directory."""
    run_directory = shutil.copytree(STORED_DIRECTORY, tmp_path / "stored") / request.param
    monkeypatch.chdir(run_directory.parent)
    return Path(run_directory.name)


def write_config(stored_run, precision, path):
    """Write the settings of `stored_run` to `path`, with the embedding precision `precision`, and return `path`."""
    stored_text = (stored_run / "config.yaml").read_text()
    path.write_text(stored_text.replace("precision: float32", f"precision: {precision}", 1))
    return path


def require_backbone(name, family):
    backbone = Backbone(name, family=family)
    try:
        backbone.fetch_file("model.safetensors")
    except JaxtsError as error:
        pytest.skip(str(error))
    return backbone


def compute_centered_error(actual, expected):
    """Return the norm of the error over the norm of the deviations of `expected` from its mean embedding."""
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean(axis=0))


@pytest.mark.parametrize(("platform", "expected"), [("cpu", "float32"), ("gpu", "float16"), ("tpu", "bfloat16")])
def test_default_precision_follows_platform(platform, expected, monkeypatch):
    monkeypatch.setattr(platforms, "get_platform", lambda: platform)

    assert resolve_precision(PromptConfig().precision) == expected


def test_each_precision_has_its_own_store():
    directories = {EmbeddingStore("weights", precision, 4).directory for precision in PRECISION_POLICIES}

    assert len(directories) == len(PRECISION_POLICIES)


def test_float32_embeddings_are_not_reused_for_float16(backbone, float16_platform):
    embed_windows(make_noise_panel(), [8], 8, PromptConfig(backbone=backbone, precision="float32"))

    embeddings = embed_windows(make_noise_panel(), [8], 8, PromptConfig(backbone=backbone))

    assert embeddings.computed_count == 2


def test_real_gpt2_has_small_centered_error():
    name = require_backbone("openai-community/gpt2", "GPT-2").name

    def embed_prompts(precision):
        config = PromptConfig(backbone=name, precision=precision)
        return embed_windows(make_noise_panel(channel_count=1), range(4, 16), 4, config).take(range(12))[:, 0]

    expected = embed_prompts("float32")

    assert 0 < compute_centered_error(embed_prompts("float16"), expected) < 0.01
    assert 0 < compute_centered_error(embed_prompts("bfloat16"), expected) < 0.08


def test_real_bert_has_small_centered_error():
    backbone = require_backbone("google-bert/bert-base-uncased", "BERT")

    def embed_headlines(precision):
        return embed_texts(HEADLINES, backbone, precision).take(range(len(HEADLINES)))

    expected = embed_headlines("float32")

    assert 0 < compute_centered_error(embed_headlines("float16"), expected) < 0.005
    assert 0 < compute_centered_error(embed_headlines("bfloat16"), expected) < 0.04


def test_run_records_precision_of_platform(stored_run, float16_platform):
    config = load_config(write_config(stored_run, "auto", Path("recipe.yaml")))

    assert create_task(config).config.embedding_precision == "float16"


def test_saved_model_keeps_its_precision_on_another_platform(stored_run, float16_platform, cache_directory):
    jaxts.load(stored_run).predict("table.csv")

    assert {path.name.rpartition("-")[2] for path in cache_directory.glob("embeddings/*/*")} == {"float32"}


def test_resumed_run_keeps_its_precision_on_another_platform(stored_run, float16_platform):
    config = load_config(write_config(stored_run, "auto", Path("recipe.yaml")))

    task = create_task(inherit_stored_settings(config, stored_run))

    assert task.config.embedding_precision == "float32"
    check_run_directory(stored_run, task.config, task.data_hash)


def test_stored_bfloat16_run_keeps_its_meaning_and_its_store(stored_run):
    precision = load_config(write_config(stored_run, "bfloat16", stored_run / "config.yaml")).embedding_precision

    assert precision == "jax_default"
    assert EmbeddingStore("weights", precision, 4).directory.name == "weights-bfloat16"


def test_new_bfloat16_run_is_not_migrated(stored_run):
    config = load_config(write_config(stored_run, "bfloat16", Path("recipe.yaml")))
    (stored_run / "config.yaml").write_text(config.to_yaml())

    assert load_config(stored_run / "config.yaml").embedding_precision == "bfloat16"
