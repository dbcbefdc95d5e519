"""The hardware, the versions, and the measured rate of matrix products."""

import json
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from jaxts.benchmarks.worker_process import WorkerProcess, open_response_stream
from jaxts.version import __version__

_PACKAGES = ("jax", "flax", "torch", "transformers")
_MATMUL_COUNT = 8


@dataclass(frozen=True)
class Machine:
    """Where a benchmark runs.

    Attributes:
        processor: The CPU's model.
        core_count: The number of cores that the benchmark may use.
        jax_accelerator: The kind of JAX's default device, unless that is the CPU.
        torch_accelerator: The name of PyTorch's GPU, if it has one.
        has_onednn: Whether PyTorch was built with oneDNN.
        peak_flops: The rate of float32 matrix products, in the faster framework. On a GPU they use TF32.
        versions: The versions of Python and of the packages, by name.
    """

    processor: str
    core_count: int
    jax_accelerator: str | None
    torch_accelerator: str | None
    has_onednn: bool
    peak_flops: float
    versions: dict[str, str]


def measure_machine() -> Machine:
    """Describe this machine from a child process, so that the caller holds no device."""
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        closing(WorkerProcess(["jaxts.benchmarks.machine"], cache_directory)) as worker,
    ):
        return Machine(**worker.send_request({}))


def _get_processor_name() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1].strip()
    return platform.processor() or platform.machine()


def _measure_flops(run_matmul: Callable[[], object], size: int) -> float:
    durations = []
    for _ in range(_MATMUL_COUNT):
        start_time = time.perf_counter()
        run_matmul()
        durations.append(time.perf_counter() - start_time)
    return 2 * size**3 / min(durations)


def _describe_machine() -> Machine:
    import jax
    import torch

    from jaxts.benchmarks.jaxts_work import is_jax_on_accelerator
    from jaxts.benchmarks.torch_models.training import configure_device, wait_for_tensor

    jax_accelerator = jax.devices()[0].device_kind if is_jax_on_accelerator() else None
    torch_accelerator = torch.cuda.get_device_name() if torch.cuda.is_available() else None

    size = 8192 if jax_accelerator else 2048
    jax_matrix = jax.random.normal(jax.random.key(0), (size, size))
    jax_matmul = jax.jit(jax.numpy.dot)
    peak_flops = _measure_flops(lambda: jax_matmul(jax_matrix, jax_matrix).block_until_ready(), size)
    if bool(jax_accelerator) == bool(torch_accelerator):
        torch_matrix = torch.randn(size, size, device=configure_device())
        peak_flops = max(peak_flops, _measure_flops(lambda: wait_for_tensor(torch_matrix @ torch_matrix), size))

    versions = {"python": platform.python_version(), "jaxts": __version__}
    return Machine(
        processor=_get_processor_name(),
        core_count=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        jax_accelerator=jax_accelerator,
        torch_accelerator=torch_accelerator,
        has_onednn=torch.backends.mkldnn.is_available(),
        peak_flops=peak_flops,
        versions=versions | {package: version(package) for package in _PACKAGES},
    )


def main() -> None:
    """Print this machine's description as one line of JSON."""
    responses = open_response_stream()
    print(json.dumps(asdict(_describe_machine())), file=responses)


if __name__ == "__main__":
    main()
