"""Several processes that run one job.

All run the same code on the same data, and each feeds its own devices. They communicate only inside
`enable_collectives`, so work that one process does alone, such as predicting, waits for no other. JAX is imported late,
because reading cached embeddings does not need it.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

import numpy as np

from jaxts.errors import JaxtsError, format_error

# A process that dies is detected within the first timeout, and one that fails waits for the others until the second.
_TIMEOUTS: dict[str, Any] = {"heartbeat_timeout_seconds": 20, "shutdown_timeout_seconds": 20}
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_SINGLE_PROCESS = 1, 0
_count_and_index = ContextVar("count_and_index", default=_SINGLE_PROCESS)


def connect_processes(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Connect to the processes that the arguments name, or else to those of a Slurm step or a TPU slice.

    Args:
        coordinator: HOST:PORT of process 0.
        processes: The number of processes. With 1, this process connects to none.
        process_id: The index of this process.

    Raises:
        JaxtsError: If the arguments are incomplete or invalid.
    """
    import jax

    if processes == 1 or jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from the training loop.
    if (coordinator, processes, process_id) != (None, None, None):
        if not (coordinator and processes) or process_id is None or not 0 <= process_id < processes:
            raise JaxtsError("Several processes need --coordinator HOST:PORT, --processes N and --process-id 0 to N-1.")
        host, _, port = coordinator.rpartition(":")
        if not host or not port.isdigit():
            raise JaxtsError(f"--coordinator {coordinator!r} is not an address. Give process 0's, as in node1:8476.")
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if host in _LOOPBACK_HOSTS else None,
            **_TIMEOUTS,
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm", **_TIMEOUTS)
    elif _may_be_tpu_slice():
        with suppress(ValueError):  # A TPU that is part of no slice.
            jax.distributed.initialize(**_TIMEOUTS)


def _may_be_tpu_slice() -> bool:
    """JAX sets TPU_SKIP_MDS_QUERY where it finds no chip."""
    has_several_workers = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    return bool(find_spec("libtpu")) and (has_several_workers or "TPU_SKIP_MDS_QUERY" not in os.environ)


@contextmanager
def enable_collectives(enabled: bool = True) -> Iterator[None]:
    """Let this module's functions communicate. Every process must enter, and must call them in the same order."""
    import jax

    is_connected = enabled and jax.distributed.is_initialized()
    token = _count_and_index.set((jax.process_count(), jax.process_index()) if is_connected else _SINGLE_PROCESS)
    try:
        yield
    finally:
        _count_and_index.reset(token)


def get_process_count() -> int:
    """Return the number of communicating processes, which is 1 outside `enable_collectives`."""
    return _count_and_index.get()[0]


def get_process_index() -> int:
    """Return the index of this process among the communicating ones."""
    return _count_and_index.get()[1]


def is_primary_process() -> bool:
    """Return whether this is the one process that writes and prints."""
    return get_process_index() == 0


def gather_arrays(array: np.ndarray) -> np.ndarray:
    """Stack the `array` of every process. All must have one shape, and 64-bit numbers are truncated to 32 bits."""
    if get_process_count() == 1:
        return array[None]
    from jax.experimental.multihost_utils import process_allgather

    return np.asarray(process_allgather(array))


def broadcast_arrays(tree: Any) -> Any:
    """Return the `tree` of process 0. The other processes must pass arrays of the same shapes."""
    from jax.experimental.multihost_utils import broadcast_one_to_all

    return broadcast_one_to_all(tree) if get_process_count() > 1 else tree


def broadcast_json(content: Any) -> Any:
    """Return the JSON-serializable `content` of process 0."""
    if get_process_count() == 1:
        return content
    text = np.frombuffer(json.dumps(content).encode(), np.uint8)
    # Each length compiles a program, so lengths are powers of two.
    padded_length = 2 ** int(broadcast_arrays(np.int32(len(text)))).bit_length()
    padded_text = np.full(padded_length, ord(" "), np.int32)
    padded_text[: len(text)] = text[:padded_length]
    return json.loads(broadcast_arrays(padded_text).astype(np.uint8).tobytes())


def run_on_primary[Result](action: Callable[[], Result]) -> Result:
    """Run `action` on process 0 and broadcast its JSON-serializable result.

    With several processes, a `JaxtsError` or `OSError` is raised as `JaxtsError` on every one.
    """
    if get_process_count() == 1:
        return action()
    result = None
    error_message = None
    if is_primary_process():
        try:
            with enable_collectives(False):
                result = action()
        except (JaxtsError, OSError) as error:
            error_message = format_error(error)
    result, error_message = broadcast_json([result, error_message])
    if error_message:
        raise JaxtsError(error_message)
    return result


def require_equal_on_all(content: Any, description: str) -> None:
    """Raise `JaxtsError` on every process unless all have the same JSON `content`, which `description` names."""
    if gather_arrays(np.array(broadcast_json(content) != content)).any():
        raise JaxtsError(
            f"The processes differ in {description}. Give all the same command and files, or separate them with "
            "--processes 1."
        )
