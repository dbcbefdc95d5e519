"""Locating, validating and fingerprinting the files of a backbone."""

import hashlib
import json
import os
import shutil
from unittest.mock import Mock

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.tokens import tokenize_prompts
from jaxts.text.weights import load_params
from tests.text.tiny_backbone import write_tiny_backbone

FILENAMES = ["config.json", "tokenizer.json", "model.safetensors"]


@pytest.fixture
def directory(backbone, tmp_path):
    """A copy of the tiny GPT-2, which a test may modify."""
    return shutil.copytree(backbone, tmp_path / "copy")


@pytest.fixture
def large_weights_path(directory):
    os.truncate(directory / "model.safetensors", 20_000_000)
    return directory / "model.safetensors"


def get_fingerprint(name, **options):
    return Backbone(str(name), **options).fingerprint


def load_all_files(name):
    backbone = Backbone(str(name))
    return backbone.fingerprint, backbone.tokenizer, load_params(backbone)


def test_fingerprint_does_not_depend_on_path(backbone, directory):
    assert get_fingerprint(directory) == get_fingerprint(backbone)


def test_fingerprint_depends_on_weights(backbone, directory):
    write_tiny_backbone(directory, seed=1)

    assert get_fingerprint(directory) != get_fingerprint(backbone)


def test_fingerprint_depends_on_random_weights(backbone):
    assert get_fingerprint(backbone, random_weights=True) != get_fingerprint(backbone)


def test_large_weights_are_hashed_once(directory, large_weights_path, monkeypatch):
    file_digest = Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", file_digest)

    assert get_fingerprint(directory) == get_fingerprint(directory)
    assert [call.args[0].name for call in file_digest.call_args_list].count(str(large_weights_path)) == 1


def test_modified_weights_are_hashed_again_despite_equal_size_and_modification_time(directory, large_weights_path):
    original_fingerprint = get_fingerprint(directory)
    status = large_weights_path.stat()

    with large_weights_path.open("r+b") as file:
        file.write(b"other")
    os.utime(large_weights_path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert get_fingerprint(directory) != original_fingerprint


def test_bfloat16_checkpoint_with_name_prefix_loads_as_float32(directory):
    tensors = load_file(directory / "model.safetensors")
    converted_tensors = {f"transformer.{name}": tensor.astype(jnp.bfloat16) for name, tensor in tensors.items()}
    save_file(converted_tensors, directory / "model.safetensors")

    actual = load_params(Backbone(str(directory)))["positions"]["embedding"]

    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, tensors["wpe.weight"], rtol=0.01)


def test_random_weights_are_seeded_by_name_and_need_no_file(directory):
    (directory / "model.safetensors").unlink()

    first, second = (load_params(Backbone(str(directory), random_weights=True)) for _ in range(2))

    np.testing.assert_array_equal(first["blocks_0"]["key"]["kernel"], second["blocks_0"]["key"]["kernel"])
    assert not np.array_equal(first["blocks_0"]["key"]["kernel"], first["blocks_1"]["key"]["kernel"])


@pytest.mark.parametrize("filename", FILENAMES)
def test_error_names_corrupt_file(directory, filename):
    os.truncate(directory / filename, (directory / filename).stat().st_size // 2)

    with pytest.raises(JaxtsError, match=rf"{filename} .* again"):
        load_all_files(directory)


@pytest.mark.parametrize("filename", FILENAMES)
def test_error_names_absent_file(directory, filename):
    (directory / filename).unlink()

    with pytest.raises(JaxtsError, match=f"has no {filename}"):
        load_all_files(directory)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "model_type=bert"),
        ({"activation_function": "relu"}, "activation_function=relu"),
        ({"n_embd": 32}, "has shape"),
        ({"n_layer": 3}, "h.2"),
        ({"vocab_size": 100}, "vocab_size=100"),
    ],
)
def test_mismatched_config_is_rejected(directory, changes, message):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    with pytest.raises(JaxtsError, match=message):
        load_all_files(directory)


def test_download_error_suggests_directory(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=ConnectionError))

    with pytest.raises(JaxtsError, match=r"'nobody/nothing'.*name a directory"):
        load_all_files("nobody/nothing")


def test_absent_directory_is_rejected(tmp_path):
    with pytest.raises(JaxtsError, match="no directory"):
        load_all_files(tmp_path / "absent")


def test_saved_truncation_setting_is_ignored(directory):
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.enable_truncation(2)
    tokenizer.save(str(directory / "tokenizer.json"))

    (ids,) = tokenize_prompts(Backbone(str(directory)), ["1, 2, 3"])

    assert len(ids) == 5
