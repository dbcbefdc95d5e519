"""Forecasting from new rows, some of whose series are new or discontinued."""

import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import get_small_model_keys, make_sine_frame, write_table

HORIZON = 3


def make_stores(**row_counts):
    """Return a series for each store, whose last `HORIZON` rows have a promotion flag and no target."""
    parts = []
    for name, row_count in row_counts.items():
        part = make_sine_frame(row_count + HORIZON, 1, seed=row_count).assign(store=name)
        part["promotion"] = 1.0 * (np.arange(len(part)) % 5 == 0)
        part.loc[row_count:, "c0"] = np.nan
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    table = make_stores(north=100, south=100, closed=60)[:-HORIZON]
    jaxts.fit(table, HORIZON, model="linear", future="promotion", lookback=14).save(directory)
    return directory


@pytest.mark.parametrize("name", ["linear", "scinet", "timecma"])
def test_unseen_series_is_forecast_together_with_fitted_series(name, backbone):
    overrides = {"model": get_small_model_keys(name, backbone), "train.epochs": 1}
    model = jaxts.fit(make_sine_frame(80, 1).assign(unique_id="old"), HORIZON, lookback=14, overrides=overrides)
    new_rows = make_sine_frame(30, 1).assign(unique_id="new", c0=lambda table: 90 * table["c0"])
    continuation = make_sine_frame(81, 1)[-1:].assign(unique_id="old")
    forecast = model.predict(pd.concat([continuation, new_rows]))
    means = forecast.groupby("unique_id")["forecast"].mean().to_dict()
    assert means == pytest.approx({"old": 10, "new": 900}, rel=0.2)


def test_discontinued_series_is_skipped_with_warning(run_directory):
    model = jaxts.load(run_directory)
    with pytest.warns(UserWarning, match="'promotion'.*'closed'"):
        forecast = model.predict()
    assert forecast["unique_id"].unique().tolist() == ["north", "south"]


def test_discontinued_series_is_named_in_notes(run_directory):
    assert "'closed'" in jaxts.load(run_directory).metrics["data"]["notes"][-1]


def test_forecast_file_has_no_missing_values(run_directory):
    assert pd.read_csv(run_directory / "forecast.csv")["forecast"].notna().all()


def test_command_names_series_without_targets(run_directory, command, tmp_path):
    table = make_stores(north=100, planned=0)
    status, output, errors = command("predict", run_directory, write_table(table, tmp_path / "new.csv"))
    assert status == 0
    assert output.count("north") == HORIZON
    assert "planned" not in output
    assert "no value of any target: the series 'planned'" in errors


def test_table_without_future_covariates_is_rejected(run_directory):
    with pytest.raises(jaxts.JaxtsError, match="needs 'promotion'"):
        jaxts.load(run_directory).predict(make_stores(north=100)[:-HORIZON])


def test_horizon_rows_alone_continue_fitted_table(run_directory):
    model = jaxts.load(run_directory)
    table = make_stores(north=100)
    pd.testing.assert_frame_equal(model.predict(table[-HORIZON:]), model.predict(table))


@pytest.mark.parametrize("keyword", ["levels", "horizon", "lookback", "dateorder"])
@pytest.mark.parametrize("with_data", [False, True])
def test_unknown_keyword_is_rejected(run_directory, keyword, with_data):
    with pytest.raises(jaxts.JaxtsError, match=f"Unknown keyword {keyword}"):
        jaxts.load(run_directory).predict(make_stores(north=100) if with_data else None, **{keyword: 5})
