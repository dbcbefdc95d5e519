"""Parameters for `GPT2` and `BERT`: pretrained ones, converted from Hugging Face's layout, or seeded random ones."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from jaxts.errors import JaxtsError
from jaxts.text.backbone import Architecture, Backbone
from jaxts.text.layers import INITIAL_STANDARD_DEVIATION

Params = dict[str, Any]
TensorReader = Callable[[str, tuple[int, ...]], np.ndarray]
"""A function from a tensor's Hugging Face name and its expected shape to the tensor."""

_PROJECTIONS = ("query", "key", "value")


def load_params(backbone: Backbone, layers: int | None = None, *, tokens: bool = True) -> Params:
    """Return the float32 "params" collection of `BERT` or `GPT2`.

    Args:
        backbone: The model's files.
        layers: The number of leading blocks of a GPT-2 to load. None loads all.
        tokens: Whether to load the token table of a GPT-2, which input embeddings do not need.

    Raises:
        JaxtsError: If the weights are absent or corrupt, or do not match the architecture.
    """
    if backbone.family == "BERT":
        convert = convert_bert_tensors
    else:
        convert = partial(convert_gpt2_tensors, layers=layers, tokens=tokens)
    if backbone.random_weights:
        return convert(_sample_tensor, backbone.architecture)
    path = backbone.fetch_file("model.safetensors")
    try:
        return convert(partial(_read_tensor, path), backbone.architecture)
    except SafetensorError as error:
        raise JaxtsError(
            f"{path} is corrupt or is not a {backbone.family} ({error}). Download or save it again."
        ) from error


def convert_gpt2_tensors(
    read_tensor: TensorReader, architecture: Architecture, layers: int | None = None, *, tokens: bool = True
) -> Params:
    """Build the parameters of a `GPT2` of `architecture` from `read_tensor`. See `load_params` for the others."""
    width = architecture.width
    read_norm = partial(_read_norm, read_tensor, width)

    def read_dense(name: str, input_width: int, output_width: int) -> Params:
        kernel = read_tensor(f"{name}.weight", (input_width, output_width))
        return {"kernel": kernel, "bias": read_tensor(f"{name}.bias", (output_width,))}

    def read_block(name: str) -> Params:
        stacked = read_dense(f"{name}.attn.c_attn", width, 3 * width)
        projections = {
            projection: {key: np.split(tensor, 3, axis=-1)[index].copy() for key, tensor in stacked.items()}
            for index, projection in enumerate(_PROJECTIONS)
        }
        return projections | {
            "attention_norm": read_norm(f"{name}.ln_1"),
            "out": read_dense(f"{name}.attn.c_proj", width, width),
            "mlp_norm": read_norm(f"{name}.ln_2"),
            "expand": read_dense(f"{name}.mlp.c_fc", width, 4 * width),
            "contract": read_dense(f"{name}.mlp.c_proj", 4 * width, width),
        }

    params = {f"blocks_{index}": read_block(f"h.{index}") for index in range(architecture.layers)[:layers]}
    params["positions"] = {"embedding": read_tensor("wpe.weight", (architecture.positions, width))}
    params["final_norm"] = read_norm("ln_f")
    if tokens:
        params["tokens"] = {"embedding": read_tensor("wte.weight", (architecture.vocabulary, width))}
    return params


def convert_bert_tensors(read_tensor: TensorReader, architecture: Architecture) -> Params:
    """Build the parameters of a `BERT` of `architecture` from `read_tensor`."""
    width = architecture.width
    read_norm = partial(_read_norm, read_tensor, width)

    def read_dense(name: str, input_width: int = width, output_width: int = width) -> Params:
        kernel = read_tensor(f"{name}.weight", (output_width, input_width)).T.copy()
        return {"kernel": kernel, "bias": read_tensor(f"{name}.bias", (output_width,))}

    def read_table(name: str, row_count: int) -> np.ndarray:
        return read_tensor(f"embeddings.{name}_embeddings.weight", (row_count, width))

    def read_block(name: str) -> Params:
        projections = {projection: read_dense(f"{name}.attention.self.{projection}") for projection in _PROJECTIONS}
        return projections | {
            "out": read_dense(f"{name}.attention.output.dense"),
            "attention_norm": read_norm(f"{name}.attention.output.LayerNorm"),
            "expand": read_dense(f"{name}.intermediate.dense", output_width=4 * width),
            "contract": read_dense(f"{name}.output.dense", input_width=4 * width),
            "mlp_norm": read_norm(f"{name}.output.LayerNorm"),
        }

    blocks = {f"blocks_{index}": read_block(f"encoder.layer.{index}") for index in range(architecture.layers)}
    return blocks | {
        "tokens": {"embedding": read_table("word", architecture.vocabulary)},
        "positions": {"embedding": read_table("position", architecture.positions)},
        "first_sentence": read_table("token_type", 2)[0],
        "first_norm": read_norm("embeddings.LayerNorm"),
    }


def _read_norm(read_tensor: TensorReader, width: int, name: str) -> Params:
    return {"scale": read_tensor(f"{name}.weight", (width,)), "bias": read_tensor(f"{name}.bias", (width,))}


def _read_tensor(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    legacy_name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
    aliases = {prefix + suffix for prefix in ("", "transformer.", "bert.") for suffix in (name, legacy_name)}
    # The file is opened for each tensor, so that its mapped pages and their copies are not both resident.
    with safe_open(path, "numpy") as file:
        tensor = file.get_tensor(min(aliases.intersection(file.keys()), default=name))
    if tensor.shape != shape:
        raise JaxtsError(f"{name} in {path} has shape {tensor.shape}, not {shape}. Use the matching config.json.")
    return tensor.astype(np.float32, copy=False)


def _sample_tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the tensor `name` as it is initialized before training, seeded by its name."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("weight"), np.float32)
    return np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32) * INITIAL_STANDARD_DEVIATION
