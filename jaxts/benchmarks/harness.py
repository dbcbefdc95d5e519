"""Times the sides of a case in turn, each in its own process."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxts.benchmarks.case import Case
from jaxts.benchmarks.results import Result, Side, summarize_case
from jaxts.benchmarks.worker_process import WorkerError, WorkerProcess

# Idle threads spin for a while before they sleep, and would slow the other side.
_CPU_SETTLE_SECONDS = 0.25
# On a GPU one call can be shorter than the switch from another process's context, so a timing repeats the call.
_GPU_MIN_TIMING_SECONDS = 0.2
_GPU_TIMEOUT_SECONDS = 240
_PROFILE_TIMEOUT_SECONDS = 45


@dataclass(frozen=True)
class TimingOptions:
    """How cases are timed.

    Attributes:
        round_count: The number of timings of each side.
        compile_seconds: The timeout for the first call under `torch.compile`. With 0, no form is compiled.
        together: Start and compile all cases at once, which suits many cores. They are still timed one by one.
        onednn: Also time PyTorch with oneDNN's matrix products.
        gpu: Also time PyTorch in a CUDA graph, and in float16 where jaxts uses that, and profile jaxts.
    """

    round_count: int = 5
    compile_seconds: float = 0
    together: bool = False
    onednn: bool = False
    gpu: bool = False


def select_sides(case: Case, options: TimingOptions) -> list[str]:
    """Return "jaxts", and the forms of PyTorch that are timed on `case`."""
    uses_compile = options.compile_seconds > 0
    uses_float16 = options.gpu and case.uses_float16
    is_enabled = {
        "jaxts": True,
        "eager": True,
        "compiled": uses_compile,
        "captured": options.gpu and not uses_float16,
        "onednn": options.onednn,
        "float16": uses_float16,
        "float16_compiled": uses_float16 and uses_compile,
        "float16_captured": uses_float16,
    }
    return [name for name in is_enabled if is_enabled[name] and name not in case.excluded_forms]


def measure_cases(cases: Sequence[Case], options: TimingOptions, peak_flops: float) -> Iterator[Result]:
    """Yield the `summarize_case` of each of `cases`. A side that fails does not stop the other sides or cases."""
    concurrent_cases = [case for case in cases if options.together and not case.is_cold]
    groups = [[case] for case in cases if case not in concurrent_cases]
    if concurrent_cases:
        groups.insert(0, concurrent_cases)
    for group in groups:
        with tempfile.TemporaryDirectory() as cache_directory, ExitStack() as stack:
            runners = [stack.enter_context(closing(_CaseRunner(case, cache_directory, options))) for case in group]
            jobs = [(runner, side) for runner in runners for side in runner.sides]
            if group is concurrent_cases:
                with ThreadPoolExecutor(len(jobs)) as pool:
                    for future in [pool.submit(runner.start_side, side) for runner, side in jobs]:
                        future.result()
            else:
                for runner, side in jobs:
                    runner.start_side(side)
            for runner in runners:
                runner.time_sides()
                result = summarize_case(runner.case, runner.sides, peak_flops)
                if options.gpu:
                    result["profile"] = runner.profile_jaxts()
                runner.close()
                yield result


class _CaseRunner:
    """Owns the worker processes of one case."""

    def __init__(self, case: Case, cache_directory: str, options: TimingOptions) -> None:
        self.case = case
        self.sides = [Side(name) for name in select_sides(case, options)]
        self._cache_directory = cache_directory
        self._options = options
        self._timeout = _GPU_TIMEOUT_SECONDS if options.gpu else None
        self._workers: dict[str, WorkerProcess] = {}

    def start_side(self, side: Side) -> None:
        """Start the worker of `side` and make its first call, which for a cold case is the only one."""
        with _record_failure(side):
            if self.case.is_cold:
                self._time_whole_process(side)
            else:
                timeout = self._options.compile_seconds if side.name.endswith("compiled") else self._timeout
                side.first_timing = self._start_worker(side).send_request({"action": "time", "min_seconds": 0}, timeout)

    def time_sides(self) -> None:
        """Time the sides of a case that is not cold, in turn, in each round."""
        options = self._options
        request = {"action": "time", "min_seconds": _GPU_MIN_TIMING_SECONDS if options.gpu else 0}
        for _ in range(0 if self.case.is_cold else options.round_count):
            for side in self.sides:
                if not side.failure:
                    time.sleep(0 if options.gpu else _CPU_SETTLE_SECONDS)
                    with _record_failure(side):
                        side.timings.append(self._workers[side.name].send_request(request, self._timeout))

    def profile_jaxts(self) -> dict[str, Any] | None:
        """Return the profile of the jaxts side, or None if there is none."""
        if self.case.is_cold:
            return None
        try:
            return self._workers["jaxts"].send_request({"action": "profile"}, _PROFILE_TIMEOUT_SECONDS)
        except WorkerError as error:
            print(error, file=sys.stderr)
            return None

    def close(self) -> None:
        """Kill the workers."""
        while self._workers:
            _, worker = self._workers.popitem()
            worker.close()

    def _start_worker(self, side: Side, variables: dict[str, str] | None = None) -> WorkerProcess:
        arguments = self.case.worker_arguments or ("jaxts.benchmarks.worker", self.case.name)
        worker = WorkerProcess([*arguments, side.name], self._cache_directory, variables)
        self._workers[side.name] = worker
        return worker

    def _time_whole_process(self, side: Side) -> None:
        # The wall clock is the one that the worker shares.
        start_timestamp = time.time()
        # Compilation counts on both sides, so `torch.compile` starts with an empty cache too.
        worker = self._start_worker(side, {"TORCHINDUCTOR_CACHE_DIR": str(Path(self._cache_directory, "inductor"))})
        side.first_timing = worker.send_request({"action": "time", "min_seconds": 0})
        history = worker.send_request({"action": "history"})["history"]
        worker.wait_for_exit()
        side.timings.append(side.first_timing | {"seconds": time.time() - start_timestamp})
        side.history = [(timestamp - start_timestamp, loss) for timestamp, loss in history]


@contextmanager
def _record_failure(side: Side) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        print(error, file=sys.stderr)
        side.failure = error.reason
