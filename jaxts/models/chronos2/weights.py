"""The published files of a Chronos-2, and their conversion to the variables of `Chronos2`."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from jaxts.errors import JaxtsError
from jaxts.models.chronos2.architecture import Architecture
from jaxts.runtime.model_files import fetch_model_file, hash_file

_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "out": "o"}


@dataclass(frozen=True)
class Checkpoint:
    """A directory, or a `name` and a `revision` on the Hugging Face hub. Each file is fetched when it is needed."""

    name: str
    revision: str | None = None

    @cached_property
    def architecture(self) -> Architecture:
        """The sizes in config.json."""
        path = self.fetch_file("config.json")
        try:
            return Architecture.from_json(json.loads(path.read_bytes()))
        except (ValueError, KeyError, TypeError) as error:
            raise JaxtsError(f"{path} does not describe a Chronos-2 ({error!r}). Check model.checkpoint.") from error

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the sizes and the weights, which does not depend on their location."""
        content = repr(self.architecture) + hash_file(self.fetch_file("model.safetensors"))
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def fetch_file(self, filename: str) -> Path:
        """Return the local path of `filename`, or raise `JaxtsError`."""
        return fetch_model_file(self.name, filename, self.revision)


@lru_cache(maxsize=1)
def load_weights(checkpoint: Checkpoint, fingerprint: str, has_one_row: bool) -> dict[str, Any]:
    """Return the pretrained variables of `Chronos2`.

    Args:
        checkpoint: The files.
        fingerprint: It distinguishes, in the cache, weights that were replaced under one name.
        has_one_row: Whether the model is frozen and a group has one row, so that its attention is one linear map.

    Raises:
        JaxtsError: If the weights are absent or corrupt.
    """
    path = checkpoint.fetch_file("model.safetensors")

    def read_tensor(name: str) -> np.ndarray:
        # The file is opened for each tensor, so that its mapped pages and their copies are not both resident.
        with safe_open(path, "numpy") as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def read_dense(name: str) -> dict[str, np.ndarray]:
        return {"kernel": read_tensor(f"{name}.weight").T.copy()}

    def read_norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": read_tensor(f"{name}.weight")}

    def read_attention(name: str) -> dict[str, Any]:
        return {key: read_dense(f"{name}.self_attention.{letter}") for key, letter in _PROJECTIONS.items()}

    def read_residual_block(name: str) -> dict[str, Any]:
        return {
            key: read_dense(f"{name}.{key}_layer") | {"bias": read_tensor(f"{name}.{key}_layer.bias")}
            for key in ("hidden", "output", "residual")
        }

    def read_block(name: str) -> dict[str, Any]:
        block = {
            "time_norm": read_norm(f"{name}.0.layer_norm"),
            "time_attention": read_attention(f"{name}.0"),
            "group_norm": read_norm(f"{name}.1.layer_norm"),
            "mlp_norm": read_norm(f"{name}.2.layer_norm"),
            "expand": read_dense(f"{name}.2.mlp.wi"),
            "contract": read_dense(f"{name}.2.mlp.wo"),
        }
        if not has_one_row:
            return block | {"group_attention": read_attention(f"{name}.1")}
        value, out = (read_tensor(f"{name}.1.self_attention.{letter}.weight") for letter in "vo")
        return block | {"value_out": {"kernel": value.T @ out.T}}

    try:
        blocks = {
            f"blocks_{index}": read_block(f"encoder.block.{index}.layer")
            for index in range(checkpoint.architecture.layers)
        }
        return blocks | {
            "input_block": read_residual_block("input_patch_embedding"),
            "separator": read_tensor("shared.weight")[1],
            "final_norm": read_norm("encoder.final_layer_norm"),
            "output_block": read_residual_block("output_patch_embedding"),
        }
    except SafetensorError as error:
        raise JaxtsError(f"{path} is corrupt or is not a Chronos-2 ({error}). Download or save it again.") from error
