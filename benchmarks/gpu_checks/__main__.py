"""`python -m benchmarks.gpu_checks OUTPUT_DIRECTORY [STAGE...]`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.gpu_checks.case_timings import time_cases
from benchmarks.gpu_checks.command_timings import time_commands, time_full_embedding
from benchmarks.gpu_checks.parity import run_parity_tests
from benchmarks.gpu_checks.recording import Stage, describe_environment, record_stage
from benchmarks.gpu_checks.resumption import check_resumption


def main(
    output_directory: Annotated[Path, typer.Argument(help="Gets a file STAGE.json for each stage.")],
    stage_names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STAGE]...", help="parity, cases, commands, resume, embed or run. By default all."),
    ] = None,
    prefixes: Annotated[
        list[str] | None, typer.Option("--only", help="Run only the cases and commands that start with this.")
    ] = None,
    compile_seconds: Annotated[float, typer.Option(help="The timeout for torch.compile; 0 disables it.")] = 100,
) -> None:
    """Run the checks that need a GPU, most valuable first. Exit with status 1 if any of them failed."""
    selected_prefixes = tuple(prefixes or [""])
    stages: dict[str, Stage] = {
        "parity": run_parity_tests,
        "cases": partial(time_cases, selected_prefixes, compile_seconds, is_cold=False),
        "commands": partial(time_commands, selected_prefixes),
        "resume": partial(check_resumption, selected_prefixes),
        "embed": time_full_embedding,
        "run": partial(time_cases, selected_prefixes, compile_seconds, is_cold=True),
    }
    for name in stage_names or ():
        if name not in stages:
            raise typer.BadParameter(f"STAGE={name!r} is unknown; expected one of {', '.join(stages)}.")

    # Many processes share the GPU, and by default each would reserve three quarters of its memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    output_directory.mkdir(parents=True, exist_ok=True)
    environment = describe_environment()
    failed_stages = [
        name
        for name in stage_names or stages
        if not record_stage(stages[name], environment, output_directory / f"{name}.json")
    ]
    if failed_stages:
        raise SystemExit(f"These stages had failures: {', '.join(failed_stages)}")


if __name__ == "__main__":
    typer.run(main)
