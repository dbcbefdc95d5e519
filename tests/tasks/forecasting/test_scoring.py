"""The planner scores of whole runs."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from utilsforecast import losses

import jaxts
from jaxts.data.readers import ReadOptions
from jaxts.data.streaming.writing import prepare_dataset
from jaxts.tasks.forecasting.planner_scoring import score_forecast
from tests.tables import make_sine_frame, write_table

IDS = ["=1+1", "NA", "b", "c", "d", "e"]
ROW_COUNT = 100
TEST_ROW_COUNT = 15


def make_frame(channels=1):
    frames = [
        make_sine_frame(ROW_COUNT, channels, noise=0.2 * (1 + seed), seed=seed).assign(unique_id=name)
        for seed, name in enumerate(IDS)
    ]
    return pd.concat(frames, ignore_index=True)


def fit_model(data, horizon=1, **options):
    return jaxts.fit(data, horizon, model="seasonal_naive", lookback=8, calendar=False, **options)


def get_series_scores(model):
    return model.scores(by="series").set_index(["unique_id", "target"]).sort_index()


@pytest.fixture(scope="module")
def model():
    """Its horizon is one step, so `backtest` returns every test window."""
    return jaxts.fit(make_frame(), 1, model="linear", lookback=8, calendar=False)


@pytest.fixture(scope="module")
def run_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("jaxts.reports.page.write_report", lambda directory: None)
        model.save(directory)
    return directory


@pytest.fixture
def sample_few_windows(monkeypatch):
    """Sample 8 test windows, the minimum."""
    monkeypatch.setattr("jaxts.tasks.forecasting.fitting._MAX_SAMPLED_VALUES", 1)


@pytest.mark.parametrize(
    ("name", "reference"), [("mae", "mae"), ("bias", "bias"), ("wape", "nd"), ("mase", "mase"), ("rmsse", "rmsse")]
)
def test_series_scores_match_utilsforecast(name, reference, model):
    backtest = model.backtest().rename(columns={"actual": "y"}).drop(columns="cutoff")
    history = make_frame().rename(columns={"date": "ds", "c0": "y"}).groupby("unique_id").head(-TEST_ROW_COUNT)
    options = {"seasonality": 7, "train_df": history} if name in ("mase", "rmsse") else {}
    expected = getattr(losses, reference)(backtest, ["forecast"], **options).sort_values("unique_id")
    np.testing.assert_allclose(get_series_scores(model)[name], expected["forecast"], rtol=1e-6)


@pytest.mark.parametrize("level", [80, 95])
def test_coverage_is_that_of_the_backtest(level, model):
    backtest = model.backtest()
    expected = backtest["actual"].between(backtest[f"lo-{level}"], backtest[f"hi-{level}"]).mean()
    assert model.scores(by="overall")[f"coverage_{level}"].iloc[0] == pytest.approx(expected)


def test_baseline_is_scored_on_the_same_windows(model):
    values = make_frame()["c0"].to_numpy().reshape(len(IDS), -1)
    expected = np.abs(values[:, 7:] - values[:, :-7])[:, -TEST_ROW_COUNT:].mean(1)
    np.testing.assert_allclose(get_series_scores(model)["seasonal_naive_mae"], expected, rtol=1e-5)
    assert model.scores(by="overall").loc["seasonal naive", "mae"] == pytest.approx(expected.mean(), rel=1e-5)


def test_series_are_sorted_by_descending_mase(model):
    assert model.scores(by="series")["mase"].is_monotonic_decreasing


@pytest.mark.parametrize("by", ["overall", "series", "step"])
def test_scores_survive_save_and_load(by, model, run_directory):
    pd.testing.assert_frame_equal(jaxts.load(run_directory).scores(by=by), model.scores(by=by))


def test_series_file_escapes_formulas(run_directory):
    table = pd.read_csv(run_directory / "series_scores.csv", keep_default_na=False)
    assert sorted(table["unique_id"]) == ["'=1+1", *IDS[1:]]


@pytest.mark.parametrize(("by", "message"), [("store", "not a grouping"), ("target", "needs several targets")])
def test_invalid_grouping_is_rejected(by, message, model):
    with pytest.raises(jaxts.JaxtsError, match=message):
        model.scores(by=by)


def test_step_scores_follow_the_horizon():
    """Repeating the last value of a line errs by its slope at each further step."""
    frame = make_sine_frame(ROW_COUNT, 1).assign(c0=3.0 * np.arange(ROW_COUNT))
    scores = jaxts.fit(frame, 3, model="repeat", lookback=8, calendar=False).scores(by="step")
    assert scores["step"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(scores["bias"], [-3, -6, -9], rtol=1e-4)
    np.testing.assert_allclose(scores["mase"], [1 / 7, 2 / 7, 3 / 7], rtol=1e-4)


def test_undefined_scores_are_null_in_strict_json():
    frame = make_frame(channels=2)
    frame.loc[frame["unique_id"] == "b", "c0"] = 0
    planner = json.loads(json.dumps(fit_model(frame).metrics["planner"], allow_nan=False))
    assert planner["unscaled_series"] == 1
    assert planner["overall"]["mae"] is None
    assert planner["by_target"]["target"] == ["c0", "c1"]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_every_series_is_scored_when_windows_are_sampled(is_streamed, sample_few_windows, tmp_path, monkeypatch):
    """Each series is a line, so all its windows have the same error."""
    slopes = np.arange(1.0, 21)
    frames = [
        make_sine_frame(ROW_COUNT, 1).assign(unique_id=f"s{slope:02.0f}", c0=slope * np.arange(ROW_COUNT))
        for slope in slopes
    ]
    data = pd.concat(frames)
    scores = get_series_scores(fit_model(prepare_stream(data, tmp_path, monkeypatch) if is_streamed else data))
    assert len(slopes) <= scores["count"].sum() <= len(slopes) + 8
    np.testing.assert_allclose(scores["mae"], 7 * slopes, rtol=1e-4)
    np.testing.assert_allclose(scores["seasonal_naive_mase"], 1, rtol=1e-4)


def prepare_stream(frame, directory, monkeypatch):
    """Return the source name of `frame` as prepared data, of which the table in memory holds only two series."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(directory / "tfds"))
    monkeypatch.setattr("jaxts.data.streaming.stream._SAMPLE_CELLS", 2 * ROW_COUNT)
    monkeypatch.setattr("jaxts.tasks.forecasting.scored_windows._CELLS_PER_CHUNK", 150)
    prepare_dataset([str(write_table(frame, directory / "table.csv"))], "sales", ReadOptions())
    return "tfds:sales"


def test_streamed_scores_equal_those_of_the_table_in_memory(tmp_path, monkeypatch):
    """One series has gaps, and one is zero throughout its test part, where it has no WAPE."""
    frame = make_frame()
    frame.loc[[5, 90, 91], "c0"] = np.nan
    frame.loc[3 * ROW_COUNT - 20 : 3 * ROW_COUNT - 1, "c0"] = 0
    columns = ["count", "mean_abs_actual", "seasonal_naive_wape", "seasonal_naive_mase", "seasonal_naive_rmsse"]
    actual = get_series_scores(fit_model(prepare_stream(frame, tmp_path, monkeypatch), 3))
    expected = get_series_scores(fit_model(frame, 3, split="standard"))
    pd.testing.assert_frame_equal(actual[columns], expected[columns], rtol=1e-4)


def test_forecast_is_scored_with_scales_from_before_the_given_rows(model):
    """The forecast is of the last row of each series, and the scale is the difference between the first two."""
    predictor = model._predictor
    forecast = predictor.predict()
    panel = forecast.panel
    values = panel.values.copy()
    values[forecast.windows.origins] = forecast.points[:, 0] + 6
    values[panel.bounds[:-1] + 1] = values[panel.bounds[:-1]] + 2
    forecast = replace(forecast, panel=replace(panel, values=values))
    scores = score_forecast(forecast, {"seasonal_naive": forecast.points + 2}, panel.bounds[:-1] + 2, season=1)
    assert scores["overall"]["mase"] == pytest.approx(3)
    assert scores["by_series"]["seasonal_naive_mase"] == [2] * len(IDS)
