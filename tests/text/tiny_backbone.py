"""A GPT-2 and a BERT small enough for any test, saved as a user's directory would be."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from jaxts.benchmarks.mock_backbones import write_mock_bert, write_mock_gpt2
from jaxts.text.backbone import Architecture
from jaxts.text.weights import convert_bert_tensors, convert_gpt2_tensors


def write_tiny_backbone(
    directory: Path, *, seed: int = 0, width: int = 16, layers: int = 2, positions: int = 1024
) -> Path:
    """Write config.json, tokenizer.json and model.safetensors. Use `str(directory)` as `PromptConfig.backbone`."""
    architecture = Architecture(vocabulary=2048, positions=positions, width=width, heads=2, layers=layers)
    write_mock_gpt2(directory, architecture)
    return _write_weights(directory, convert_gpt2_tensors, architecture, seed)


def write_tiny_bert(directory: Path) -> Path:
    architecture = Architecture(vocabulary=128, positions=512, width=16, heads=2, layers=2, epsilon=1e-12)
    write_mock_bert(directory, architecture)
    return _write_weights(directory, convert_bert_tensors, architecture, 0)


def _write_weights(directory, convert, architecture, seed):
    generator = np.random.default_rng(seed)
    tensors = {}

    def sample_tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
        # Large enough that every token and every bias affects the result.
        is_scale = len(shape) == 1 and name.endswith("weight")
        tensors[name] = generator.normal(is_scale, 0.3, shape).astype(np.float32)
        return tensors[name]

    convert(sample_tensor, architecture)
    save_file(tensors, directory / "model.safetensors")
    return directory
