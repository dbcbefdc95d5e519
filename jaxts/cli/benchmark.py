"""The command that times jaxts beside PyTorch."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def benchmark(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PREFIX | RECIPE | KEY=VALUE]...",
            help="Prefixes of case names, such as scinet/train, or a YAML file or shipped recipe with its overrides. "
            "By default every case.",
        ),
    ] = None,
    json_path: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write the results here, after each case.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIRECTORY", help="Gets table.md, results.json and chart.png.")
    ] = Path("runs/benchmark"),
    equal_loss: Annotated[
        bool, typer.Option("--equal-loss", help="Also train a recipe on both sides, and time them to equal loss.")
    ] = False,
    round_count: Annotated[int, typer.Option("--rounds", min=1, help="The number of timings of each side.")] = 5,
    use_compile: Annotated[bool, typer.Option("--compile", help="Also time torch.compile, as on any GPU.")] = False,
    compile_seconds: Annotated[float, typer.Option(min=0, help="The timeout for torch.compile; 0 disables it.")] = 3600,
    onednn: Annotated[
        bool | None,
        typer.Option(
            "--onednn/--no-onednn",
            help="Also time PyTorch with oneDNN's matrix products. On by default on a CPU.",
            show_default=False,
        ),
    ] = None,
    together: Annotated[bool, typer.Option("--together", help="Compile all cases at once, for many cores.")] = False,
    _random_weights: Annotated[bool, typer.Option("--random-weights", hidden=True)] = True,
) -> None:
    """Time jaxts beside PyTorch on this machine, and write a table, JSON and a chart. Needs the extra `bench`."""
    from jaxts.benchmarks.execution import run_benchmark
    from jaxts.benchmarks.selection import parse_selection
    from jaxts.benchmarks.worker_process import WorkerError

    try:
        failed_cases = run_benchmark(
            parse_selection(arguments or ()),
            output_directory,
            json_path,
            equal_loss=equal_loss,
            round_count=round_count,
            use_compile=use_compile,
            compile_seconds=compile_seconds,
            together=together,
            onednn=onednn,
        )
    except WorkerError as error:
        sys.exit(f"Error: {error}")
    if failed_cases:
        sys.exit(f"Error: these cases failed: {', '.join(failed_cases)}.")
