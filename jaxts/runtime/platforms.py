"""The platform of the devices, and the sizes and compiler options that suit it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import jax
from jax.sharding import Mesh


@dataclass(frozen=True)
class PlatformProfile:
    """How work is divided on a platform.

    Attributes:
        shares_host_memory: Whether the devices are cores, whose memory is the host's.
        uses_microbatches: Whether a device's work is cut into parts that fit its cache.
        has_static_step_loop: Whether the loop over training steps must have a static trip count, because the host
            would otherwise wait for its condition after each step.
        steps_per_call: The number of series steps that each device encodes in one call.
        gpt2_tile_count: The largest number of token tiles in one call of GPT-2.
        bert_token_count: The approximate limit of the tokens in one call of BERT.
        embedding_precision: The default dtype of the matrix operands of frozen GPT-2 and BERT.
    """

    shares_host_memory: bool
    uses_microbatches: bool
    has_static_step_loop: bool
    steps_per_call: int
    gpt2_tile_count: int
    bert_token_count: int
    embedding_precision: Literal["float32", "float16", "bfloat16"]


CPU_PROFILE = PlatformProfile(
    shares_host_memory=True,
    uses_microbatches=True,
    has_static_step_loop=False,
    steps_per_call=2**13,
    gpt2_tile_count=32,
    bert_token_count=1024,
    embedding_precision="float32",
)
TPU_PROFILE = PlatformProfile(
    shares_host_memory=False,
    uses_microbatches=False,
    has_static_step_loop=False,
    steps_per_call=2**17,
    gpt2_tile_count=512,
    bert_token_count=32768,
    embedding_precision="bfloat16",
)
GPU_PROFILE = replace(TPU_PROFILE, has_static_step_loop=True, embedding_precision="float16")

# The published dense bfloat16 rate of one chip in TFLOP/s, by a prefix of JAX's `device_kind`. The first match counts.
_PEAK_TERAFLOPS = {
    "NVIDIA A100": 312,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H100 PCIe": 756,
    "NVIDIA H200 NVL": 835,
    "NVIDIA H200": 989,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5e": 197,
    "TPU v5": 459,
    "TPU v6": 918,
}


def get_platform(mesh: Mesh | None = None) -> str:
    """Return "cpu", "gpu" or "tpu" for the devices of `mesh`, or for the default devices."""
    return jax.default_backend() if mesh is None else mesh.devices.flat[0].platform


def get_profile(platform: str | None = None) -> PlatformProfile:
    """Return the profile of `platform`, or that of the default devices."""
    return {"cpu": CPU_PROFILE, "gpu": GPU_PROFILE}.get(platform or get_platform(), TPU_PROFILE)


def get_peak_flops(device_kind: str) -> float | None:
    """Return the published peak FLOP/s of one device of `device_kind` in bfloat16, or None if it is not known."""
    return next((1e12 * rate for prefix, rate in _PEAK_TERAFLOPS.items() if device_kind.startswith(prefix)), None)


def get_compiler_options(platform: str, prefers_eigen: bool = False, **cpu_options: Any) -> dict[str, Any]:
    """Return XLA's options for `platform`. On a CPU those are wide vectors, and the `cpu_options` that XLA knows.

    With `prefers_eigen`, a CPU's matrix products are Eigen's instead of YNNPACK's.
    """
    if prefers_eigen:
        cpu_options["xla_cpu_experimental_ynn_fusion_type"] = ""
    options = cpu_options | {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else {}
    return {name: value for name, value in options.items() if _is_known_option(name, value)}


@cache
def _is_known_option(name: str, value: Any) -> bool:
    """Options come and go between XLA's versions."""
    try:
        jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
