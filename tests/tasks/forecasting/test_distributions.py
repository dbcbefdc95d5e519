import io

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import TINY_SCINET, get_small_model_keys, make_long_frame, make_sine_frame

LEVELS = [0.1, 0.5, 0.9]
COLUMNS = ["q-0.1", "q-0.5", "q-0.9"]
STEPS = np.arange(214)


def make_weekly_values(seed=0):
    return 100 + 20 * np.sin(2 * np.pi * STEPS / 7) + np.random.default_rng(seed).normal(0, 2, len(STEPS))


def fit_linear(frame, **options):
    return jaxts.fit(frame, 14, model="linear", lookback=14, calendar=False, **options)


@pytest.fixture(scope="module")
def slow_movers():
    random = np.random.default_rng(0)
    rates = random.uniform(0.1, 0.5, (40, 1))
    frame = make_long_frame(random.poisson(rates, (40, 200)))
    overrides = {"train.epochs": 2, "model.scinet": TINY_SCINET, "model.mlp.width": 8}
    return rates, jaxts.fit(frame, 7, lookback=14, calendar=False, overrides=overrides)


def test_intermittent_forecast_adds_up_to_the_expected_volume(slow_movers):
    rates, model = slow_movers
    np.testing.assert_allclose(model.predict().forecast.sum(), 7 * rates.sum(), rtol=0.12)


def test_intermittent_quantiles_are_nonnegative_whole_numbers(slow_movers, tmp_path):
    slow_movers[1].save(tmp_path)
    forecast = jaxts.load(tmp_path).predict(quantiles=LEVELS)
    assert (forecast[["lo-95", "q-0.1", "q-0.5"]] == 0).all(axis=None)
    assert set(forecast["q-0.9"]) <= {0, 1, 2}
    assert forecast["q-0.9"].mean() > 0.8


@pytest.mark.parametrize(("point", "expected"), [(None, 100 * np.exp(0.32)), ("median", 100)])
def test_skewed_counts_get_their_mean_unless_the_median_is_requested(point, expected):
    frame = make_long_frame(np.random.default_rng(0).lognormal(np.log(100), 0.8, (30, 300)).round())
    overrides = {"train.learning_rate": 0.01, "model.width": 8}
    model = jaxts.fit(frame, 7, model="mlp", lookback=28, calendar=False, point=point, overrides=overrides)
    np.testing.assert_allclose(model.predict().forecast.mean(), expected, rtol=0.1)


def test_series_that_has_been_negative_keeps_negative_bounds():
    values = np.abs(np.random.default_rng(0).normal(0, 1, (2, 200))) * np.linspace(3, 0, 200) ** 2
    values[1, 5] = -0.1
    model = fit_linear(make_long_frame(values))
    lowest_bounds = model.predict(make_long_frame(values[:, -60:])).groupby("unique_id")["lo-95"].min()
    assert lowest_bounds["s0"] == 0
    assert lowest_bounds["s1"] < 0


@pytest.mark.parametrize("row", [60, 155, 185, 196])
@pytest.mark.parametrize("kind", ["spike", "shift"])
def test_disruption_in_any_part_leaves_forecast_and_interval_intact(kind, row):
    values = make_weekly_values() + (5e4 * (row == STEPS) if kind == "spike" else 500 * (row <= STEPS))
    forecast = fit_linear(make_long_frame([values[:200]])).predict()
    assert np.abs(forecast.forecast - values[200:]).mean() < 4
    assert (forecast["hi-95"] - forecast["lo-95"]).between(4, 30).all()


def test_spike_in_new_rows_leaves_forecast_intact():
    values = make_weekly_values()
    model = fit_linear(make_long_frame([values[:150]]))
    forecast = model.predict(make_long_frame([np.where(STEPS == 195, 5e4, values)[:200]]))
    assert np.abs(forecast.forecast - values[200:]).mean() < 4


def test_late_column_has_an_interval_on_its_own_scale():
    random = np.random.default_rng(0)
    frame = make_sine_frame(400, 1).assign(late=np.where(np.arange(400) < 300, np.nan, random.normal(5000, 500, 400)))
    forecast = fit_linear(frame).predict().query("target == 'late'")
    assert (forecast["hi-80"] - forecast["lo-80"]).between(700, 3000).all()


def test_series_of_one_row_has_an_interval_relative_to_its_value():
    frame = make_long_frame([make_weekly_values()])
    forecast = fit_linear(pd.concat([frame, frame.tail(1).assign(unique_id="new", y=5000)])).predict()
    forecast = forecast.query("unique_id == 'new'")
    assert (forecast["hi-80"] - forecast["lo-80"]).between(100, 2500).all()


@pytest.mark.parametrize("head", ["quantile", "student_t", "negative_binomial"])
def test_head_learns_the_spread_that_a_covariate_predicts(head, command, tmp_path):
    random = np.random.default_rng(0)
    is_promoted = random.random((20, 204)) < 0.5
    dispersion = np.where(is_promoted, 4, 400)
    values = random.negative_binomial(dispersion, dispersion / (dispersion + 50)).astype(float)
    values[:, 200:] = np.nan
    frame = make_long_frame(values).assign(promotion=1.0 * is_promoted.ravel())
    overrides = {"train.learning_rate": 0.02, "train.epochs": 4}
    options = {"future": "promotion", "lookback": 14, "calendar": False, "refit": False, "overrides": overrides}
    jaxts.fit(frame, 4, model="dlinear", head=head, **options).save(tmp_path)
    forecast = jaxts.load(tmp_path).predict(quantiles=LEVELS)
    widths = (forecast["q-0.9"] - forecast["q-0.1"]).groupby(is_promoted[:, 200:].ravel()).mean()
    np.testing.assert_allclose(widths, [19, 64], rtol=0.25)

    assert command("export", tmp_path, "--quantiles", "0.9,0.1,0.5")[0] == 0
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jaxexport").read_bytes()))
    inputs = {"future": np.float32(is_promoted[:, -37:, None]), "series": np.arange(20, dtype=np.int32)}
    outputs = exported.call(np.float32(values[:, -37:-4, None]), **inputs)
    np.testing.assert_allclose(outputs.reshape(-1, 4), forecast[["forecast", *COLUMNS]], rtol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("name", ["auto", "scinet", "mlp", "btsf", "timecma", "gpt4mts"])
def test_every_trained_model_takes_a_head(name, backbone):
    overrides = {f"model.{key}": value for key, value in get_small_model_keys(name, backbone).items()}
    overrides |= {"train.epochs": 2} | ({"model.stacks": 2} if name == "scinet" else {})
    model = jaxts.fit(make_sine_frame(), 4, head="student_t", lookback=16, overrides=overrides)
    assert (np.diff(model.predict(quantiles=LEVELS)[COLUMNS]) > 0).all()
    assert 0.65 < model.metrics["coverage"]["80"] < 0.95


@pytest.mark.long
@pytest.mark.parametrize(
    ("saved_head", "head"), [("point", "quantile"), ("quantile", "quantile"), ("quantile", "point")]
)
def test_init_loads_the_network_under_any_head(saved_head, head):
    options = {"lookback": 14, "calendar": True, "overrides": {"train.epochs": 1}}
    saved = jaxts.fit(make_sine_frame(), 4, model="dlinear", head=saved_head, **options)
    model = jaxts.fit(make_sine_frame(seed=1), 4, init=saved, head=head, **options)
    assert model.metrics["test"]["mse"] < 1.5 * saved.metrics["test"]["mse"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": "linear", "head": "quantile"}, "trained model"), ({"head": "negative_binomial"}, "negative values")],
)
def test_unsuitable_head_is_refused(options, message):
    with pytest.raises(jaxts.JaxtsError, match=message):
        jaxts.fit(make_long_frame([make_weekly_values() - 100]), 4, **options)


def test_commands_write_quantiles(command, tmp_path):
    make_long_frame([make_weekly_values()]).to_csv(tmp_path / "sales.csv", index=False)
    options = "--horizon", 14, "--model", "linear", "data.lookback=14", "--out", tmp_path / "run"
    assert command("forecast", tmp_path / "sales.csv", "--quantiles", "0.1,0.5,0.9", *options)[0] == 0
    written = pd.read_csv(tmp_path / "run" / "forecast.csv")
    predicted = pd.read_csv(io.StringIO(command("predict", tmp_path / "run", "--quantiles", "0.9")[1]))
    assert list(written)[-3:] == COLUMNS
    np.testing.assert_allclose(written[COLUMNS], written[["lo-80", "forecast", "hi-80"]])
    np.testing.assert_allclose(predicted["q-0.9"], written["q-0.9"])
