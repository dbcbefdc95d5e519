"""Chronos-2's sizes."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Architecture:
    """The sizes of a Chronos-2. The defaults are those of the published model.

    Attributes:
        context: The largest number of steps that it reads.
        patch: The number of steps in a token.
        max_future_patches: The largest number of tokens that it forecasts.
        time_scale: The number of steps by which a step's offset is divided.
        levels: The levels of its quantiles.
    """

    width: int = 768
    layers: int = 12
    heads: int = 12
    head_width: int = 64
    feedforward: int = 3072
    context: int = 8192
    patch: int = 16
    max_future_patches: int = 64
    time_scale: int = 8192
    epsilon: float = 1e-6
    rotary_base: float = 10_000.0
    levels: tuple[float, ...] = (0.01, *(index / 20 for index in range(1, 20)), 0.99)

    @classmethod
    def from_json(cls, config: dict[str, Any]) -> Self:
        """Read the content of a published config.json.

        Raises:
            KeyError: If a size is absent.
            ValueError: If it describes a variant that `Chronos2` does not implement.
        """
        inputs = config["chronos_config"]
        patch = inputs["input_patch_size"]
        supported_values = {
            "input_patch_stride": patch,
            "output_patch_size": patch,
            "use_arcsinh": True,
            "use_reg_token": True,
            "feed_forward_proj": "relu",
        }
        for key, expected in supported_values.items():
            if (actual := (config | inputs)[key]) != expected:
                raise ValueError(f"{key}={actual!r} is not supported; expected {expected!r}")
        return cls(
            width=config["d_model"],
            layers=config["num_layers"],
            heads=config["num_heads"],
            head_width=config["d_kv"],
            feedforward=config["d_ff"],
            context=inputs["context_length"],
            patch=patch,
            max_future_patches=inputs["max_output_patches"],
            time_scale=inputs.get("time_encoding_scale") or inputs["context_length"],
            epsilon=config["layer_norm_epsilon"],
            rotary_base=config["rope_theta"],
            levels=tuple(inputs["quantiles"]),
        )
