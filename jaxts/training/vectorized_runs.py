"""Runs that take their steps in one compiled call, under `vmap`, since one small model leaves an accelerator idle.

Each run is an ordinary one in a thread of its own. They synchronize only here.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxts.training.state import LoopState


class StepCall(NamedTuple):
    """One run's arguments to a call of the step loop."""

    state: LoopState
    batches: Any
    first_step: int
    step_count: int


LaunchCalls = Callable[[Sequence[StepCall]], list[Any]]


def vectorize_runs(run_steps: Callable[..., Any]) -> Callable[..., Any]:
    """Turn one run's step loop into a function of several runs' states, their shared data, their batches and ranges."""

    def run_steps_of_all(states: list[LoopState], data: Any, batches: list[Any], step_ranges: Any) -> Any:
        results = jax.vmap(run_steps, (0, None, 0, 0))(_stack(states), data, _stack(batches), step_ranges)
        return [jax.tree.map(itemgetter(index), results) for index in range(len(states))]

    return run_steps_of_all


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


class VectorizedRunGroup:
    """Up to `size` runs whose calls go to `launch` together. A call waits until every joined run has made one."""

    def __init__(self, size: int, launch: LaunchCalls) -> None:
        self._size = size
        self._launch = launch
        self._lock = threading.Lock()
        self._joined_count = 0
        self._pending_calls: list[tuple[StepCall, Future]] = []

    @contextmanager
    def join(self) -> Iterator[None]:
        """Count the calling thread's run among those that each call waits for."""
        with self._lock:
            self._joined_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._joined_count -= 1
                self._run_if_complete()

    def run_steps(self, call: StepCall) -> Any:
        """Submit `call`, and return its result once all runs have been stepped."""
        future: Future = Future()
        with self._lock:
            self._pending_calls.append((call, future))
            self._run_if_complete()
        return future.result()

    def _run_if_complete(self) -> None:
        if not self._pending_calls or len(self._pending_calls) < self._joined_count:
            return
        calls, futures = zip(*self._pending_calls, strict=True)
        self._pending_calls = []
        padding_calls = [calls[0]._replace(step_count=0)] * (self._size - len(calls))
        try:
            results = self._launch([*calls, *padding_calls])
        except Exception as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=False):
                future.set_result(result)


_run_groups: ContextVar[tuple[int, dict[Any, VectorizedRunGroup]] | None] = ContextVar("run_groups", default=None)


@contextmanager
def enable_run_groups(size: int) -> Iterator[None]:
    """Let the runs in copies of this context form a group of `size` for each program. Their data must be the same."""
    token = _run_groups.set((size, {}))
    try:
        yield
    finally:
        _run_groups.reset(token)


def get_run_group(program_key: Hashable, launch: LaunchCalls) -> VectorizedRunGroup | None:
    """Return the group of the runs with `program_key`, or None outside `enable_run_groups`. A new one uses `launch`."""
    size, groups = _run_groups.get() or (0, {})
    return groups.setdefault(program_key, VectorizedRunGroup(size, launch)) if size else None
