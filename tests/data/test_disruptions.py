import numpy as np
import pandas as pd
import pytest

from jaxts.data.config import DataConfig
from jaxts.data.disruptions import repair_disruptions
from jaxts.data.readers import read
from jaxts.data.sources import load_source

STEPS = np.arange(200)
CLEAN = 100 + 20 * np.sin(2 * np.pi * STEPS / 7) + np.random.default_rng(0).normal(0, 2, 200)


def make_frame(values, **covariates):
    return pd.DataFrame({"ds": pd.date_range("2023-01-01", periods=len(values)), "y": values, **covariates})


def repair_values(values, **covariates):
    return repair_disruptions(read(make_frame(values, **covariates)), 1).values[:, 0]


@pytest.mark.parametrize("rows", [[0], [90], [199], [90, 91], [20, 120, 170]])
@pytest.mark.parametrize("spike", [600, 3.5e5, -400])
def test_spikes_become_missing(rows, spike):
    is_spike = np.isin(STEPS, rows)
    np.testing.assert_array_equal(repair_values(np.where(is_spike, spike, CLEAN)), np.where(is_spike, np.nan, CLEAN))


@pytest.mark.parametrize("row", [30, 155, 197, 198])
@pytest.mark.parametrize("offset", [500, -300])
def test_rows_before_an_additive_shift_move_to_the_new_level(row, offset):
    np.testing.assert_allclose(repair_values(CLEAN + offset * (row <= STEPS)), CLEAN + offset, atol=4)


@pytest.mark.parametrize("factor", [8, 0.1])
def test_rows_before_a_proportional_shift_are_rescaled(factor):
    steady = 400 + CLEAN
    np.testing.assert_allclose(repair_values(steady * factor ** (STEPS >= 150)), steady * factor, rtol=0.01)


@pytest.mark.parametrize(
    "values",
    [
        2.0 ** (STEPS / 2),
        np.where(STEPS < 150, 0, CLEAN),
        np.where(STEPS < 150, CLEAN, 0),
        CLEAN + 500 * (STEPS >= 150) * 0.9 ** (STEPS - 150.0),
        CLEAN + 500 * (STEPS % 30 == 0),
        np.where(STEPS == 50, 15, STEPS % 9 == 0),
        np.where(STEPS == 50, 3, 0),
        100 + np.arange(800) % 7 + 900 * (np.arange(800) % 365 == 358),
    ],
    ids=["growth", "launch", "discontinued", "decay", "monthly", "large_order", "one_sale", "annual"],
)
def test_real_patterns_are_kept(values):
    np.testing.assert_array_equal(repair_values(values.astype(float)), values)


@pytest.mark.parametrize("flag", [STEPS == 90, STEPS >= 90], ids=["spike", "shift"])
def test_disruption_that_a_covariate_explains_is_kept(flag):
    np.testing.assert_array_equal(repair_values(CLEAN + 900 * flag, promotion=1.0 * flag), CLEAN + 900 * flag)


def test_spike_is_repaired_beside_a_flag_that_changes_often():
    assert np.isnan(repair_values(CLEAN + 900 * (STEPS == 90), promotion=1.0 * (STEPS % 5 == 0))[90])


def test_shift_smaller_than_the_season_is_repaired():
    hours = np.arange(500)
    load = 500 + 200 * np.sin(2 * np.pi * hours / 24) + np.random.default_rng(0).normal(0, 5, 500)
    frame = pd.DataFrame({"ds": pd.date_range("2023-01-01", periods=500, freq="h"), "y": load + 300 * (hours >= 380)})
    np.testing.assert_allclose(repair_disruptions(read(frame), 1).values[:, 0], load + 300, atol=5)


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_noise_is_kept(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(100, 20))
    frame = pd.DataFrame(np.hstack([noise, noise.cumsum(0), random.poisson(0.3, (100, 20)), np.exp(noise)]))
    panel = read(frame.add_prefix("c"))
    assert repair_disruptions(panel, len(panel.channels)) is panel


def test_test_rows_change_only_the_refit():
    config = DataConfig(source="DataFrame", split="horizon", horizon=7)
    source = load_source(config, make_frame(CLEAN + 500 * (STEPS >= 180)))
    np.testing.assert_array_equal(source.panel.values[:180, 0], CLEAN[:180])
    np.testing.assert_allclose(source.refit_panel.values[:, 0], CLEAN + 500, atol=4)
    assert "2023-06-30" in source.panel.notes[-1]


def test_disruptions_can_be_kept():
    values = np.where(STEPS == 90, 1e4, CLEAN)
    source = load_source(DataConfig(source="DataFrame", disruptions="keep"), make_frame(values))
    np.testing.assert_array_equal(source.panel.values[:, 0], values)
