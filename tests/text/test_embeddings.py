"""The embeddings of prompts: their values, and when they are computed or reused."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxts.errors import JaxtsError
from jaxts.runtime import platforms
from jaxts.text import cache_population, replication
from jaxts.text.backbone import Backbone
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import compute_last_token_attention, embed_windows
from jaxts.text.gpt2 import GPT2
from jaxts.text.prompts import format_prompts, get_required_history_length
from jaxts.text.tokens import tokenize_prompts
from jaxts.text.weights import load_params
from tests.text.panels import make_noise_panel, make_panel, slice_panel
from tests.text.tiny_backbone import write_tiny_backbone

LOOKBACK = 8
ORIGINS = np.arange(8, 41)
PROMPT_COUNT = 2 * len(ORIGINS)
KILL_AFTER_FIRST_WRITE = """
from dataclasses import replace
from jaxts.kernels.cpu import attention
from jaxts.runtime import platforms

platforms.CPU_PROFILE = replace(platforms.CPU_PROFILE, gpt2_tile_count=8)
attention._MAX_BRANCH_COUNT = 2
append_vectors = cache.EmbeddingStore.append_vectors
cache.EmbeddingStore.append_vectors = lambda *args: (append_vectors(*args), os.kill(os.getpid(), signal.SIGKILL))
"""


def embed_panel(backbone, panel=None, origins=ORIGINS, **options):
    config = PromptConfig(backbone=str(backbone), **{"precision": "float32"} | options)
    return embed_windows(panel or make_noise_panel(), origins, LOOKBACK, config, progress=False)


def take_all(embeddings):
    return embeddings.take(np.arange(len(embeddings.rows)))


def embed_without_packing(name, origins=ORIGINS, **options):
    """Return the last token's state from the plain module, with each prompt in its own padded row."""
    backbone = Backbone(name)
    channels = np.tile([0, 1], len(origins))
    prompts = format_prompts(make_noise_panel(), origins.repeat(2), channels, LOOKBACK, PromptConfig(**options))
    sequences = tokenize_prompts(backbone, prompts)
    lengths = np.array([len(ids) for ids in sequences])
    padded_ids = np.stack([np.pad(ids, (0, lengths.max() - len(ids))) for ids in sequences])
    states = np.asarray(jax.jit(GPT2(backbone.architecture).apply)({"params": load_params(backbone)}, padded_ids))
    return states[np.arange(len(padded_ids)), lengths - 1].reshape(len(origins), 2, -1)


def embed_in_subprocess(backbone, prologue="", epilogue="", **environment):
    """Return the exit status of a process that runs `prologue`, embeds the noise panel, and runs `epilogue`."""
    script = f"""
import os, signal, sys, numpy as np
from jaxts.text import cache, config, embeddings
from tests.text.panels import make_noise_panel
{prologue}
prompt_config = config.PromptConfig(backbone={backbone!r}, precision="float32")
embeddings.embed_windows(make_noise_panel(), np.arange(8, 41), 8, prompt_config, progress=False)
{epilogue}
"""
    root = Path(__file__).parents[2]
    process = subprocess.run([sys.executable, "-c", script], cwd=root, env=os.environ | environment, check=False)
    return process.returncode


@pytest.mark.parametrize("fused_attention", [False, True])
@pytest.mark.parametrize("style", ["window", "rolling"])
def test_embeddings_match_plain_module(backbone, style, fused_attention):
    origins = np.random.default_rng(0).permutation([*ORIGINS, 12])

    actual = take_all(embed_panel(backbone, origins=origins, style=style, fused_attention=fused_attention))

    np.testing.assert_allclose(actual, embed_without_packing(backbone, origins, style=style), atol=1e-4, strict=True)


def test_embeddings_are_memory_mapped(backbone):
    assert isinstance(embed_panel(backbone).vectors, np.memmap)


def test_repeated_origin_is_computed_once(backbone):
    assert embed_panel(backbone, origins=[*ORIGINS, 12]).computed_count == PROMPT_COUNT


def test_small_packs_and_chunks_match_plain_module(backbone, monkeypatch):
    monkeypatch.setattr(platforms, "CPU_PROFILE", replace(platforms.GPU_PROFILE, gpt2_tile_count=2))
    monkeypatch.setattr(replication, "load_encoder", replication.load_encoder.__wrapped__)
    monkeypatch.setattr(cache_population, "CHUNK_SIZE", 33)

    np.testing.assert_allclose(take_all(embed_panel(backbone)), embed_without_packing(backbone), atol=1e-4)


def test_embedding_resumes_after_process_with_three_devices_is_killed(backbone):
    status = embed_in_subprocess(backbone, prologue=KILL_AFTER_FIRST_WRITE, JAX_NUM_CPU_DEVICES="3")

    embeddings = embed_panel(backbone)

    assert status == -signal.SIGKILL
    assert embeddings.computed_count in range(1, PROMPT_COUNT)
    np.testing.assert_allclose(take_all(embeddings), embed_without_packing(backbone), atol=1e-4)


def test_warm_call_with_explicit_precision_imports_neither_jax_nor_tokenizers(backbone):
    embed_panel(backbone)

    assert embed_in_subprocess(backbone, epilogue="assert not {'jax', 'tokenizers'} & set(sys.modules)") == 0


def test_appended_rows_compute_only_new_windows(backbone):
    original = embed_panel(backbone, slice_panel(make_noise_panel(), 0, 37), ORIGINS[:-3], style="rolling")

    extended = embed_panel(backbone, style="rolling")

    assert extended.computed_count == 6
    np.testing.assert_array_equal(take_all(extended)[:-3], take_all(original))


def test_changed_value_changes_only_windows_that_contain_it(backbone):
    original = take_all(embed_panel(backbone))
    panel = make_noise_panel()
    panel.values[20, 1] += 5

    is_changed = (take_all(embed_panel(backbone, panel)) != original).any(axis=-1)

    assert np.argwhere(is_changed).tolist() == [[origin - LOOKBACK, 1] for origin in range(21, 29)]


def test_rolling_embedding_depends_only_on_required_history(backbone, monkeypatch, tmp_path):
    expected = embed_panel(backbone, style="rolling").take([31 - LOOKBACK])
    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path / "empty_cache"))
    history_length = get_required_history_length(LOOKBACK, PromptConfig(style="rolling"))
    history = slice_panel(make_noise_panel(), 31 - history_length, 31)

    actual = embed_panel(backbone, history, [history_length], style="rolling").take([0])

    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("random_weights", [False, True])
def test_other_weights_under_same_name_get_new_embeddings(tmp_path, random_weights):
    directory = write_tiny_backbone(tmp_path / "gpt2", layers=1)
    original = embed_panel(directory, origins=[8]).take([0])
    write_tiny_backbone(directory, layers=1, seed=0 if random_weights else 1)

    actual = embed_panel(directory, origins=[8], random_weights=random_weights).take([0])

    assert np.abs(actual - original).max() > 0.1


def test_corrupt_vector_is_recomputed(backbone, cache_directory):
    expected = take_all(embed_panel(backbone, origins=[8]))
    (path,) = cache_directory.glob("embeddings/*/*/vectors")
    path.write_bytes(b"junk" + path.read_bytes()[4:])

    embeddings = embed_panel(backbone, origins=[8])

    assert embeddings.computed_count == 1
    np.testing.assert_allclose(take_all(embeddings), expected, atol=1e-4)


def test_overlong_prompt_is_rejected_before_any_is_encoded(tmp_path, cache_directory, monkeypatch):
    monkeypatch.setattr(cache_population, "CHUNK_SIZE", 4)
    directory = write_tiny_backbone(tmp_path / "gpt2", positions=64)

    with pytest.raises(JaxtsError, match=r"has \d+ tokens, but .* at most 64"):
        embed_panel(directory, make_panel([1] * 32 + [123456789012345] * 8))

    assert not list(cache_directory.glob("embeddings/*"))


def test_non_finite_embeddings_are_rejected(tmp_path):
    path = write_tiny_backbone(tmp_path / "gpt2", layers=1) / "model.safetensors"
    save_file(load_file(path) | {"ln_f.bias": np.full(16, np.nan, np.float32)}, path)

    with pytest.raises(JaxtsError, match="not finite"):
        embed_panel(path.parent, origins=[8])


def test_cold_call_prints_estimate_to_stderr(backbone, capsys):
    embed_windows(make_noise_panel(), ORIGINS, LOOKBACK, PromptConfig(backbone=backbone))

    output, errors = capsys.readouterr()
    assert output == ""
    assert errors.startswith(f"Embedding {PROMPT_COUNT} prompts with {backbone}: ")


def test_warm_call_prints_nothing(backbone, capsys):
    embed_panel(backbone, precision="auto")

    embed_windows(make_noise_panel(), ORIGINS, LOOKBACK, PromptConfig(backbone=backbone))

    assert capsys.readouterr() == ("", "")


def test_no_origins_give_no_embeddings(backbone):
    assert embed_panel(backbone, origins=[], style="rolling").take([]).shape == (0, 2, 16)


@pytest.mark.parametrize("style", ["window", "rolling"])
def test_last_token_attention_matches_plain_module(backbone, style):
    config = PromptConfig(backbone=backbone, style=style)
    gpt2 = Backbone(backbone)
    (prompt,) = format_prompts(make_noise_panel(), np.array([21]), np.array([1]), LOOKBACK, config)
    (ids,) = tokenize_prompts(gpt2, [prompt])
    _, collections = GPT2(gpt2.architecture).apply({"params": load_params(gpt2)}, ids, mutable="intermediates")
    (last_block_weights,) = collections["intermediates"]["blocks_1"]["attention"]

    tokens, weights = compute_last_token_attention(make_noise_panel(), 21, 1, LOOKBACK, config)

    assert "".join(tokens) == prompt
    np.testing.assert_allclose(weights, last_block_weights[:, -1].mean(0), atol=1e-5)
