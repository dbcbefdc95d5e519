"""The kernels that the jaxts side of a case runs on a GPU, from `jax.profiler`."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax

from jaxts.benchmarks.case import Work

_TOP_KERNEL_COUNT = 5
_MAX_NAME_LENGTH = 100


def profile_work(work: Work) -> dict[str, Any]:
    """Trace one call of `work`, which must be compiled already, and return its `summarize_events`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.host_tracer_level = 0
    with tempfile.TemporaryDirectory() as trace_directory:
        with jax.profiler.trace(trace_directory, profiler_options=options):
            work.run()
        (trace_path,) = Path(trace_directory).rglob("*.xplane.pb")
        return summarize_events(_read_gpu_events(trace_path), work.units)


def summarize_events(events: Iterable[tuple[str, float]], unit_count: int) -> dict[str, Any]:
    """Return the kernels, copies and device time per unit of work, and the kernels that take the most time.

    Args:
        events: The name and the duration in seconds of each kernel launch and memory operation.
        unit_count: The units of work, such as training steps, that `events` cover.
    """
    launch_counts: Counter[str] = Counter()
    durations: dict[str, float] = {}
    copy_count = 0
    copy_seconds = 0.0
    for name, seconds in events:
        if name.lower().startswith(("memcpy", "memset")):
            copy_count += 1
            copy_seconds += seconds
        else:
            launch_counts[name] += 1
            durations[name] = durations.get(name, 0.0) + seconds
    kernel_seconds = sum(durations.values())
    top_names = sorted(durations, key=durations.__getitem__, reverse=True)[:_TOP_KERNEL_COUNT]
    return {
        "kernel_count": launch_counts.total() / unit_count,
        "kernel_s": kernel_seconds / unit_count,
        "copy_count": copy_count / unit_count,
        "copy_s": copy_seconds / unit_count,
        "top_kernels": [
            {
                "name": name[:_MAX_NAME_LENGTH],
                "count": launch_counts[name] / unit_count,
                "share": durations[name] / kernel_seconds,
            }
            for name in top_names
        ],
    }


def _read_gpu_events(trace_path: Path) -> Iterator[tuple[str, float]]:
    for plane in jax.profiler.ProfileData.from_file(str(trace_path)).planes:
        for line in plane.lines:
            # A GPU's other lines are derived from its streams, and would count each kernel again.
            if plane.name.startswith("/device:GPU") and line.name.startswith("Stream"):
                for event in line.events:
                    yield event.name, event.duration_ns / 1e9
