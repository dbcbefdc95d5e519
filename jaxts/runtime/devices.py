"""Configuring JAX's devices, and choosing those that a job runs on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxts.runtime import distributed
from jaxts.runtime.paths import get_cache_directory
from jaxts.runtime.platforms import get_profile
from jaxts.runtime.sharding import create_mesh

_MAX_CPU_DEVICES = 16
_MIN_EXAMPLES_PER_CPU_DEVICE = 4
_MMAP_THRESHOLD_BYTES = 32_000_000
_cores_are_devices = False
_permitted_devices: ContextVar[Sequence[Any] | None] = ContextVar("permitted_devices", default=None)


def configure_jax(uses_accelerators: bool = True) -> None:
    """Cache compiled programs on disk, and make each core a CPU device, unless JAX is configured otherwise.

    XLA cannot divide a small operation among threads, but it can give each core a shard of the batch. Unless
    `uses_accelerators`, JAX starts no backend but the CPU's.
    """
    global _cores_are_devices
    if not uses_accelerators:
        jax.config.update("jax_platforms", "cpu")
    # Once it has freed a block of this size, glibc reuses memory instead of mapping more.
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with suppress(RuntimeError):  # JAX is already initialized.
            jax.config.update("jax_num_cpu_devices", min(core_count, _MAX_CPU_DEVICES))
            _cores_are_devices = True


@contextmanager
def restrict_devices(devices: Sequence[Any] | None = None) -> Iterator[None]:
    """Run this thread's work on some local `devices`: by default, those of the context that it copied."""
    devices = devices or _get_local_devices()
    token = _permitted_devices.set(devices)
    try:
        with jax.default_device(devices[0]):
            yield
    finally:
        _permitted_devices.reset(token)


def create_global_mesh() -> Mesh:
    """Return a mesh of the devices of all communicating processes, with those of each process adjacent."""
    if distributed.get_process_count() > 1:
        return create_mesh(sorted(jax.devices(), key=lambda device: device.process_index))
    return create_mesh(_get_local_devices())


def create_single_device_mesh() -> Mesh:
    """Return a mesh of the first device that this thread may use."""
    return create_mesh(_get_local_devices()[:1])


def choose_mesh(batch_size: int, example_size: int, parameter_count: int, contrastive_group_size: int = 1) -> Mesh:
    """Return the mesh to train on: all devices or, of one process's cores, as many as repay an all-reduce.

    Args:
        batch_size: The number of examples in a step.
        example_size: The number of input values of an example.
        parameter_count: The number of weights of the model.
        contrastive_group_size: The number of examples that must share a device.
    """
    devices = list(create_global_mesh().devices)
    if _cores_are_devices and get_profile().shares_host_memory and distributed.get_process_count() == 1:
        is_bound_by_weights = parameter_count > max(2**20, 10 * batch_size * example_size)
        min_shard_size = max(contrastive_group_size, _MIN_EXAMPLES_PER_CPU_DEVICE)
        devices = devices[: 1 if is_bound_by_weights else max(1, batch_size // min_shard_size)]
    return create_mesh(devices)


def _get_local_devices() -> Sequence[Any]:
    return _permitted_devices.get() or jax.local_devices()
