"""Compiling for a GPU that is not present. Nothing runs and nothing is autotuned, so this gives counts, not times."""

from importlib.util import find_spec
from typing import Any

import jax
from jax.experimental import topologies
from jax.sharding import Mesh

from jaxts.errors import JaxtsError
from jaxts.runtime.sharding import create_mesh

_COMPILER_OPTIONS = {"xla_gpu_cudnn_deviceless_compilation_mode": "CUDNN_DEVICELESS_COMPILATION_ALWAYS"}

_DEVICES_PER_HOST = 8
_KIB = 2**10
_MIB = 2**20

# From NVIDIA's data sheet for the SXM card, and its table of limits for compute capability 9.0.
_H100 = {
    "name": '"NVIDIA H100 80GB HBM3"',
    "cuda_compute_capability": "{ major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 81559 * _MIB,
    "memory_bandwidth": 3350 * 10**9,
    "l2_cache_size": 50 * _MIB,
    "shared_memory_per_core": 228 * _KIB,
    "shared_memory_per_block": 48 * _KIB,
    "shared_memory_per_block_optin": 227 * _KIB,
    "registers_per_core_limit": 64 * _KIB,
    "registers_per_block_limit": 64 * _KIB,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "driver_version": '"13.0.0"',
    "runtime_version": '"13.0.0"',
    "dnn_version": '"9.10.0"',
}
TARGETS: dict[str, dict[str, Any]] = {"h100": _H100}


def create_offline_mesh(target: str, device_count: int = 1) -> Mesh:
    """Return a mesh of `device_count` GPUs of the kind `target`, for which a program can be compiled but not run.

    Raises:
        JaxtsError: If `target` is unknown, the devices do not fill whole hosts, or JAX's CUDA plugin is absent.
    """
    if target not in TARGETS:
        raise JaxtsError(f"--compile {target} is unknown. Choose from {', '.join(TARGETS)}.")
    host_size = min(device_count, _DEVICES_PER_HOST)
    if device_count % host_size:
        raise JaxtsError(f"--devices {device_count} does not fill hosts of {host_size} GPUs. Give a multiple of it.")
    if not find_spec("jax_cuda13_plugin"):
        raise JaxtsError(
            f'Compiling for {target} needs JAX\'s CUDA plugin. In the checkout, run: pip install ".[cuda]"'
        )
    device_info = " ".join(f"{field}: {value}" for field, value in TARGETS[target].items())
    target_config = (
        f'gpu_device_info {{ {device_info} }} platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} '
        f"device_description_str: {TARGETS[target]['name']}"
    )
    topology = f"1x{device_count // host_size}x{host_size}"
    return create_mesh(
        topologies.get_topology_desc(target, "cuda", target_config=target_config, topology=topology).devices
    )


def compile_offline(traced: Any) -> Any:
    """Compile a function that was `traced` for arguments on a mesh from `create_offline_mesh`."""
    uses_cache = jax.config.values["jax_enable_compilation_cache"]
    jax.config.update("jax_enable_compilation_cache", False)  # Without a device, an entry cannot be read back.
    try:
        return traced.lower().compile(_COMPILER_OPTIONS)
    finally:
        jax.config.update("jax_enable_compilation_cache", uses_cache)
