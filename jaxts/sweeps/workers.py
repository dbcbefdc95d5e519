"""Executing a sweep's runs: a part of them in each process, and in it a thread for each device."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import psutil

from jaxts.reports.sweeps.runs import get_run_status
from jaxts.runs.execution import run_task
from jaxts.runtime import distributed
from jaxts.runtime.devices import restrict_devices
from jaxts.runtime.platforms import get_profile
from jaxts.sweeps.run_groups import RunGroup, SweepRun
from jaxts.tasks.protocols import Task
from jaxts.training.cost_estimate import StepCost, estimate_step_cost
from jaxts.training.signal_handling import defer_stop_signals
from jaxts.training.trainer import create_trainer
from jaxts.training.vectorized_runs import enable_run_groups

_MAX_VECTORIZED_RUNS = 32
_USABLE_MEMORY_FRACTION = 0.7
_POLL_SECONDS = 0.5


def execute_groups(groups: list[RunGroup], vector_size: int | None, report_run: Callable[[SweepRun], None]) -> None:
    """Return once every run of `groups`, on any process, has finished or failed.

    Args:
        groups: The pending runs.
        vector_size: The number of runs that take their steps in one call; by default what suits the device.
        report_run: Called after each run of this process.

    Raises:
        KeyboardInterrupt: After SIGINT or SIGTERM.
    """
    runs = [run for group in groups for run in group.runs]
    process_indices = np.array_split(np.arange(len(runs)), distributed.get_process_count())
    local_runs = {runs[index] for index in process_indices[distributed.get_process_index()]}
    remote_runs = [run for run in runs if run not in local_runs]
    queues = [_RunQueue(group.get_task, [run for run in group.runs if run in local_runs]) for group in groups]
    devices = jax.local_devices()
    worker_count = min(len(devices), -(-len(local_runs) // (vector_size or 1)))
    devices_per_worker = len(devices) // max(1, worker_count)
    with defer_stop_signals() as stop_requested, ThreadPoolExecutor(max(1, worker_count)) as pool:
        scheduler = _Scheduler(queues, worker_count, vector_size, stop_requested, report_run)
        futures = [
            pool.submit(scheduler.run_worker, devices[index * devices_per_worker :][:devices_per_worker])
            for index in range(worker_count)
        ]
        while wait(futures, _POLL_SECONDS).not_done:  # With a timeout, this thread can handle signals.
            pass
        for future in futures:
            future.result()
        while not stop_requested.is_set():
            remote_runs = [run for run in remote_runs if get_run_status(run.directory) == "waiting"]
            if not remote_runs:
                return
            time.sleep(4 * _POLL_SECONDS)
        raise KeyboardInterrupt


def choose_vector_size(cost: StepCost, device_bytes: int, run_count: int) -> int:
    """Return how many of `run_count` runs to step together, in calls of even size, within `device_bytes`.

    A CPU reports no limit, and gains nothing by more than one. A state exists three times in a call: as the argument,
    stacked, and as the result.
    """
    run_bytes = max(1, 3 * cost.state_bytes + cost.working_bytes + cost.input_bytes)
    fitting_count = (_USABLE_MEMORY_FRACTION * device_bytes - cost.data_bytes) // run_bytes
    max_size = int(np.clip(fitting_count, 1, _MAX_VECTORIZED_RUNS))
    call_count = max(1, -(-run_count // max_size))
    return max(1, -(-run_count // call_count))


@dataclass(eq=False)
class _RunQueue:
    get_task: Callable[[], Task]
    pending_runs: list[SweepRun]
    worker_count: int = 0
    vector_size: int = 0
    memory_bytes: int = 0


class _Scheduler:
    def __init__(
        self,
        queues: list[_RunQueue],
        worker_count: int,
        vector_size: int | None,
        stop_requested: threading.Event,
        report_run: Callable[[SweepRun], None],
    ) -> None:
        self._queues = queues
        self._worker_count = worker_count
        self._vector_size = vector_size
        self._stop_requested = stop_requested
        self._report_run = report_run
        self._condition = threading.Condition()
        self._reserved_bytes = 0
        self._usable_bytes = _USABLE_MEMORY_FRACTION * psutil.virtual_memory().available

    def run_worker(self, devices: list[Any]) -> None:
        """A program is compiled for each device that runs it, so a worker keeps to one queue for as long as it can."""
        with restrict_devices(devices):
            while queue := self._select_queue():
                try:
                    task = queue.get_task()
                except Exception as error:
                    for run in self._pop_runs(queue, len(queue.pending_runs)):
                        run.record_failure(error)
                    continue
                if not queue.vector_size:
                    self._estimate_sizes(queue, task, devices[0])
                vector_size = queue.vector_size
                while runs := self._pop_runs(queue, vector_size):
                    with self._reserve_memory(queue.memory_bytes * get_profile().shares_host_memory):
                        self._execute_together(task, runs, vector_size)

    def _select_queue(self) -> _RunQueue | None:
        with self._condition:
            open_queues = [queue for queue in self._queues if queue.pending_runs and not self._stop_requested.is_set()]
            selected = min(open_queues, key=lambda queue: queue.worker_count / len(queue.pending_runs), default=None)
            if selected:
                selected.worker_count += 1
            return selected

    def _pop_runs(self, queue: _RunQueue, count: int) -> list[SweepRun]:
        with self._condition:
            runs = [] if self._stop_requested.is_set() else queue.pending_runs[:count]
            del queue.pending_runs[: len(runs)]
            return runs

    def _estimate_sizes(self, queue: _RunQueue, task: Task, device: Any) -> None:
        cost = StepCost()
        with suppress(Exception):  # Each run meets the same error, and reports it.
            # A copy of the task uses this worker's devices.
            if trainer := create_trainer(task.replace_config(task.config).define_problem(), task.config.train):
                cost = estimate_step_cost(trainer, trainer.layout.abstract)
        run_count = len(queue.pending_runs)
        runs_per_worker = min(run_count, -(-run_count * len(self._queues) // self._worker_count))
        device_bytes = (device.memory_stats() or {}).get("bytes_limit", 0)
        vector_size = self._vector_size or choose_vector_size(cost, device_bytes, runs_per_worker)
        queue.memory_bytes = cost.memory_bytes * vector_size
        queue.vector_size = vector_size

    @contextmanager
    def _reserve_memory(self, byte_count: int) -> Iterator[None]:
        """CPU devices share the host's memory, so a run waits until enough is free, or until it is the only one."""
        with self._condition:
            self._condition.wait_for(
                lambda: not self._reserved_bytes or self._reserved_bytes + byte_count <= self._usable_bytes
            )
            self._reserved_bytes += byte_count
        try:
            yield
        finally:
            with self._condition:
                self._reserved_bytes -= byte_count
                self._condition.notify_all()

    def _execute_together(self, task: Task, runs: list[SweepRun], vector_size: int) -> None:
        if vector_size == 1:
            self._execute_run(task, runs[0])
            return
        with enable_run_groups(vector_size), ThreadPoolExecutor(vector_size) as pool:
            for future in [pool.submit(copy_context().run, self._execute_run, task, run) for run in runs]:
                future.result()

    def _execute_run(self, task: Task, run: SweepRun) -> None:
        try:
            with restrict_devices():
                run_task(task.replace_config(run.config), run.directory, quiet=True)
        except KeyboardInterrupt:
            return
        except Exception as error:
            run.record_failure(error)
        self._report_run(run)
