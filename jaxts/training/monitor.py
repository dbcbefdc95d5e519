"""What a run shows while it trains: a progress bar, a line for each epoch, and logs for TensorBoard."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Self

import jax
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from jaxts.runtime import distributed
from jaxts.training.event_log import EventLog
from jaxts.training.throughput import Throughput, format_throughput


class Monitor:
    """Reports a run's progress on the standard error stream of process 0.

    Args:
        log_directory: Where to write logs for TensorBoard and profiles, if anywhere.
        quiet: Print nothing.
        prints_lines: Print a line for each epoch and one for the throughput, beside the progress bar.
    """

    def __init__(self, log_directory: Path | None = None, quiet: bool = False, prints_lines: bool = True) -> None:
        is_primary = distributed.is_primary_process()
        self._log_directory = log_directory if is_primary else None
        self._event_log: EventLog | None = None
        self._prints_lines = prints_lines
        self._console = Console(stderr=True, quiet=quiet or not is_primary, highlight=False, markup=False)
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("left"),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            auto_refresh=False,
            disable=self._console.quiet or not self._console.is_terminal,
        )
        self._task = self._progress.add_task("compiling", total=None)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def report_start(self, step: int) -> None:
        """Report that training starts, or resumes, at `step`."""
        if step:
            self._console.print(f"Resuming from step {step:,}.")
        self._event_log = EventLog(self._log_directory, step) if self._log_directory else None
        self._progress.reset(self._task, completed=step)

    def report_progress(self, step: int, last_step: int, steps_per_epoch: int) -> None:
        """Update the bar. `last_step` is where training ends if no later epoch is better."""
        description = f"epoch {-(-step // steps_per_epoch)} of {last_step // steps_per_epoch}"
        self._progress.update(self._task, completed=step, total=last_step, description=description, refresh=True)

    def report_epoch(self, record: dict[str, float], is_best: bool, throughput: Throughput) -> None:
        """Print and log an epoch's `record` from the history, and log the `throughput` so far."""
        scalars = {name: value for name, value in record.items() if "/" in name}
        scores = "  ".join(f"{name.replace('/', ' ')} {value:.4f}" for name, value in scalars.items())
        self._print_line(f"epoch {record['epoch']:>3}  {scores}{'  best' * is_best}")
        if self._event_log:
            scalars |= {"train/learning_rate": record["learning_rate"]} if "learning_rate" in record else {}
            scalars |= {f"throughput/{name}": value for name, value in throughput.items() if value is not None}
            self._event_log.write_scalars(int(record["step"]), scalars)

    def report_stop(self, step: int, is_saved: bool) -> None:
        """Report that a signal stopped training at `step`."""
        self._console.print(f"Stopped at step {step:,}.{' The same command resumes from there.' * is_saved}")

    def report_end(self, throughput: Throughput) -> None:
        """Print the `throughput` of the finished run."""
        if throughput["steps_per_second"]:
            self._print_line(format_throughput(throughput))

    def profile_steps(self, enabled: bool) -> AbstractContextManager:
        """Return a context that traces the devices into the logs, if `enabled`."""
        return jax.profiler.trace(str(self._log_directory)) if enabled and self._log_directory else nullcontext()

    def _print_line(self, line: str) -> None:
        if self._prints_lines:
            self._console.print(line, soft_wrap=True)
