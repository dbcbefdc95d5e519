import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxts
from jaxts.data.config import DataConfig
from jaxts.data.sources import load_source
from jaxts.data.splits import PARTS
from tests.files import require_data_file

HORIZON = 3


def make_table(spans, seed=0):
    """Build a long table with one series for each pair of a first day and a length."""
    random = np.random.default_rng(seed)
    parts = [
        pd.DataFrame({"unique_id": f"s{index}", "ds": first_day + np.arange(length), "y": random.normal(size=length)})
        for index, (first_day, length) in enumerate(spans)
    ]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(ds=pd.Timestamp("2020-01-01") + pd.to_timedelta(table["ds"], unit="D"))


def load_table(table, **options):
    return load_source(DataConfig(source="DataFrame", **{"horizon": HORIZON, "split": "horizon"} | options), table)


def get_part_times(source, part):
    begin, end = source.split.get_row_range(part)
    return source.panel.times[np.concatenate([np.arange(*bounds) for bounds in zip(begin, end, strict=True)])]


def assert_parts_follow_each_other(source):
    training, validation, test = (get_part_times(source, part) for part in PARTS)
    assert training.max() < validation.min()
    assert validation.max() < test.min()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(70, 200)), min_size=2, max_size=6),
    st.sampled_from(["horizon", "standard"]),
)
def test_series_that_share_a_period_are_split_at_common_dates(spans, split):
    source = load_table(make_table(spans), split=split)
    assert_parts_follow_each_other(source)
    for part in PARTS:
        assert len(source.split.list_origins(part, np.ones(len(source.panel.values), bool), 2, HORIZON))


def test_catalog_with_turnover_is_split_at_common_dates():
    assert_parts_follow_each_other(load_table(make_table([(day, min(90, 400 - day)) for day in range(0, 390, 10)])))


def test_step_numbers_with_different_starts_are_split_at_common_steps():
    table = make_table([(0, 200), (120, 80)])
    assert_parts_follow_each_other(load_table(table.assign(ds=table["ds"].dt.day_of_year)))


@pytest.mark.parametrize("spans", [[(0, 100), (500, 80), (900, 120)], [(0, 100), (90, 100), (180, 100), (20, 90)]])
def test_series_that_share_no_period_are_all_trained_and_scored(spans):
    assert (np.diff(load_table(make_table(spans)).split.edges) >= HORIZON).all()


@pytest.mark.parametrize("name", ["m3_monthly", "m4_hourly"])
def test_competition_series_are_all_trained_and_scored(name):
    source = load_source(
        DataConfig(source=str(require_data_file(f"many_series/{name}.csv.gz")), horizon=6, split="horizon")
    )
    assert (np.diff(source.split.edges) >= 6).all()


def test_split_by_overrides_the_choice():
    assert (np.diff(load_table(make_table([(0, 100), (0, 300)]), split_by="series").split.edges) > 0).all()
    assert_parts_follow_each_other(load_table(make_table([(0, 100), (90, 100), (180, 100)]), split_by="date"))


@pytest.mark.parametrize("model", ["linear", "dlinear"])
def test_first_backtest_depends_on_no_later_value_of_any_series(model):
    table = make_table([(0, 200), (0, 200), (0, 130), (40, 120)])
    options = {"model": model, "lookback": 8, "calendar": False, "overrides": {"train.epochs": 1}}
    expected = jaxts.fit(table, HORIZON, **options).backtest()
    cutoff = expected["cutoff"].min()
    changed = table.assign(y=table["y"].mask(table["ds"] > cutoff, 50 * table["y"]))
    actual = jaxts.fit(changed, HORIZON, **options).backtest()
    np.testing.assert_allclose(*(frame["forecast"][frame["cutoff"] == cutoff] for frame in (actual, expected)))
