"""A Chronos-2 with random weights, in the published layout."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import save_file

if TYPE_CHECKING:
    from jaxts.models.chronos2 import Architecture


def write_mock_chronos(directory: Path, architecture: "Architecture", seed: int = 0) -> Path:
    """Write config.json and model.safetensors to `directory`, and return it."""
    generator = np.random.default_rng(seed)
    tensors = {
        name: generator.standard_normal(shape, np.float32) * (0.6 * shape[-1] ** -0.5) + ("norm" in name)
        for name, shape in _list_shapes(architecture).items()
    }
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    config = {
        "architectures": ["Chronos2Model"],
        "chronos_pipeline_class": "Chronos2Pipeline",
        "chronos_config": {
            "context_length": architecture.context,
            "input_patch_size": architecture.patch,
            "input_patch_stride": architecture.patch,
            "output_patch_size": architecture.patch,
            "max_output_patches": architecture.max_future_patches,
            "quantiles": architecture.levels,
            "time_encoding_scale": architecture.time_scale,
            "use_arcsinh": True,
            "use_reg_token": True,
        },
        "model_type": "t5",
        "d_model": architecture.width,
        "d_ff": architecture.feedforward,
        "d_kv": architecture.head_width,
        "num_heads": architecture.heads,
        "num_layers": architecture.layers,
        "feed_forward_proj": "relu",
        "layer_norm_epsilon": architecture.epsilon,
        "rope_theta": architecture.rotary_base,
        "vocab_size": 2,
    }
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def _list_shapes(architecture: "Architecture") -> dict[str, tuple[int, ...]]:
    width = architecture.width
    feedforward = architecture.feedforward
    attention_width = architecture.heads * architecture.head_width
    shapes: dict[str, tuple[int, ...]] = {"shared.weight": (2, width), "encoder.final_layer_norm.weight": (width,)}
    sizes = {"input": (3 * architecture.patch, width), "output": (width, architecture.patch * len(architecture.levels))}
    for name, (inputs, outputs) in sizes.items():
        layers = {"hidden": (feedforward, inputs), "output": (outputs, feedforward), "residual": (outputs, inputs)}
        for layer, shape in layers.items():
            shapes[f"{name}_patch_embedding.{layer}_layer.weight"] = shape
            shapes[f"{name}_patch_embedding.{layer}_layer.bias"] = shape[:1]
    for block in (f"encoder.block.{index}.layer" for index in range(architecture.layers)):
        shapes |= {f"{block}.{index}.layer_norm.weight": (width,) for index in range(3)}
        for attention in (f"{block}.0.self_attention", f"{block}.1.self_attention"):
            shapes |= {f"{attention}.{letter}.weight": (attention_width, width) for letter in "qkv"}
            shapes[f"{attention}.o.weight"] = width, attention_width
        shapes[f"{block}.2.mlp.wi.weight"] = feedforward, width
        shapes[f"{block}.2.mlp.wo.weight"] = width, feedforward
    return shapes
