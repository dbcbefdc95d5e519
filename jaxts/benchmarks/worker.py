"""One side of one case, in a process of its own. Each line of input is a JSON request, and gets one JSON response.

| request | response |
|---|---|
| {"action": "time", "min_seconds": S} | "seconds", "units", "since_start", "peak_bytes", "device_peak_bytes" |
| {"action": "profile"} | that of `profiling.summarize_events` |
| {"action": "history"} | "history": the timestamp and the validation loss of each epoch of a whole run |
"""

import json
import resource
import sys
import time
from dataclasses import replace
from typing import Any

from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.worker_process import open_response_stream


def build_work(case: Case, side: str) -> Work:
    """Build the work of `side`, which is "jaxts" or one of `TORCH_FORMS`."""
    if side == "jaxts":
        from jaxts.runtime.devices import configure_jax

        configure_jax()
        return case.build_jaxts_work()
    if side.startswith("float16"):
        import torch

        torch.set_default_dtype(torch.float16)
    work = case.build_torch_work(side.endswith("compiled"))
    if not side.endswith("captured"):
        return work
    if work.capture is None:
        raise ValueError(f"{case.name} cannot be captured; add {side!r} to its excluded_forms.")
    # A graph holds only the addresses of its tensors, so `work.capture`, which owns them, must outlive it.
    captured_work = work.capture()
    return replace(work, run=captured_work.run, units=captured_work.units)


def time_work(work: Work, min_seconds: float) -> dict[str, Any]:
    """Call `work` once, and again until `min_seconds` have elapsed. Return the total time and units."""
    start_time = time.perf_counter()
    call_count = 0
    while True:
        work.run()
        call_count += 1
        seconds = time.perf_counter() - start_time
        if seconds >= min_seconds:
            return {"seconds": seconds, "units": call_count * work.units}


def get_peak_memory(side: str) -> dict[str, int | None]:
    """Return the peak bytes of this process on the host, and those of its tensors on the GPU, if there is one."""
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if side == "jaxts":
        import jax

        device_bytes = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    else:
        import torch

        device_bytes = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else None
    return {"peak_bytes": host_bytes, "device_peak_bytes": device_bytes}


def serve_requests(case: Case, side: str) -> None:
    """Build `side` of `case`, and answer requests until the standard input ends."""
    responses = open_response_stream()
    start_time = time.perf_counter()
    if side == "onednn":
        from jaxts.benchmarks.torch_models.onednn import reroute_matmuls

        _library = reroute_matmuls()
    work = build_work(case, side)
    for line in sys.stdin:
        request = json.loads(line)
        if request["action"] == "profile":
            from jaxts.benchmarks.profiling import profile_work

            response = profile_work(work.profile_work or work)
        elif request["action"] == "history":
            response = {"history": work.history}
        else:
            response = time_work(work, request["min_seconds"])
            response["since_start"] = time.perf_counter() - start_time
            response |= get_peak_memory(side)
        print(json.dumps(response), file=responses)


def main(case_name: str, side: str) -> None:
    """Serve `side` of the built-in case `case_name`."""
    from jaxts.benchmarks.cases import CASES

    cases = {case.name: case for case in CASES}
    serve_requests(cases[case_name], side)


if __name__ == "__main__":
    main(*sys.argv[1:])
