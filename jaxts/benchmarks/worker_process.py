"""A child process that answers each line of JSON with a line of JSON."""

import json
import os
import select
import site
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

_IMPORT_DIRECTORY = str(Path(__file__).parents[2])


class WorkerError(RuntimeError):
    """A worker did not respond. `reason` is "timeout" or "error"."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class WorkerProcess:
    """Runs a module of this copy of jaxts, in the current directory.

    Args:
        arguments: The module's name, and then its arguments.
        cache_directory: Its `JAXTS_CACHE`, and its only cache of compiled JAX programs.
        variables: Further environment variables.
    """

    def __init__(
        self, arguments: Sequence[str], cache_directory: str, variables: Mapping[str, str] | None = None
    ) -> None:
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, **(variables or {})}
        environment["JAXTS_CACHE"] = cache_directory
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        if _IMPORT_DIRECTORY not in site.getsitepackages():
            import_paths = [_IMPORT_DIRECTORY, environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
        self._name = " ".join(arguments)
        # With -P, no file in the current directory can shadow a module.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def send_request(self, request: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        """Send `request` and return the response.

        Raises:
            WorkerError: The process exited, or did not respond within `timeout` seconds and was killed.
        """
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # The empty response below reports the exit.
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], timeout)[0]:
            self._process.kill()
            raise WorkerError("timeout", f"{self._name} did not respond within timeout={timeout} seconds.")
        line = self._process.stdout.readline()
        if not line:
            raise WorkerError("error", f"{self._name} exited with status {self._process.wait()}.")
        return json.loads(line)

    def wait_for_exit(self) -> None:
        """Close the input of the process, and wait until it exits."""
        self._process.communicate()

    def close(self) -> None:
        """Kill the process, and wait until it has released its memory."""
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)


def open_response_stream() -> TextIO:
    """In a worker, return the stream for responses. Whatever else is printed then goes to the standard error."""
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return responses
