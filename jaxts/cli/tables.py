"""Commands that take a table."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxts.cli.experiments import run_and_print
from jaxts.cli.options import (
    Out,
    Overrides,
    Quantiles,
    Run,
    TrustCode,
    UserModule,
    default_folder,
    option,
    parse_quantiles,
    reads_tables,
    spans_processes,
    start,
    write_result,
)
from jaxts.cli.output import print_evaluation, print_summary
from jaxts.errors import JaxtsError

Level = Annotated[list[str] | None, option("An interval's level in percent; by default 80 and 95.")]
Model = Annotated[
    str, typer.Option(help="auto, chronos2, scinet, timecma, gpt4mts, btsf, mlp, dlinear, linear, or file.py:Class.")
]
Head = Annotated[str | None, option("What a network learns: point, quantile, student_t or negative_binomial.")]
Target = Annotated[list[str] | None, option("A column to forecast; by default all numeric ones.")]
Past = Annotated[list[str] | None, option("A covariate that is known only up to the present.")]
Future = Annotated[list[str] | None, option("A covariate that is known over the horizon too.")]
Static = Annotated[list[str] | None, option("An attribute of a series, such as its store.")]

_BACKTEST = rb"unique_id,target,ds,cutoff,actual,"
_RESULT = rb"unique_id,(target,ds,forecast|ds,score,anomaly|(label,)?prediction,)"


def _levels(texts: list[str] | None) -> list[float]:
    from jaxts.evaluation.distribution import parse_level

    return [parse_level(part.rstrip("%")) for text in texts or ["80,95"] for part in text.replace(",", " ").split()]


@spans_processes
@reads_tables
def forecast(
    reading: dict[str, Any],
    processes: dict[str, Any],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA] [KEY=VALUE]...", help="A file or a named data set (by default, synthetic), then overrides."
        ),
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="How many steps to forecast.  [required]")] = None,
    model: Model = "auto",
    head: Head = None,
    level: Level = None,
    quantiles: Quantiles = None,
    target: Target = None,
    past: Past = None,
    future: Future = None,
    static: Static = None,
    out: Out = None,
) -> None:
    """Fit on your table, backtest, and forecast past its end."""
    overrides = list(arguments or ())
    has_data = overrides and ("=" not in overrides[0] or Path(overrides[0]).exists())
    source = overrides.pop(0) if has_data else "synthetic"
    if horizon is None and not any(each.startswith("data.horizon=") for each in overrides):
        raise JaxtsError("Say how many steps to forecast, as in --horizon 24.")
    if overrides and overrides[0].replace(".", "").isdigit():
        raise JaxtsError(f"{overrides[0]} belongs to no option. Write several levels as --level 80,95.")

    from jaxts.runs.config import build_config

    start(processes)
    data = {"source": source, "horizon": horizon, "targets": target, "past": past, "future": future}
    config = build_config("forecast", model, overrides, data | {"static": static, "head": head} | reading)
    columns = {"levels": _levels(level), "quantiles": parse_quantiles(quantiles)}
    run_and_print(config, out, default_folder(config.data.source), requires_forecast=True, **columns)


@reads_tables
def backtest(
    reading: dict[str, Any],
    data: Annotated[str, typer.Argument(help="A file or a named data set.")],
    horizon: Annotated[int, typer.Option(help="How many steps to forecast from each origin.")],
    overrides: Overrides = None,
    windows: Annotated[int, typer.Option(help="The number of origins.")] = 1,
    step: Annotated[int | None, option("The steps between origins; by default the horizon.")] = None,
    refit: Annotated[bool, typer.Option(help="Fit again at each origin, and not only at the first.")] = False,
    model: Model = "auto",
    head: Head = None,
    level: Level = None,
    quantiles: Quantiles = None,
    target: Target = None,
    past: Past = None,
    future: Future = None,
    static: Static = None,
    out: Annotated[Path | None, typer.Option(help="The CSV to write; by default standard output.")] = None,
) -> None:
    """Forecast from rolling origins at the end of your table, each from the rows before it only."""
    from jaxts.reports.tables import to_csv
    from jaxts.runs.backtest import BacktestPlan, run_backtest
    from jaxts.runs.config import build_config
    from jaxts.runtime.devices import configure_jax

    plan = BacktestPlan.from_keywords(windows=windows, step=step, refit=refit)
    levels = _levels(level)
    quantile_levels = parse_quantiles(quantiles)
    write = write_result(out, _BACKTEST)
    configure_jax()
    options = {"source": data, "horizon": horizon, "targets": target, "past": past, "future": future}
    config = build_config("forecast", model, overrides or (), options | {"static": static, "head": head} | reading)
    result = run_backtest(config, plan, levels, quantile_levels)
    notes = filter(None, [*result.notes, result.omission_note])
    write(to_csv(result.table.schema.add_id_columns(result.frame), result.table.calendar), notes)


@reads_tables
def predict(
    reading: dict[str, Any],
    run: Run,
    data: Annotated[str | None, typer.Argument(help="Newer rows; by default the end of the fitted table.")] = None,
    out: Annotated[Path | None, typer.Option(help="The CSV to write; by default standard output.")] = None,
    level: Level = None,
    quantiles: Quantiles = None,
    trust_code: TrustCode = False,
    module: UserModule = None,
) -> None:
    """Forecast, classify or score with a saved model, without training."""
    from jaxts.reports.tables import to_csv
    from jaxts.runs.saved_models import load_predictor
    from jaxts.runtime.devices import configure_jax
    from jaxts.tasks.forecasting.predictor import ForecastPredictor

    levels = _levels(level)
    quantile_levels = parse_quantiles(quantiles)
    write = write_result(out, _RESULT)
    configure_jax()
    model: Any = load_predictor(run, trust_code, module)
    if isinstance(model, ForecastPredictor):
        recent = model.read_recent_rows(data, reading)
        notes = [*recent.notes, *model.check_forecastable(recent)]
        frame = model.predict(recent).to_frame(levels, quantiles=quantile_levels)
        write(to_csv(recent.schema.add_id_columns(frame), recent.calendar), notes)
    elif quantiles:
        raise JaxtsError(f"Only a forecaster has quantiles, and {run} is a run of `jaxts {model.config.task}`.")
    elif data is None:
        raise JaxtsError(f"{run} is a run of `jaxts {model.config.task}`. Name the file to apply it to.")
    else:
        content = model.read_data(data, reading)
        write(to_csv(content.schema.add_id_columns(model.predict(content))), content.notes)


@reads_tables
def evaluate(
    reading: dict[str, Any],
    run: Run,
    data: Annotated[str, typer.Argument(help="A file like the one that the model was fitted to.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    trust_code: TrustCode = False,
    module: UserModule = None,
) -> None:
    """Score a saved model on other data, beside simple baselines, without training."""
    from jaxts.runs.evaluation import evaluate_predictor
    from jaxts.runs.saved_models import load_predictor
    from jaxts.runtime.devices import configure_jax

    configure_jax()
    metrics = evaluate_predictor(load_predictor(run, trust_code, module), data, reading)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_evaluation(metrics)


@reads_tables
def inspect(
    reading: dict[str, Any],
    data: Annotated[str, typer.Argument(help="A file or a named data set.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say how a file is read, and what was skipped, merged or assumed."""
    from jaxts.data.readers import ReadOptions
    from jaxts.data.sources import read_source
    from jaxts.data.summary import summarize_panel

    summary = summarize_panel(read_source(data, ReadOptions.from_keywords(**reading)))
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
