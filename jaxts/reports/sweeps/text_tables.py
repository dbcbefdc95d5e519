"""A comparison as tables of strings, for any output format."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxts.reports.sweeps.comparison import Comparison

LEGEND = (
    "± is the deviation over seeds. Intervals are 95% t intervals over seeds, paired for differences. "
    "p allows for both the seeds and the test data, and is corrected by Holm's method."
)


class TextTable(NamedTuple):
    """A table whose cells are formatted but not escaped. The `title` may be empty."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def iterate_tables(comparison: Comparison) -> Iterator[TextTable]:
    """Yield a table for each block of `comparison`, then one for each of its diagnostics."""
    score_label = comparison.score.label
    headings = ["variant", "seeds", f"validation {score_label}", f"test {score_label}", "difference", "interval", "p"]
    for block, rows in comparison.table.groupby("block", sort=False):
        decimal_count = _choose_decimal_count(rows["test"])
        yield TextTable(str(block), headings, [_format_row(row, decimal_count) for row in rows.itertuples()])
    for title, rows in comparison.diagnostics.groupby("title", sort=False):
        yield _build_diagnostic_table(str(title), rows)


def _choose_decimal_count(scores: pd.Series) -> int:
    """Return the number of decimals that gives the median score four significant digits."""
    median = scores.abs().median()
    return int(np.clip(3 - np.floor(np.log10(median)), 0, 8)) if median > 0 else 4


def _format_row(row: Any, decimal_count: int) -> list[str]:
    def format_number(value: float, sign: str = "") -> str:
        return f"{value:{sign}.{decimal_count}f}" if np.isfinite(value) else ""

    name = " ".join(row.variant.split())
    if row.role == "baseline":
        name += " (baseline)"
    run_counts = [str(row.runs)] if row.runs else []
    if row.failed:
        run_counts.append(f"{row.failed} failed")
    test = format_number(row.test)
    if np.isfinite(row.deviation):
        test += f" ± {format_number(row.deviation)}"
    difference = "reference" if row.role == "reference" else format_number(row.difference, "+")
    interval = f"{format_number(row.low, '+')} to {format_number(row.high, '+')}" if np.isfinite(row.low) else ""
    p_value = _format_p_value(row.p_holm)
    return [name, ", ".join(run_counts), format_number(row.validation), test, difference, interval, p_value]


def _format_p_value(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "<0.001" if p_value < 1e-3 else f"{p_value:.3f}"


def _build_diagnostic_table(title: str, diagnostics: pd.DataFrame) -> TextTable:
    names = list(dict.fromkeys(diagnostics["name"]))
    cells_by_variant: dict[str, dict[str, str]] = {}
    for row in diagnostics.itertuples():
        interval = f" ({row.low:.3f} to {row.high:.3f})" if row.high - row.low >= 5e-4 else ""
        cells_by_variant.setdefault(row.variant, {})[row.name] = f"{row.mean:.3f}{interval}"
    rows = [[variant, *(cells.get(name, "") for name in names)] for variant, cells in cells_by_variant.items()]
    return TextTable(title, ["variant", *names], rows)
