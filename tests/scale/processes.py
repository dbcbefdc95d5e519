"""Running commands on this machine, in subprocesses or in the test's own process."""

import io
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from jaxts.cli import main


def find_free_address():
    """Return HOST:PORT of an unused loopback port."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def start_processes(*commands, devices=1, environments=None):
    """Start `python -m` with the arguments in each of `commands`, and kill the remaining processes on exit."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", *map(str, command)],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | environment,
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for command, environment in zip(commands, environments or [{}] * len(commands), strict=True)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
            process.stdout.close()


def run_processes(*commands, **options):
    """Run `commands` concurrently, assert that all succeed, and return their outputs."""
    with start_processes(*commands, **options) as processes:
        outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(commands), "\n".join(outputs)
    return outputs


def build_two_process_commands(*command):
    """Return the commands of two connected processes that both run `jaxts` with the arguments `command`."""
    options = "--coordinator", find_free_address(), "--processes", 2
    return [["jaxts", *command, *options, "--process-id", process_index] for process_index in (0, 1)]


def wait_until(condition, processes):
    """Poll until `condition()` is true, and fail if one of `processes` exits first."""
    while not condition():
        for process in processes:
            assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def run_command(*arguments):
    """Run `jaxts` in this process, assert that it succeeds, and return its standard error.

    Unlike the `command` fixture, this can be called from a module-scoped fixture.
    """
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as exit_info,
    ):
        monkeypatch.setattr("jaxts.runtime.process.is_command", False)  # `main` sets it, and the context restores it.
        main([str(argument) for argument in arguments])
    assert exit_info.value.code == 0, stderr.getvalue()
    return stderr.getvalue()
