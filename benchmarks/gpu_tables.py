"""Builds the GPU tables of docs/speed.md from `benchmarks/results/gpu`: `python -m benchmarks.gpu_tables`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxts.benchmarks.cases import CASES
from jaxts.benchmarks.results import TORCH_FORMS

RESULTS_DIRECTORY = Path(__file__).parent / "results" / "gpu"
PAGE_PATH = Path(__file__).parents[1] / "docs" / "speed.md"

_COMMAND_LABELS = {
    "train": "`jaxts train scinet/etth1_24`",
    "forecast": "`jaxts forecast` of ETTh1, with a horizon of 24",
    "sweep_1_seed": "`jaxts sweep` of `scinet/etth1_24`, 1 seed",
    "sweep_16_seeds": "the same, 16 seeds",
    "embed_ili": "`jaxts embed timecma/ili_24`",
    "embed_etth1": "`jaxts embed timecma/paper/etth1_96`",
    "classify": "`jaxts classify` of BasicMotions",
    "export": "`jaxts export` of the `train` run",
}

Records = Sequence[dict[str, Any]]


def update_page(page: str, tables: dict[str, str]) -> str:
    """Return `page` with each of `tables` between its markers, `<!-- table: NAME -->` and `<!-- end -->`.

    Raises:
        ValueError: A table's markers are missing or repeated.
    """
    for name, table in tables.items():
        marker = f"<!-- table: {name} -->"
        parts = re.split(f"{marker}.*?<!-- end -->", page, flags=re.DOTALL)
        if len(parts) != 2:
            raise ValueError(f"The page has {len(parts) - 1} blocks that start with {marker}; expected 1.")
        page = f"{marker}\n\n{table}\n\n<!-- end -->".join(parts)
    return page


def build_tables(results_directory: Path) -> dict[str, str]:
    """Return the Markdown tables, by name, of the files that `benchmarks.gpu_checks` wrote to `results_directory`."""
    stages = {path.stem: json.loads(path.read_bytes()) for path in results_directory.glob("*.json")}

    def collect_records(*stage_names: str) -> Records:
        return [record for name in stage_names if name in stages for record in stages[name]["records"]]

    case_names = [case.name for case in CASES]
    cases = sorted(collect_records("cases", "run"), key=lambda record: case_names.index(record["case"]))
    return {
        "environment": _format_environments(stages),
        "parity": _format_parity(collect_records("parity")),
        "cases": _format_cases(cases),
        "profiles": _format_profiles(cases),
        "commands": _format_commands(collect_records("commands", "embed")),
        "resume": _format_resumption(collect_records("resume")),
    }


def _format_environments(stages: dict[str, Any]) -> str:
    keys = ["device", "driver", "cpu_count", "python", "jax", "flax", "torch", "transformers"]
    stage_names: dict[tuple[str, ...], list[str]] = {}
    for name, stage in sorted(stages.items()):
        cells = tuple(str(stage["environment"][key]) for key in keys)
        stage_names.setdefault(cells, []).append(f"`{name}`")
    header = ["stages", "GPU", "driver", "CPU cores", "Python", "jax", "Flax", "PyTorch", "Transformers"]
    return _format_table(header, [[", ".join(names), *cells] for cells, names in stage_names.items()])


def _format_parity(records: Records) -> str:
    failed_count = sum(record["failed"] for record in records)
    skipped_count = sum(record["skipped"] for record in records)
    counts = [len(records) - failed_count - skipped_count, failed_count, skipped_count]
    return _format_table(["passed", "failed", "skipped"], [list(map(str, counts))] if records else [])


def _format_cases(records: Records) -> str:
    rows = []
    for record in records:
        row = [f"`{record['case']}`"]
        for side in ("jaxts", "eager", "compiled", "captured"):
            row.append(record["absent"].get(side) or _format_duration(record[f"{side}_s"]))
        float16_durations = [record[f"{form}_s"] for form in TORCH_FORMS if form.startswith("float16")]
        row.append(_format_duration(min(filter(None, float16_durations), default=None)))
        if "ratio" in record:
            ratio = f"{record['ratio']:.2f}x"
            row.append(f"**{ratio}**" if record["ratio"] < 1 else ratio)
            row.append(f"{record['peak_share']:.1%}")
            peak_bytes = [record["jaxts_device_peak_bytes"], record["torch_device_peak_bytes"]]
            row.append(", ".join(f"{byte_count / 1e9:.2f}" for byte_count in peak_bytes))
        rows.append(row)
    header = ["case", "jaxts", "eager", "`torch.compile`", "CUDA graph", "fastest float16", "ratio"]
    return _format_table([*header, "FLOP utilization", "GB on the GPU: jaxts, PyTorch"], rows)


def _format_profiles(records: Records) -> str:
    rows = []
    for record in records:
        profile = record.get("profile")
        if profile and profile["top_kernels"]:
            top_kernel = profile["top_kernels"][0]
            rows.append(
                [
                    f"`{record['case']}`",
                    _format_count(profile["kernel_count"]),
                    _format_duration(profile["kernel_s"]),
                    f"{profile['kernel_s'] / record['jaxts_s']:.0%}",
                    f"`{top_kernel['name'][:48]}`",
                    f"{top_kernel['share']:.0%}",
                ]
            )
    header = ["case", "kernels", "kernel time", "over the measured time", "costliest kernel", "its share"]
    return _format_table(header, rows)


def _format_commands(records: Records) -> str:
    rows = [
        [
            _COMMAND_LABELS[record["command"]],
            "error" if record.get("failed") else _format_duration(record["cold_s"]),
            _format_duration(record.get("warm_s")),
            f"{record['step_count']:,}" if "step_count" in record else "",
        ]
        for record in records
    ]
    return _format_table(["command", "cold", "warm", "training steps"], rows)


def _format_resumption(records: Records) -> str:
    run_names = ["resumed", "repeated", "recompiled"]
    rows = []
    for record in sorted(records, key=lambda record: (record["xla_flags"] or "", record["recipe"])):
        row = [f"`{record['recipe']}`", "deterministic" if record["xla_flags"] else "default"]
        row += ["error" if record["failed"] else f"{record[f'{name}_difference']:.2g}" for name in run_names]
        rows.append(row)
    return _format_table(["recipe", "kernels", *run_names], rows)


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return "Not measured."
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    for row in rows:
        padding = [""] * (len(header) - len(row))
        lines.append(f"| {' | '.join([*row, *padding])} |")
    return "\n".join(lines)


def _format_count(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def _format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


if __name__ == "__main__":
    updated_page = update_page(PAGE_PATH.read_text(encoding="utf-8"), build_tables(RESULTS_DIRECTORY))
    PAGE_PATH.write_text(updated_page, encoding="utf-8")
