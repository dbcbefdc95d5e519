import numpy as np
import pandas as pd
import pytest

import jaxts

SMALL_SCINET_OVERRIDES = {"model.levels": 1, "train.epochs": 2}


def create_sales_table(delay, row_count=600):
    """Return a table whose sales are a linear function of a random price, `delay` steps earlier."""
    generator = np.random.default_rng(0)
    price = generator.normal(size=row_count + delay)
    sales = 50 - 4 * price[:row_count] + generator.normal(0, 0.2, row_count)
    return pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=row_count), "sales": sales, "price": price[delay:]}
    )


@pytest.mark.parametrize(("model", "overrides"), [("linear", {}), ("scinet", SMALL_SCINET_OVERRIDES)])
def test_future_covariate_improves_forecast(model, overrides):
    truth = create_sales_table(0)
    frame = truth.assign(sales=truth["sales"][:-5])
    forecast = jaxts.fit(frame, 5, model=model, future="price", lookback=8, overrides=overrides).predict()
    assert forecast["ds"].tolist() == truth["date"][-5:].tolist()
    np.testing.assert_allclose(forecast["forecast"], truth["sales"][-5:], atol=1)


@pytest.fixture(scope="module")
def past_price_model():
    """A model of sales that lag the price by 3 steps, fitted on all but the last 5 rows."""
    return jaxts.fit(create_sales_table(3)[:-5], 5, model="linear", past="price", lookback=8)


def test_past_covariate_improves_forecast_within_its_delay(past_price_model):
    expected = create_sales_table(3)["sales"][-5:-2]

    np.testing.assert_allclose(past_price_model.predict()["forecast"][:3], expected, atol=1)


def test_prediction_ignores_past_covariate_after_origin(past_price_model):
    frame = create_sales_table(3)
    frame["sales"] = frame["sales"][:-5]

    assert past_price_model.predict(frame).equals(past_price_model.predict())


def test_backtest_ignores_past_covariate_after_origin(past_price_model):
    backtest = past_price_model.backtest()
    late_steps = backtest[backtest["ds"] - backtest["cutoff"] > pd.Timedelta(days=3)]

    assert (late_steps["forecast"] - late_steps["actual"]).abs().mean() > 2


def test_missing_future_values_are_reported_by_date():
    model = jaxts.fit(create_sales_table(0), 5, model="linear", future="price", lookback=8)
    with pytest.raises(jaxts.JaxtsError, match="'price' from 2021-08-23 to 2021-08-27"):
        model.predict()


def test_calendar_is_selected_when_lookback_is_shorter_than_week():
    dates = pd.date_range("2020-01-06", periods=404)
    frame = pd.DataFrame({"date": dates, "visits": 100.0 - 40 * (dates.day_of_week == 6)})
    frame["visits"] += np.random.default_rng(0).normal(size=404)
    model = jaxts.fit(frame, 3, model="linear", lookback=3)
    assert model.metrics["data"]["calendar"] == ("week",)
    np.testing.assert_allclose(model.predict()["forecast"], [100, 60, 100], atol=3)


def create_periodic_table():
    """Return a noisy hourly series with a period of 37 steps."""
    steps = np.arange(1500)
    signal = np.sin(2 * np.pi * steps / 37) + np.sin(4 * np.pi * steps / 37)
    noise = np.random.default_rng(0).normal(0, 0.3, 1500)
    return pd.DataFrame({"time": pd.to_datetime(steps, unit="h"), "y": signal + noise})


@pytest.fixture(scope="module", params=["dlinear", "scinet"])
def time2vec_model(request):
    overrides = ["data.lookback=4", "train.epochs=3"]
    if request.param == "scinet":
        overrides.append("model.levels=1")
    frame = create_periodic_table()[:1480]
    return jaxts.fit(frame, 12, model=request.param, calendar=False, time2vec=3, refit=False, overrides=overrides)


@pytest.fixture(scope="module")
def time2vec_directory(time2vec_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("time2vec")
    time2vec_model.save(directory)
    return directory


def test_time2vec_finds_period_longer_than_lookback(time2vec_model):
    assert time2vec_model.metrics["test"]["mse"] < 0.25 * time2vec_model.metrics["baselines"]["linear"]["test"]["mse"]


def test_report_shows_learned_period(time2vec_directory):
    assert "37.0 hours" in (time2vec_directory / "report.html").read_text()


def test_reloaded_time2vec_model_keeps_phase_on_later_rows(time2vec_directory):
    frame = create_periodic_table()

    forecast = jaxts.load(time2vec_directory).predict(frame[1400:1488])["forecast"]

    assert np.abs(forecast - frame["y"].to_numpy()[1488:]).mean() < 0.5
