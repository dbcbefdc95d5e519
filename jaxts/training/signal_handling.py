"""SIGINT and SIGTERM, deferred until there is a state to save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_stop_requested = threading.Event()


@contextmanager
def defer_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets, in any thread. A second signal acts at once."""
    if threading.current_thread() is not threading.main_thread():
        yield _stop_requested
        return
    previous_handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore_handlers() -> None:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)

    def request_stop(*_: object) -> None:
        _stop_requested.set()
        restore_handlers()

    for number in previous_handlers:
        signal.signal(number, request_stop)
    try:
        yield _stop_requested
    finally:
        restore_handlers()
        _stop_requested.clear()
