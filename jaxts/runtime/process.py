"""Process-wide settings, which only a command may make."""

import atexit
import gc
import io
import logging
import sys
import time

START_TIME = time.time()
is_command = False


def configure_command_process() -> None:
    """Mark this process as a `jaxts` command, and set its garbage collection, logging and output encoding."""
    global is_command
    is_command = True
    # Importing and tracing create many objects and little garbage, and none is worth collecting at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for logger_name in ("absl", "asyncio"):  # Orbax logs a traceback for each error that it then raises.
        logging.getLogger(logger_name).disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
