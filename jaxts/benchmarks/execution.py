"""Runs the selected cases and recipes, and writes the table, the JSON file and the chart."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

from jaxts.benchmarks import tables
from jaxts.benchmarks.case import Case
from jaxts.benchmarks.harness import TimingOptions, measure_cases
from jaxts.benchmarks.machine import Machine, measure_machine
from jaxts.benchmarks.recipes.case import create_recipe_case, run_preparation
from jaxts.benchmarks.results import Result
from jaxts.benchmarks.selection import Selection
from jaxts.errors import JaxtsError
from jaxts.runtime.paths import require_writable, write_file_atomically, write_json

_EXTRA_PACKAGES = ("torch", "transformers")


def require_extra() -> None:
    """Raise `JaxtsError` unless the packages of the extra `bench` are installed."""
    missing_packages = [name for name in _EXTRA_PACKAGES if not find_spec(name)]
    if missing_packages:
        raise JaxtsError(
            f"`jaxts benchmark` needs {' and '.join(missing_packages)}. Install jaxts with its `bench` extra."
        )


def resolve_options(
    machine: Machine, round_count: int, use_compile: bool, compile_seconds: float, together: bool, onednn: bool | None
) -> TimingOptions:
    """Return the options for `machine`: a GPU always gets `torch.compile`, and a CPU gets oneDNN unless it is off."""
    has_gpu = machine.torch_accelerator is not None
    return TimingOptions(
        round_count=round_count,
        compile_seconds=compile_seconds if use_compile or has_gpu else 0,
        together=together,
        onednn=machine.has_onednn and not has_gpu if onednn is None else onednn,
        gpu=has_gpu,
    )


def run_benchmark(
    selection: Selection,
    output_directory: Path,
    json_path: Path | None = None,
    *,
    equal_loss: bool = False,
    round_count: int = 5,
    use_compile: bool = False,
    compile_seconds: float = 3600,
    together: bool = False,
    onednn: bool | None = None,
) -> list[str]:
    """Time `selection`, print the table, and rewrite the output files after each case.

    Args:
        selection: The cases and the recipes.
        output_directory: The directory of table.md, results.json and chart.png.
        json_path: A second location for results.json.
        equal_loss: Also train each recipe on both sides, and report the time to equal validation loss.
        round_count, use_compile, compile_seconds, together, onednn: See `resolve_options` and `TimingOptions`.

    Returns:
        The names of the cases that failed.

    Raises:
        JaxtsError: If PyTorch is missing, or a recipe is invalid or has no PyTorch counterpart.
        WorkerError: If the process that describes the machine or prepares a recipe fails.
    """
    require_extra()
    json_paths = [output_directory / "results.json", *([json_path] if json_path else [])]
    for path in json_paths:
        require_writable(path)

    with tempfile.TemporaryDirectory() as temporary_directory:
        recipe_directories = [Path(temporary_directory, str(index)) for index in range(len(selection.recipes))]
        for recipe, directory in zip(selection.recipes, recipe_directories, strict=True):
            directory.mkdir()
            run_preparation(recipe, selection.overrides, directory)
        machine = measure_machine()
        options = resolve_options(machine, round_count, use_compile, compile_seconds, together, onednn)
        print(tables.format_header(machine), flush=True)

        results = []
        failed_cases = []
        for result in _measure_all(selection.cases, recipe_directories, equal_loss, options, machine.peak_flops):
            if "ratio" not in result or ("equal_loss" in result and not result["equal_loss"]):
                failed_cases.append(result["case"])
            if "ratio" in result:
                results.append(result | {"machine": asdict(machine)})
                print(tables.format_row(result), flush=True)
                _write_outputs(results, machine, output_directory, json_paths)
    print(tables.format_footer(results), end="")
    if results:
        print(f"\nThe table, the JSON file and the chart are in {output_directory}.")
    return failed_cases


def _measure_all(
    cases: Sequence[Case],
    recipe_directories: Sequence[Path],
    equal_loss: bool,
    options: TimingOptions,
    peak_flops: float,
) -> Iterator[Result]:
    yield from measure_cases(cases, options, peak_flops)
    for directory in recipe_directories:
        (result,) = measure_cases([create_recipe_case(directory, is_cold=False)], options, peak_flops)
        if equal_loss and "ratio" in result:
            # The oneDNN form differs from the eager one only in its step time, so it is rerun only if that is shorter.
            is_onednn_faster = (result["onednn_s"] or math.inf) < (result["eager_s"] or math.inf)
            run_options = replace(options, onednn=is_onednn_faster)
            (run_result,) = measure_cases([create_recipe_case(directory, is_cold=True)], run_options, peak_flops)
            # Each side stops early at its own epoch, so the durations of the whole runs are not comparable.
            result["equal_loss"] = run_result.get("equal_loss")
            result["absent"] |= {f"{form} (whole run)": reason for form, reason in run_result["absent"].items()}
        yield result


def _write_outputs(
    results: Sequence[Result], machine: Machine, output_directory: Path, json_paths: Sequence[Path]
) -> None:
    from jaxts.benchmarks.chart import render_chart

    for path in json_paths:
        write_json(path, results)
    write_file_atomically(output_directory / "table.md", tables.format_report(machine, results))
    write_file_atomically(output_directory / "chart.png", render_chart(results))
