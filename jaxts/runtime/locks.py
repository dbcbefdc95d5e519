"""Exclusive write access to a directory."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import is_remote

_RENEWAL_SECONDS = 10.0
_MAX_MISSED_RENEWALS = 4


def lock_directory(directory: Path) -> AbstractContextManager:
    """Create `directory`, and return a context that holds its lock. The lock of a killed process expires.

    Raises:
        JaxtsError: If a running process holds the lock.
    """
    directory.mkdir(parents=True, exist_ok=True)
    if is_remote(directory):
        return _hold_lease(directory / ".lease")
    try:
        return FileLock(directory / ".lock").acquire(timeout=0)
    except Timeout:
        _raise_locked(directory)


@contextmanager
def _hold_lease(path: Path) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps rewriting a file. Polling for a change needs no common clock."""

    def read_token() -> str | None:
        with suppress(FileNotFoundError):
            return path.read_text()
        return None

    previous_token = read_token()
    deadline = time.monotonic() + _MAX_MISSED_RENEWALS * _RENEWAL_SECONDS
    while previous_token is not None and time.monotonic() < deadline:
        time.sleep(_RENEWAL_SECONDS / 5)
        if (current_token := read_token()) not in (previous_token, None):
            _raise_locked(path.parent)
        previous_token = current_token
    local_token = secrets.token_hex()
    path.write_text(local_token)
    time.sleep(_RENEWAL_SECONDS / 5)  # Of two processes that start together, the later writer gets the lease.
    if read_token() != local_token:
        _raise_locked(path.parent)
    released = threading.Event()

    def renew_lease() -> None:
        while not released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                path.write_text(secrets.token_hex())

    renewal_thread = threading.Thread(target=renew_lease, daemon=True)
    renewal_thread.start()
    try:
        yield
    finally:
        released.set()
        renewal_thread.join()
        path.unlink(missing_ok=True)


def _raise_locked(directory: Path) -> NoReturn:
    raise JaxtsError(f"Another process is working in {directory}. Wait for it, or choose another directory.") from None
