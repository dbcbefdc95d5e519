"""The results as Markdown."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from jaxts.benchmarks.machine import Machine
from jaxts.benchmarks.results import Result

_COLUMNS = (
    "case",
    "jaxts",
    "PyTorch",
    "ratio",
    "fastest PyTorch",
    "compute lower bound",
    "FLOP utilization",
    "start and compile",
    "memory: jaxts, PyTorch",
)
_EQUAL_LOSS_COLUMNS = ("case", "validation loss", "jaxts", "PyTorch", "ratio", "fastest PyTorch")


def describe_machine(machine: Machine) -> list[str]:
    """Return a line for the hardware, one for the versions and, if the sides use different devices, one about that."""
    devices = [f"{machine.processor}, {machine.core_count} {'core' if machine.core_count == 1 else 'cores'}"]
    if machine.jax_accelerator:
        devices.insert(0, machine.jax_accelerator)
    lines = [
        f"{'; '.join(devices)}: {machine.peak_flops / 1e9:,.0f} GFLOP/s in float32 matrix products.",
        ", ".join(f"{name} {version}" for name, version in machine.versions.items()) + ".",
    ]
    if bool(machine.jax_accelerator) != bool(machine.torch_accelerator):
        lines.append(
            f"The devices differ: jaxts runs on the {machine.jax_accelerator or 'CPU'}, "
            f"and PyTorch on the {machine.torch_accelerator or 'CPU'}."
        )
    return lines


def format_header(machine: Machine) -> str:
    """Return the description of `machine`, and the header of the table of cases."""
    return "\n".join([*describe_machine(machine), "", _format_column_names(_COLUMNS)])


def format_row(result: Result) -> str:
    """Return the row of a `result` that has a ratio."""
    return _join_cells(
        [
            f"`{result['case']}`",
            format_duration(result["jaxts_s"]),
            format_duration(result["torch_s"]),
            f"{result['ratio']:.2f}x",
            result["torch_mode"],
            format_duration(result["floor_s"]),
            f"{result['peak_share']:.0%}",
            format_duration(result["compile_s"]),
            f"{result['jaxts_peak_bytes'] / 1e9:.2f}, {result['torch_peak_bytes'] / 1e9:.2f} GB",
        ]
    )


def format_footer(results: Sequence[Result]) -> str:
    """Return what follows the rows: each group's mean ratio, the forms that failed, and the times to equal loss."""
    group_ratios = defaultdict(list)
    for result in results:
        group_ratios[result["case"].rpartition("/")[0]].append(result["ratio"])
    lines = [
        f"- {group}: geometric mean {statistics.geometric_mean(ratios):.2f}x over {len(ratios)} cases."
        for group, ratios in group_ratios.items()
        if len(ratios) > 1
    ]
    lines += [
        f"- `{result['case']}` has no time for {form}: {reason}."
        for result in results
        for form, reason in result["absent"].items()
    ]
    sections = ["\n".join(lines)] if lines else []
    equal_loss_rows = [_format_equal_loss_row(result) for result in results if result.get("equal_loss")]
    if equal_loss_rows:
        sections.append("Time to equal validation loss, from the start of the process, with imports and compilation:")
        sections.append("\n".join([_format_column_names(_EQUAL_LOSS_COLUMNS), *equal_loss_rows]))
    return "".join(f"\n{section}\n" for section in sections)


def format_report(machine: Machine, results: Sequence[Result]) -> str:
    """Return the header, the row of each of `results`, and the footer."""
    return "\n".join([format_header(machine), *map(format_row, results), format_footer(results)])


def format_duration(seconds: float | None) -> str:
    """Return `seconds` with three significant digits and a unit, or an empty text for None."""
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"


def _format_equal_loss_row(result: Result) -> str:
    comparison = result["equal_loss"]
    cells = [f"`{result['case']}`", f"{comparison['loss']:.4f}"]
    for side in ("jaxts", "torch"):
        cells.append(f"{format_duration(comparison[f'{side}_s'])}, epoch {comparison[f'{side}_epoch']}")
    return _join_cells([*cells, f"{comparison['ratio']:.2f}x", comparison["torch_mode"]])


def _format_column_names(names: Sequence[str]) -> str:
    return f"{_join_cells(names)}\n{'|---' * len(names)}|"


def _join_cells(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
