"""A run's results, in and out of its directory."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxts.errors import JaxtsError
from jaxts.reports.planner_tables import SERIES_SCORES_NAME
from jaxts.reports.tables import read_table, to_csv
from jaxts.runs.saved_models import save_predictor
from jaxts.runtime.paths import write_file_atomically, write_json
from jaxts.tasks.forecasting.figures import migrate_figures
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS
from jaxts.tasks.protocols import RunResult

_TEST_TABLE_NAMES = {"classify": "predictions.csv", "detect": "scores.csv"}


def write_results(
    result: RunResult, directory: Path, levels: Sequence[float] = DEFAULT_LEVELS, quantiles: Sequence[float] = ()
) -> None:
    """Write the model, its output and its report to `directory`. A forecast has intervals at `levels`."""
    from jaxts.reports.page import write_report

    predictor = result.predictor
    save_predictor(predictor, directory / "model")
    if result.origin_errors is not None:
        write_file_atomically(directory / "errors.parquet", result.origin_errors.to_parquet())
    if result.series_scores is not None:
        series_scores = predictor.schema.add_id_columns(result.series_scores)
        write_file_atomically(directory / f"{SERIES_SCORES_NAME}.csv", to_csv(series_scores))
        write_file_atomically(directory / f"{SERIES_SCORES_NAME}.parquet", result.series_scores.to_parquet())
    if predictor.config.task == "forecast":
        forecast = predictor.schema.add_id_columns(predictor.predict().to_frame(levels, quantiles=quantiles))
        write_file_atomically(directory / "forecast.csv", to_csv(forecast, predictor.recent.calendar))
    else:
        test_table = predictor.schema.add_id_columns(result.test_table)
        write_file_atomically(directory / _TEST_TABLE_NAMES[predictor.config.task], to_csv(test_table))
    write_file_atomically(directory / "backtest.parquet", result.test_table.to_parquet())
    write_json(directory / "figures.json", result.figures, indent=None)
    write_json(directory / "metrics.json", result.metrics)
    write_report(directory)


def read_results(directory: Path, predictor: Any) -> RunResult:
    """Return the results in `directory`, with its loaded `predictor`. Raise `JaxtsError` if they are incomplete."""
    try:
        return RunResult(
            predictor,
            json.loads((directory / "metrics.json").read_bytes()),
            migrate_figures(json.loads((directory / "figures.json").read_bytes())),
            read_table(directory / "backtest.parquet"),
            _read_optional_table(directory / "errors.parquet"),
            _read_optional_table(directory / f"{SERIES_SCORES_NAME}.parquet"),
        )
    except (OSError, ValueError) as error:
        raise JaxtsError(
            f"{directory} is not a complete run ({error}). Give the directory that holds metrics.json."
        ) from error


def _read_optional_table(path: Path) -> pd.DataFrame | None:
    return read_table(path) if path.exists() else None
