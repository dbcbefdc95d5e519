"""From the timings of a case's sides to its record in the JSON file."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxts.benchmarks.case import Case

TORCH_FORMS = ("eager", "compiled", "captured", "onednn", "float16", "float16_compiled", "float16_captured")
"""The sides whose fastest time defines the ratio."""

Result = dict[str, Any]


@dataclass
class Side:
    """The measurements of jaxts, or of one form of PyTorch, on one case.

    Attributes:
        name: "jaxts", or one of `TORCH_FORMS`.
        first_timing: The worker's response to the first call, which compiles.
        timings: Its responses to the later calls.
        history: For a whole run, each epoch's seconds since the start of the process, and its validation loss.
        failure: "timeout" or "error" if the worker failed, in which case no measurement counts.
    """

    name: str
    first_timing: dict[str, Any] = field(default_factory=dict)
    timings: list[dict[str, Any]] = field(default_factory=list)
    history: list[tuple[float, float]] = field(default_factory=list)
    failure: str | None = None


def summarize_case(case: Case, sides: Sequence[Side], peak_flops: float) -> Result:
    """Return each side's median seconds per unit of work, and under "absent" the reason for each side without one.

    The result has a "ratio", and the figures that go with it, only if jaxts and a form of PyTorch were both timed.
    """
    timed_sides = {side.name: side for side in sides if not side.failure}
    samples = {
        name: [timing["seconds"] / timing["units"] for timing in side.timings] for name, side in timed_sides.items()
    }
    seconds = {name: statistics.median(values) for name, values in samples.items()}
    result: Result = {"case": case.name}
    result |= {f"{name}_s": seconds.get(name) for name in ("jaxts", *TORCH_FORMS)}
    result["samples_s"] = samples
    result["absent"] = {side.name: side.failure for side in sides if side.failure}
    timed_forms = [name for name in TORCH_FORMS if name in seconds]
    if "jaxts" not in seconds or not timed_forms:
        return result

    fastest_form = min(timed_forms, key=seconds.__getitem__)
    lower_bound = case.count_flops() / peak_flops
    first_timing = timed_sides["jaxts"].first_timing
    startup_seconds = first_timing["since_start"] - seconds["jaxts"] * first_timing["units"]
    jaxts_timing = timed_sides["jaxts"].timings[-1]
    torch_timing = timed_sides[fastest_form].timings[-1]
    result |= {
        "torch_s": seconds[fastest_form],
        "torch_mode": fastest_form,
        "ratio": seconds[fastest_form] / seconds["jaxts"],
        "peak_share": lower_bound / seconds["jaxts"],
        "floor_s": lower_bound,
        "compile_s": None if case.is_cold else max(0.0, startup_seconds),
        "jaxts_peak_bytes": jaxts_timing["peak_bytes"],
        "torch_peak_bytes": torch_timing["peak_bytes"],
        "jaxts_device_peak_bytes": jaxts_timing["device_peak_bytes"],
        "torch_device_peak_bytes": torch_timing["device_peak_bytes"],
    }
    if case.is_cold:
        result["equal_loss"] = compare_time_to_loss(timed_sides["jaxts"], [timed_sides[name] for name in timed_forms])
    return result


def compare_time_to_loss(jaxts_side: Side, torch_sides: Sequence[Side]) -> Result | None:
    """Return when jaxts and PyTorch first reach the worse of their two best validation losses.

    Of several forms of PyTorch, the one that gives the lowest ratio counts. The result is None if no form has a finite
    loss.
    """
    comparisons = []
    for torch_side in torch_sides:
        target_loss = max(_find_best_loss(jaxts_side), _find_best_loss(torch_side))
        if math.isinf(target_loss):
            continue
        comparison: Result = {"loss": target_loss, "torch_mode": torch_side.name}
        for name, side in {"jaxts": jaxts_side, "torch": torch_side}.items():
            index = next(index for index, (_, loss) in enumerate(side.history) if loss <= target_loss)
            comparison[f"{name}_s"] = side.history[index][0]
            comparison[f"{name}_epoch"] = index + 1
            comparison[f"{name}_best_loss"] = _find_best_loss(side)
        comparison["ratio"] = comparison["torch_s"] / comparison["jaxts_s"]
        comparisons.append(comparison)
    return min(comparisons, key=lambda comparison: comparison["ratio"], default=None)


def _find_best_loss(side: Side) -> float:
    return min((loss for _, loss in side.history if math.isfinite(loss)), default=math.inf)
