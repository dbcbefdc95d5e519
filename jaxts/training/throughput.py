"""How fast a run trains."""

from dataclasses import dataclass

Throughput = dict[str, float | None]
"""The `throughput` of `metrics.json`. A figure that is not known is None."""


@dataclass
class StepTimes:
    """Totals over all the processes that a run was resumed in. `step_seconds` has no compilation or validation."""

    step_count: int = 0
    step_seconds: float = 0.0
    compile_seconds: float = 0.0
    input_wait_seconds: float = 0.0

    def compute_throughput(self, batch_size: int = 0, peak_step_seconds: float | None = None) -> Throughput:
        """Return the rates for batches of `batch_size`, of which one takes `peak_step_seconds` at the peak FLOP/s."""
        steps_per_second = self.step_count / self.step_seconds if self.step_count else None
        return {
            "steps_per_second": steps_per_second,
            "windows_per_second": steps_per_second and steps_per_second * batch_size,
            "flop_utilization": steps_per_second and peak_step_seconds and steps_per_second * peak_step_seconds,
            "compile_seconds": self.compile_seconds,
            "input_wait_seconds": self.input_wait_seconds,
        }


def format_throughput(throughput: Throughput) -> str:
    """Return `throughput` as one line."""
    utilization = throughput["flop_utilization"]
    return (
        f"{throughput['steps_per_second']:,.1f} steps/s, {throughput['windows_per_second']:,.0f} windows/s"
        + (f", {utilization:.2%} of peak FLOP/s" if utilization else "")
        + f"; compiled in {throughput['compile_seconds']:.1f} s"
        + f", waited {throughput['input_wait_seconds']:.2f} s for input"
    )
