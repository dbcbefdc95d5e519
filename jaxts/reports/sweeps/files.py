"""The files at the top of a sweep's directory."""

from pathlib import Path

from jaxts.reports.sweeps.comparison import Comparison
from jaxts.reports.sweeps.formats import format_latex, format_latex_document, format_markdown
from jaxts.reports.tables import to_csv
from jaxts.runtime.paths import write_file_atomically

SWEEP_FILE_NAMES = ("results.csv", "table.csv", "table.md", "table.tex", "document.tex", "plot.png", "trials.csv")


def write_comparison(comparison: Comparison, sweep_directory: Path) -> None:
    """Write the tables and the plot of `comparison` to `sweep_directory`."""
    from jaxts.reports.plot_style import render_png
    from jaxts.reports.sweeps.plot import plot_comparison

    write_file_atomically(sweep_directory / "results.csv", to_csv(comparison.results))
    write_file_atomically(sweep_directory / "table.csv", to_csv(comparison.table))
    write_file_atomically(sweep_directory / "table.md", format_markdown(comparison))
    write_file_atomically(sweep_directory / "table.tex", format_latex(comparison))
    write_file_atomically(sweep_directory / "document.tex", format_latex_document(comparison))
    write_file_atomically(sweep_directory / "plot.png", render_png(plot_comparison(comparison)))
