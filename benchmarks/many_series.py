"""The default forecast's quantiles on five public tables of many series, each fitted without its last horizon."""

import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer

import jaxts

_LEVELS = (0.1, 0.5, 0.9)
_COVARIATES = {"future": ["price", "deal", "feat"]}


class Table(NamedTuple):
    """A file under `JAXTS_DATA/many_series`, and the further `options` of its fit."""

    file_name: str
    horizon: int
    season: int
    options: dict[str, Any]


TABLES = {
    "m4_hourly": Table("m4_hourly", 48, 24, {}),
    "m3_monthly": Table("m3_monthly", 18, 12, {}),
    "tourism_quarterly": Table("tourism_quarterly", 8, 4, {}),
    "carparts": Table("carparts", 12, 12, {}),
    "orange_juice": Table("orange_juice", 8, 1, {}),
    "orange_juice+future": Table("orange_juice", 8, 1, _COVARIATES),
    "orange_juice+future+static": Table("orange_juice", 8, 1, _COVARIATES | {"static": ["store", "brand"]}),
}


def score_table(table: Table, directory: Path) -> dict[str, float]:
    """Backtest the last horizon of each series of `table`, and return the scores."""
    frame = pd.read_csv(directory / f"{table.file_name}.csv.gz", parse_dates=["ds"])
    frame = frame[["unique_id", "ds", "y", *(name for names in table.options.values() for name in names)]]
    if "future" in table.options:
        frame = _fill_weeks(frame)
    is_held_out = frame.groupby("unique_id").cumcount(ascending=False) < table.horizon
    if table.file_name == "orange_juice":  # Some weeks have no row.
        is_held_out = frame["ds"] > frame["ds"].max() - pd.Timedelta(weeks=table.horizon)
    history = frame.assign(y=frame["y"].mask(is_held_out)) if "future" in table.options else frame[~is_held_out]
    forecast = jaxts.fit(history, table.horizon, target="y", **table.options).predict(quantiles=_LEVELS)
    forecast = forecast.merge(frame.loc[is_held_out, ["unique_id", "ds", "y"]].dropna())

    actual = forecast["y"]
    errors = {level: actual - forecast[f"q-{level}"] for level in _LEVELS}
    losses = [2 * np.maximum(level * error, (level - 1) * error).sum() for level, error in errors.items()]
    fitted = history.dropna(subset="y")
    scales = fitted.groupby("unique_id")["y"].diff(table.season).abs().groupby(fitted["unique_id"]).mean()
    scaled_errors = errors[0.5].abs().groupby(forecast["unique_id"]).mean() / scales[scales > 0]
    is_covered = actual.between(forecast["lo-80"], forecast["hi-80"])
    coverage_by_step = is_covered.groupby(forecast.groupby("unique_id").cumcount()).mean()
    is_large = forecast["unique_id"].map(fitted.groupby("unique_id")["y"].mean().rank(pct=True)) > 0.5
    return {
        "MASE": scaled_errors.mean(),
        "quantile loss": np.mean(losses) / actual.sum(),
        "80% coverage": is_covered.mean(),
        "lowest step": coverage_by_step.min(),
        "highest step": coverage_by_step.max(),
        "smaller half": is_covered[~is_large].mean(),
        "larger half": is_covered[is_large].mean(),
        "volume": forecast["forecast"].sum() / actual.sum(),
        "lowest value": forecast.drop(columns=["unique_id", "target", "ds", "y"]).min(axis=None),
    }


def _fill_weeks(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each absent week a row without sales, and the covariates of the week before."""
    weeks = frame.set_index("ds").groupby("unique_id").resample("7D").ffill().drop(columns="y").reset_index()
    return weeks.merge(frame[["unique_id", "ds", "y"]], how="left")


def main(names: Annotated[list[str] | None, typer.Argument(help="Some of the tables; by default all.")] = None) -> None:
    """Print a Markdown table of the scores."""
    directory = Path(os.environ.get("JAXTS_DATA", "."), "many_series")
    for index, name in enumerate(names or TABLES):
        scores = score_table(TABLES[name], directory)
        if not index:
            print(f"| table | {' | '.join(scores)} |\n|{'---|' * (len(scores) + 1)}")
        print(f"| `{name}` | {' | '.join(f'{score:.3g}' for score in scores.values())} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
