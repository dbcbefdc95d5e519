"""A run's report: one HTML file that needs no other file and no network."""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml

from jaxts.reports import diagnostic_plots, plots
from jaxts.reports.planner_tables import SERIES_SCORES_NAME, format_planner_table
from jaxts.reports.plot_style import render_png
from jaxts.reports.score_tables import (
    build_score_rows,
    get_model_label,
    get_task_name,
    list_model_labels,
    list_score_headings,
)
from jaxts.reports.series_explorer import build_explorer_data
from jaxts.reports.summaries import summarize_run
from jaxts.reports.tables import read_table
from jaxts.runtime.paths import write_file_atomically

_STANDALONE_IMAGES = {"forecast", "scores"}


class _DiagnosticImage(NamedTuple):
    png: bytes
    is_wide: bool


def write_report(run_directory: Path) -> None:
    """Write `report.html`, and any main plot as a PNG file, from the other files in `run_directory`."""
    metrics = json.loads((run_directory / "metrics.json").read_bytes())
    figures = json.loads((run_directory / "figures.json").read_bytes())
    config_text = (run_directory / "config.yaml").read_bytes().decode()
    data_config = yaml.safe_load(config_text)["data"]
    images = _render_images(metrics, figures)
    for name in images.keys() & _STANDALONE_IMAGES:
        write_file_atomically(run_directory / f"{name}.png", images[name])

    explorer = None
    if "series_curves" in figures:
        series_scores = read_table(run_directory / f"{SERIES_SCORES_NAME}.parquet")
        explorer = build_explorer_data(series_scores, figures["series_curves"])
    diagnostics = figures["maps"]
    scalar_diagnostics = {title: fields for title, fields in diagnostics.items() if "explanation" in fields}
    template = _create_environment().get_template(f"{get_task_name(metrics)}.html")
    page = template.render(
        metrics=metrics,
        data=metrics["data"],
        figures=figures,
        images=images,
        explorer=explorer,
        source_name=Path(data_config["source"]).name,
        test_source_name=Path(data_config.get("test") or data_config["source"]).name,
        config_text=config_text,
        score_headings=list_score_headings(metrics),
        score_rows=build_score_rows(metrics),
        summary=summarize_run(metrics),
        has_validation=any(key.startswith("validation/") for record in metrics["history"][:1] for key in record),
        scalar_diagnostics=scalar_diagnostics,
        diagnostic_images={
            title: _render_diagnostic(fields)
            for title, fields in diagnostics.items()
            if title not in scalar_diagnostics
        },
    )
    write_file_atomically(run_directory / "report.html", page)


@cache
def _create_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("jaxts.reports")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "data_url": _encode_data_url,
        "format_count": "{:,}".format,
        "format_value": _format_value,
        "model_label": get_model_label,
    }
    environment.globals["format_planner_table"] = format_planner_table
    return environment


def _encode_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _format_value(value: Any) -> str:
    if value is None:
        return "none"
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _render_images(metrics: dict[str, Any], figures: dict[str, Any]) -> dict[str, bytes]:
    """Return the plots of the run's task and of its training as PNG images, by name."""
    task_name = get_task_name(metrics)
    plots_by_name = {}
    if task_name == "forecast":
        plots_by_name["forecast"] = plots.plot_forecasts(figures["forecast"])
        plots_by_name["backtest"] = plots.plot_forecasts(figures["backtest"])
        plots_by_name["by_step"] = plots.plot_errors_by_step(list_model_labels(metrics), figures["mae_by_step"])
    elif task_name == "detect":
        plots_by_name["scores"] = plots.plot_anomaly_scores(figures["scores"])
    elif metrics["test"]["cases"]:
        plots_by_name["confusion"] = plots.plot_confusion_matrix(metrics["confusion"], metrics["classes"])
    if metrics["history"]:
        plots_by_name["training"] = plots.plot_training_history(metrics["history"], metrics["best_epoch"])
    return {name: render_png(figure) for name, figure in plots_by_name.items()}


def _render_diagnostic(fields: dict[str, Any]) -> _DiagnosticImage:
    """Plot a serialized diagnostic, whose class follows from the names of its `fields`."""
    if "labels" in fields:
        return _DiagnosticImage(render_png(diagnostic_plots.plot_periods(**fields)), is_wide=True)
    if "groups" in fields:
        return _DiagnosticImage(render_png(diagnostic_plots.plot_scatter(**fields)), is_wide=False)
    return _DiagnosticImage(render_png(diagnostic_plots.plot_heatmap(**fields)), is_wide=len(fields["values"]) == 1)
