"""Static and categorical covariates."""

import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.config import DataConfig
from jaxts.data.sources import load_source
from tests.tables import make_long_frame

ROW_COUNT = 120
WEEKDAYS = np.arange(ROW_COUNT + 7) % 7
PATTERNS = {"office": 40 + 60 * (WEEKDAYS < 5), "resort": 200 + 300 * (WEEKDAYS >= 5)}
EFFECTS = {"": 0, "fair": 30, "strike": -20}


def make_stores():
    kinds = np.array(["office", "resort"] * 6)
    values = [PATTERNS[kind][:ROW_COUNT] for kind in kinds] * np.random.default_rng(0).normal(1, 0.03, (12, ROW_COUNT))
    return make_long_frame(values).assign(kind=kinds.repeat(ROW_COUNT))


def make_new_store(kind, values):
    """Return a store whose `values` end with the others, followed by the rows of a horizon."""
    start = pd.Timestamp("2023-01-02") + pd.Timedelta(days=ROW_COUNT - len(values))
    return make_long_frame([np.r_[values, np.full(7, np.nan)]], start).assign(unique_id="new", kind=kind)


def make_events():
    random = np.random.default_rng(0)
    events = random.choice(list(EFFECTS), ROW_COUNT + 7)
    expected = 100.0 + np.array([EFFECTS[event] for event in events])
    values = np.r_[random.normal(expected[:ROW_COUNT], 1), np.full(7, np.nan)]
    return make_long_frame([values]).assign(event=events), expected[ROW_COUNT:]


def fit_linear(frame, **options):
    return jaxts.fit(frame, 7, model="linear", lookback=14, calendar=False, **options)


def predict_new_store(model, *data):
    with pytest.warns(UserWarning, match="borrow"):
        return model.predict(*data).query("unique_id == 'new'")


@pytest.fixture(scope="module")
def store_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stores")
    fit_linear(make_stores(), static="kind").save(directory)
    return jaxts.load(directory)


@pytest.mark.parametrize("kind", PATTERNS)
def test_series_without_history_gets_the_forecast_of_its_peers(store_model, kind):
    forecast = predict_new_store(store_model, make_new_store(kind.upper(), []))
    np.testing.assert_allclose(forecast.forecast, PATTERNS[kind][ROW_COUNT:], rtol=0.05)


def test_short_series_keeps_its_own_level_and_borrows_the_season(store_model):
    forecast = predict_new_store(
        store_model, make_new_store("resort", 3 * PATTERNS["resort"][ROW_COUNT - 2 : ROW_COUNT])
    )
    np.testing.assert_allclose(forecast.forecast, 3 * PATTERNS["resort"][ROW_COUNT:], rtol=0.06)


def test_series_without_history_has_wider_intervals_than_its_peers(store_model):
    new = predict_new_store(store_model, make_new_store("resort", []))
    peer = store_model.predict().query("unique_id == 's1'")
    assert (new["hi-80"] - new["lo-80"]).mean() > 2 * (peer["hi-80"] - peer["lo-80"]).mean()


def test_new_series_in_the_fitted_table_borrows_by_a_numeric_attribute():
    stores = make_stores()
    stores["area"] = stores.pop("kind").map({"office": 50, "resort": 900})
    frame = pd.concat([stores, make_new_store(870.5, []).rename(columns={"kind": "area"})])
    forecast = predict_new_store(fit_linear(frame, static="area"))
    np.testing.assert_allclose(forecast.forecast, PATTERNS["resort"][ROW_COUNT:], rtol=0.05)
    assert forecast.ds.iloc[0] == stores.ds.max() + pd.Timedelta(days=1)


def test_unseen_attribute_is_named(store_model):
    with pytest.warns(UserWarning, match="Not seen in training.*'airport' in 'kind'"):
        forecast = store_model.predict(make_stores().assign(kind="airport"))
    np.testing.assert_allclose(forecast.forecast, store_model.predict().forecast, rtol=1e-4)


def test_embedding_learns_a_response_that_depends_on_the_attribute():
    random = np.random.default_rng(0)
    signs = np.array([1, -1] * 8)
    is_raining = random.random((16, ROW_COUNT + 4)) < 0.5
    expected = 100.0 + 10 * signs[:, None] * is_raining
    values = np.where(np.arange(ROW_COUNT + 4) < ROW_COUNT, random.normal(expected, 1), np.nan)
    products = np.where(signs > 0, "umbrella", "sunscreen").repeat(ROW_COUNT + 4)
    frame = make_long_frame(values).assign(rain=1.0 * is_raining.ravel(), product=products)
    options = {"lookback": 14, "calendar": False, "refit": False, "overrides": {"train.learning_rate": 0.01}}
    model = jaxts.fit(frame, 4, model="dlinear", future="rain", static="product", **options)
    assert np.abs(model.predict().forecast - expected[:, ROW_COUNT:].ravel()).mean() < 1
    np.testing.assert_allclose(model.predict(frame.drop(columns="product")).forecast, model.predict().forecast)


def test_id_columns_can_be_attributes():
    frame = make_stores().rename(columns={"unique_id": "store"})
    config = DataConfig(source="DataFrame", id="store,kind", static=["Kind"])
    panel = load_source(config, frame).panel
    assert panel.ids[:2] == ("s0/office", "s1/resort")
    np.testing.assert_array_equal(panel.static[:, 0, 0], [0, 1] * 6)


def test_spellings_of_a_label_are_one_value():
    frame = make_events()[0].assign(kind=np.resize(["Caf\u00e9", "cafe\u0301", "CAF\u00c9."], ROW_COUNT + 7))
    frame.loc[:2, "event"] = ["Fair", "fair.", "\uff46air"]
    panel = load_source(DataConfig(source="DataFrame", static="kind", future="event"), frame).panel
    assert panel.conventions.static_values == {"kind": ("caf\u00e9",)}
    assert panel.channels == ("y", "event=fair", "event=strike")


def test_attribute_that_changes_is_refused():
    frame = make_stores()
    frame.loc[5, "kind"] = "mall"
    with pytest.raises(jaxts.JaxtsError, match="changes within the series 's0', from 'office' to 'mall'"):
        fit_linear(frame, static="kind")


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_future_categories_have_their_own_effects(dtype):
    frame, expected = make_events()
    forecast = fit_linear(frame.astype({"event": dtype}), future="event").predict()
    np.testing.assert_allclose(forecast.forecast, expected, atol=1.5)


def test_unseen_category_has_no_effect_and_is_named(tmp_path):
    frame, _ = make_events()
    fit_linear(frame, future="event").save(tmp_path)
    frame.loc[ROW_COUNT:, "event"] = ["FAIR", "parade", "", "", "", "", ""]
    with pytest.warns(UserWarning, match="Not seen in training.*'parade' in 'event'"):
        forecast = jaxts.load(tmp_path).predict(frame)
    np.testing.assert_allclose(forecast.forecast, [130, *[100] * 6], atol=1.5)


def test_past_category_predicts_the_next_step():
    frame = make_events()[0].head(ROW_COUNT)
    frame = frame.assign(announcement=frame.pop("event").shift(-1, fill_value="fair"))
    np.testing.assert_allclose(fit_linear(frame, past="announcement").predict().forecast[0], 130, atol=15)
