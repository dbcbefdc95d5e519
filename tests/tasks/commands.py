"""Running `jaxts` in a module-scoped fixture, which cannot request the function-scoped `command` fixture."""

import io
from contextlib import redirect_stdout

import pytest

from jaxts.cli import main


def run_successful_command(*arguments):
    """Run `jaxts` in this process, require exit status 0, and return its standard output."""
    with pytest.MonkeyPatch.context() as monkeypatch, redirect_stdout(io.StringIO()) as output:
        monkeypatch.setattr("jaxts.runtime.process.is_command", False)  # Restored after the command has set it.
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
    assert exit_info.value.code == 0, f"jaxts {arguments[0]} exited with status {exit_info.value.code}"
    return output.getvalue()
