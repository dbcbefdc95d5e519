"""No series dominates the others, and a covariate means the same in all."""

import numpy as np
import pandas as pd
import pytest

import jaxts

ROW_COUNT = 200
HORIZON = 7
STEPS = np.arange(ROW_COUNT + HORIZON)
WEEK = 1 + 0.2 * np.sin(2 * np.pi * STEPS / 7)
# Relative to a series' level, how far other series may move its forecast. Its noise is 2% and its season 20%.
TOLERANCE = 0.03
MODELS = ["linear", "dlinear", "auto"]


def make_series(name, level, seed, effect=0, **covariates):
    values = level * (WEEK + np.random.default_rng(seed).normal(0, 0.02, len(STEPS))) + effect
    columns = {"unique_id": name, "ds": pd.date_range("2023-01-01", periods=len(STEPS))}
    return pd.DataFrame(columns | {"y": np.where(STEPS < ROW_COUNT, values, np.nan)} | covariates)


def make_launch(name, level, launch_step, seed=9, noise=0.0):
    series = make_series(name, level, seed)
    series.loc[: launch_step - 1, "y"] = noise * level * np.random.default_rng(seed).random(launch_step)
    return series


def fit_table(parts, model="linear", **options):
    overrides = {
        "auto": {"train.epochs": 2, "model.scinet.levels": 1, "model.mlp.width": 16},
        "dlinear": {"train.epochs": 40, "train.learning_rate": 0.02, "train.decay": 0.9},
    }.get(model, {})
    options = {"lookback": 14, "calendar": "future" in options} | options
    return jaxts.fit(pd.concat(parts), HORIZON, model=model, overrides=overrides, **options)


def get_forecast(model, name):
    return model.predict().query("unique_id == @name")["forecast"].to_numpy()


def make_steady_series():
    return [make_series(f"s{index}", 100, index) for index in range(4)]


@pytest.mark.parametrize("seed", range(6))
def test_other_series_change_a_forecast_only_within_the_tolerance(seed):
    random = np.random.default_rng(seed)
    first, *others = make_steady_series()
    others.append(make_launch("launch", 100, random.integers(10, ROW_COUNT - 2), seed, random.choice([0, 1e-4])))
    others.append(make_series("added", 10 ** random.uniform(-6, 6), seed + 10))
    rescaled = [series.assign(y=series["y"] * 10 ** random.uniform(-6, 6)) for series in others]
    reordered = [[first, *rescaled][index] for index in random.permutation(len(others) + 1)]
    expected = get_forecast(fit_table([first, *others]), "s0")
    np.testing.assert_allclose(get_forecast(fit_table(reordered), "s0"), expected, atol=1e-3)
    np.testing.assert_allclose(get_forecast(fit_table(make_steady_series()), "s0"), expected, atol=100 * TOLERANCE)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("launch_step", [100, 150, 185])
def test_late_launch_leaves_other_forecasts_and_intervals_intact(model, launch_step):
    fitted = fit_table([*make_steady_series(), make_launch("new", 5000, launch_step)], model)
    expected = fit_table(make_steady_series(), model)
    np.testing.assert_allclose(get_forecast(fitted, "s0"), get_forecast(expected, "s0"), atol=100 * TOLERANCE)
    actual_bounds, expected_bounds = (each.predict().query("unique_id == 's0'") for each in (fitted, expected))
    np.testing.assert_allclose(actual_bounds["hi-95"], expected_bounds["hi-95"], atol=100 * TOLERANCE)
    assert fitted.metrics["test"]["mse"] < 3  # In its training deviation, the launch alone would give millions.


def test_launched_series_is_forecast_at_its_new_level():
    fitted = fit_table([*make_steady_series(), make_launch("new", 5000, 150)])
    np.testing.assert_allclose(get_forecast(fitted, "new"), 5000 * WEEK[ROW_COUNT:], rtol=0.05)
    assert "'new'" in fitted.metrics["data"]["notes"][-1]


def test_late_column_leaves_other_columns_intact():
    table = make_series("s", 100, 0).assign(late=make_launch("s", 5000, 150)["y"])
    forecast = fit_table([table]).predict().query("target == 'y'")["forecast"]
    np.testing.assert_allclose(forecast, 100 * WEEK[ROW_COUNT:], atol=3)


def test_series_that_launches_after_fitting_is_scaled_by_its_new_rows(tmp_path):
    fit_table([*make_steady_series(), make_launch("new", 1, ROW_COUNT)], "dlinear").save(tmp_path)
    small, large = (jaxts.load(tmp_path).predict(make_series("new", level, 9))["forecast"] for level in (1e-6, 1e6))
    np.testing.assert_allclose(small * 1e12, large, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rounding", ["float64", "float32", "cents"])
def test_price_that_was_constant_but_for_rounding_has_no_effect(model, rounding, tmp_path):
    units = np.random.default_rng(2).integers(1, 50, len(STEPS))
    price = {
        "float64": units * 9.99 / units,
        "float32": np.float32(units * 9.99) / np.float32(units),
        "cents": (units * 9.987).round(2) / units,
    }[rounding]
    price = np.where(STEPS < ROW_COUNT, price, 10.49)
    fit_table([make_series("s", 100, 0, price=price)], model, future="price").save(tmp_path)
    np.testing.assert_allclose(get_forecast(jaxts.load(tmp_path), "s"), 100 * WEEK[ROW_COUNT:], atol=5)


def test_covariate_effect_is_extrapolated_near_its_fitted_range():
    price = np.where(STEPS < ROW_COUNT, np.random.default_rng(0).uniform(9, 11, len(STEPS)), 14)
    fitted = fit_table([make_series("s", 100, 0, -20 * (price - 10), price=price)], future="price")
    np.testing.assert_allclose(get_forecast(fitted, "s"), 100 * WEEK[ROW_COUNT:] - 80, atol=3)


@pytest.mark.parametrize("model", ["linear", "auto"])
@pytest.mark.parametrize(("rate", "uplift"), [(0.03, 30), (0.03, 100), (0, 15)])
def test_rare_flag_has_the_effect_of_a_frequent_one(model, rate, uplift):
    parts = []
    for index, flag_rate in enumerate([0.4, 0.4, rate]):
        flag = 1.0 * (np.random.default_rng(index).random(len(STEPS)) < flag_rate)
        flag[ROW_COUNT:] = 0, 1, 0, 0, 1, 0, 0
        parts.append(make_series(f"s{index}", 100, index, uplift * flag, flag=flag))
    fitted = fit_table(parts, model, future="flag")
    without_flag = pd.concat(parts).assign(flag=lambda table: table["flag"].where(table["y"].notna(), 0))
    effect = get_forecast(fitted, "s2") - fitted.predict(without_flag)["forecast"].to_numpy()[-HORIZON:]
    np.testing.assert_allclose(effect, uplift * flag[ROW_COUNT:], atol=0.15 * uplift)


@pytest.mark.parametrize("role", ["past", "future"])
def test_covariate_in_the_units_of_its_series_changes_no_forecast(role):
    def make_store(index, unit):
        visits = 100 + np.random.default_rng(index).normal(0, 10, len(STEPS))
        series = make_series(f"s{index}", 100, index, visits - 100, visits=visits * unit)
        return series.assign(y=series["y"] * unit)

    expected, actual = (
        get_forecast(fit_table([make_store(*store) for store in enumerate(units)], **{role: "visits"}), "s0")
        for units in ([1, 1, 1], [1, 3, 1000])
    )
    np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_standard_scaling_uses_each_training_deviation():
    table = make_launch("s", 100, 150)
    fitted = fit_table([table], "repeat", scaling="standard")
    assert fitted.metrics["validation"]["mae"] > 10
