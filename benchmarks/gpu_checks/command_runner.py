"""Runs `jaxts` commands in child processes, each with a given cache."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import ROOT_DIRECTORY

COMMAND_TIMEOUT_SECONDS = 240


def start_command(
    arguments: Sequence[object], cache_directory: Path, xla_flags: str | None = None
) -> subprocess.Popen[bytes]:
    """Start `jaxts arguments` with `cache_directory` as its only cache. It prints to this process's error stream."""
    environment = os.environ | {"JAXTS_CACHE": str(cache_directory)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    if xla_flags:
        environment["XLA_FLAGS"] = xla_flags
    command = [sys.executable, "-m", "jaxts", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, cwd=ROOT_DIRECTORY, stdout=sys.stderr)


def run_command(arguments: Sequence[object], cache_directory: Path, xla_flags: str | None = None) -> float:
    """Run `start_command` to its end, and return the seconds from the start of the process to its exit.

    Raises:
        subprocess.SubprocessError: The command failed or timed out.
    """
    start_time = time.perf_counter()
    process = start_command(arguments, cache_directory, xla_flags)
    try:
        status = process.wait(COMMAND_TIMEOUT_SECONDS)
    finally:
        process.kill()
        process.wait()
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return time.perf_counter() - start_time
