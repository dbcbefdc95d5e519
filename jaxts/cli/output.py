"""What the commands print. Imports are local, so that `jaxts --help` starts quickly."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.text import Text

    from jaxts.reports.sweeps.comparison import Comparison

_MAX_PRINTED_CLASSES = 10
_MAX_PRINTED_TARGETS = 10
_PRINTED_TARGET_SCORES = ("mae", "bias", "wape", "mase", "coverage_80")
_MAX_NAME_WIDTH = 40
_REDIRECTED_OUTPUT_WIDTH = 200
_MIN_NOTED_PADDING = 0.1
_OUTPUT_FILES_BY_TASK = {
    "forecast": {
        "Forecast": "forecast.csv",
        "Scores": "series_scores.csv",
        "Report": "report.html",
        "Plot": "forecast.png",
    },
    "classify": {"Classes": "predictions.csv", "Report": "report.html"},
    "detect": {"Scores": "scores.csv", "Report": "report.html", "Plot": "scores.png"},
}


def print_run(metrics: dict[str, Any], run_directory: Path) -> None:
    """Print the scores and the summary of a run, and the paths of its main files."""
    from jaxts.reports.score_tables import get_task_name
    from jaxts.reports.summaries import summarize_run

    _print_scores(metrics)
    print("\n".join(summarize_run(metrics)))
    for label, name in _OUTPUT_FILES_BY_TASK[get_task_name(metrics)].items():
        print(f"{label + ':':<10}{run_directory / name}")


def print_evaluation(metrics: dict[str, Any]) -> None:
    """Print the scores and the summary of `jaxts evaluate`."""
    from jaxts.reports.summaries import summarize_evaluation

    _print_scores(metrics)
    print("\n".join(summarize_evaluation(metrics)))


def print_sweep(comparison: "Comparison", sweep_directory: Path) -> None:
    """Print the tables of `comparison`, the errors of any failed runs, and the paths of the sweep's files."""
    from jaxts.reports.sweeps.text_tables import LEGEND, iterate_tables

    for table in iterate_tables(comparison):
        _print_table(table.headings, table.rows, table.title)
    print(LEGEND)
    for variant, error in dict.fromkeys((run.variant, run.error) for run in comparison.runs if run.error):
        print(f"Failed: {variant}: {error}")
    print(f"Runs:     {sweep_directory / 'results.csv'}")
    print(f"Table:    {sweep_directory / 'table.md'}, .csv and .tex")
    print(f"Plot:     {sweep_directory / 'plot.png'}")


def print_check(estimates: dict[str, Any]) -> None:
    """Print the result of `jaxts check`."""
    from rich.filesize import decimal

    sizes = {name: decimal(byte_count) for name, byte_count in estimates["bytes"].items()}
    print(
        f"The step of {estimates['model']}, with {estimates['parameters']:,} weights, lowers for TPU and CUDA on "
        f"{estimates['devices']:,} devices.\n\nEstimates for each device and step:\n"
        f"  batch     {estimates['device_batch']:,} of {estimates['batch_size']:,}\n"
        f"  memory    {sizes['memory']}: {sizes['state']} of state, {sizes['data']} of data, "
        f"{sizes['working']} at work\n"
        f"  traffic   {sizes['exchanged']} to other devices, {sizes['fed']} from the host\n"
        f"  products  {estimates['flops'] / 1e9:,.3g} GFLOP"
    )
    if "compiled_for" in estimates:
        print(
            f"\nCompiled for {estimates['compiled_for'].upper()}, for each device and step:\n"
            f"  kernels   {estimates['kernel_count']:,}, which write {decimal(estimates['bytes_written'])}\n"
            f"  loops     {estimates['dynamic_loop_count']:,} that wait for the host\n"
            f"  memory    {decimal(estimates['peak_memory_bytes'])}\n"
            f"  traffic   {decimal(estimates['collective_bytes'])} in collectives"
        )
    if estimates["padding"] > _MIN_NOTED_PADDING:
        padded_batch_size = estimates["device_batch"] * estimates["devices"]
        print(
            f"\nNote: {estimates['padding']:.0%} of the work is padding. "
            f"Use a batch of {padded_batch_size:,} or fewer devices."
        )


def print_summary(summary: dict[str, Any]) -> None:
    """Print the `summary` of a table, for `jaxts inspect`."""
    print(f"{summary['series']:,} series, {summary['rows']:,} rows, one every {summary['every']}")
    print(f"from {summary['start']} to {summary['end']}; next {', '.join(summary['next'])}\n")
    width = min(_MAX_NAME_WIDTH, max(len("column"), *map(len, summary["targets"])))
    print(f"{'column':<{width}}  {'first value':>16}  {'missing':>9}")
    for name, column in summary["targets"].items():
        first_value = "" if column["first"] is None else f"{column['first']:.12g}"
        print(f"{name:<{width}}  {first_value:>16}  {column['missing']:>9,}")
    if summary["holidays"]:
        print(f"\nKnown covariates: {', '.join(summary['holidays'])}")
    if summary["text"]:
        print(f"\nText columns: {', '.join(summary['text'])}")
    if summary["notes"]:
        print("\nNotes:", *(f"- {note}" for note in summary["notes"]), sep="\n")


def _print_scores(metrics: dict[str, Any]) -> None:
    from rich.text import Text

    from jaxts.reports.score_tables import build_score_rows, list_score_headings

    def format_score(score: float, is_best: bool) -> Text:
        return Text(f"{score:.4f}", style="bold" if is_best else "")

    if headings := list_score_headings(metrics):
        rows = [[Text(row.label), *map(format_score, row.scores, row.is_best)] for row in build_score_rows(metrics)]
        _print_table(["", *headings], rows)
    if "planner" in metrics:
        _print_planner_scores(metrics)
    if metrics["test"].get("cases") and len(metrics["classes"]) <= _MAX_PRINTED_CLASSES:
        _print_confusion_matrix(metrics["confusion"], metrics["classes"])
    for note in metrics["data"]["notes"]:
        print(f"Note: {note}")


def _print_planner_scores(metrics: dict[str, Any]) -> None:
    from jaxts.reports.planner_tables import format_planner_table

    planner = metrics["planner"]
    # A column for each score would not fit a terminal of 80 columns, so the table is transposed.
    headings, rows = format_planner_table(metrics, "overall")
    (_, *model_labels), *score_rows = zip(headings, *rows, strict=True)
    _print_table(["test, in the data's terms", *model_labels], score_rows)
    if "by_target" in planner and len(planner["by_target"]["target"]) <= _MAX_PRINTED_TARGETS:
        _print_table(*format_planner_table(metrics, "target", _PRINTED_TARGET_SCORES))
    if unscaled_count := planner["unscaled_series"]:
        print(f"Note: MASE and RMSSE leave out {unscaled_count:,} series whose earlier naive error is zero or unknown.")


def _print_confusion_matrix(counts: list[list[int]], classes: list[str]) -> None:
    rows = [[name, *map(str, class_counts)] for name, class_counts in zip(classes, counts, strict=True)]
    _print_table(["actual \\ predicted", *classes], rows)


def _print_table(headings: Sequence[str], rows: Iterable[Sequence["str | Text"]], title: str = "") -> None:
    """Print a table whose first column is aligned left, and the others right. No string is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    Console(width=None if sys.stdout.isatty() else _REDIRECTED_OUTPUT_WIDTH).print(table)
