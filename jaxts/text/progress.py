"""Reporting the progress of embedding and generation."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL_SECONDS = 60


def describe_duration(seconds: float) -> str:
    """Return an approximate duration, such as "about 3 minutes"."""
    if seconds < 10:
        return "a few seconds"
    if seconds < 100:
        return f"about {round(seconds, -1):.0f} seconds"
    if seconds < 6000:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:.1f} hours"


@contextmanager
def track_progress(total_count: int, is_enabled: bool, label: str = "Embedding") -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of completed items.

    Args:
        total_count: The number of items.
        is_enabled: Whether to show the progress: as a bar on a terminal, and otherwise as one line a minute.
        label: The name of the work.
    """
    if not is_enabled:
        yield lambda count: None
    elif not sys.stderr.isatty():
        yield _ProgressLog(total_count, label).advance_progress
    else:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(escape(label), total=total_count)
            yield lambda count: bar.advance(task, count)


class _ProgressLog:
    def __init__(self, total_count: int, label: str) -> None:
        self.total_count = total_count
        self.label = label
        self.completed_count = 0
        self.start_time = time.monotonic()
        self.last_log_time = self.start_time

    def advance_progress(self, count: int) -> None:
        self.completed_count += count
        now = time.monotonic()
        if 0 < self.completed_count < self.total_count and now - self.last_log_time >= _LOG_INTERVAL_SECONDS:
            self.last_log_time = now
            seconds_per_item = (now - self.start_time) / self.completed_count
            remaining = describe_duration(seconds_per_item * (self.total_count - self.completed_count))
            counts = f"{self.completed_count:,} of {self.total_count:,}"
            print(f"{self.label}: {counts} done; {remaining} left.", file=sys.stderr)
