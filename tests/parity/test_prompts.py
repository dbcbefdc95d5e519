"""The prompts and embeddings that TimeCMA's authors compute."""

import numpy as np
import pytest

from jaxts.data.readers import read
from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import embed_windows
from jaxts.text.prompts import format_prompts
from tests.files import list_reference_cases, read_reference_settings, require_data_file


@pytest.mark.parametrize("path", list_reference_cases("prompts"))
def test_prompts_and_embeddings_match_the_reference(path, tmp_path, monkeypatch):
    case, settings = np.load(path), read_reference_settings(path)
    panel, lookback = read(require_data_file(settings["file"])), settings["lookback"]
    origins = np.array(settings["first_rows"]) + lookback
    config = PromptConfig(backbone=settings["backbone"], digits="integer", precision="float32")
    windows, channels = np.indices(case["prompt"].shape).reshape(2, -1)
    assert format_prompts(panel, origins[windows], channels, lookback, config) == case["prompt"].ravel().tolist()

    try:
        Backbone(config.backbone).fetch_file("model.safetensors")
    except JaxtsError as error:
        pytest.skip(f"the prompts match, but their embeddings need weights: {error}")
    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path))
    ours = embed_windows(panel, origins, lookback, config, progress=False).take(np.arange(len(origins)))
    # The embeddings are nearly parallel, so only the error against their differences says anything.
    expected = case["embedding"]
    assert np.linalg.norm(ours - expected) < 1e-3 * np.linalg.norm(expected - expected.mean(axis=(0, 1)))
