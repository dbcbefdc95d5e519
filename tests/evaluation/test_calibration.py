import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from jaxts.errors import JaxtsError
from jaxts.evaluation.calibration import Calibration, PointForecasts
from jaxts.evaluation.distribution import parse_level, parse_quantile
from jaxts.evaluation.error_scale import WindowStatistics

HORIZON = 12
WINDOW_COUNT = 25


def build_forecasts(points, volatility, is_count=False, spreads=None):
    volatility = volatility[:, None]
    ones = np.ones_like(volatility)
    flags = np.full(volatility.shape, is_count)
    statistics = WindowStatistics(*[volatility] * 4, points[:, :1], ones, 0 * ones, ones, flags, flags)
    return PointForecasts(points, statistics, spreads)


def compute_quantiles(calibration, forecasts, levels):
    distribution = calibration.build_distribution(forecasts, forecasts.points)
    return np.moveaxis(distribution.compute_quantiles(calibration.score_quantiles, levels), -1, 0)


def sample_skewed_errors(random):
    """Return errors, 10% of them NaN, that scale with step, channel and volatility."""
    volatility = random.uniform(0.2, 2, (4000, 2))
    scale = np.arange(1, 6)[:, None] * [1, 30] * volatility[:, None]
    actual = (random.lognormal(0, 0.7, scale.shape) - 1) * scale
    actual[random.random(actual.shape) < 0.1] = np.nan
    return build_forecasts(np.zeros(scale.shape), volatility), actual


def sample_counts(random):
    rates = np.exp(random.uniform(np.log(0.05), np.log(200), (6000, 1)))
    points = rates[:, None].repeat(4, 1)
    return build_forecasts(points, np.sqrt(rates), is_count=True), random.poisson(points).astype(float)


def measure_random_walk_coverage(horizon_count):
    """Return the coverage of 80% intervals that are calibrated on a few overlapping windows of a random walk."""
    random = np.random.default_rng(0)
    forecasts = build_forecasts(np.zeros((WINDOW_COUNT, HORIZON, 1)), np.ones((WINDOW_COUNT, 1)))
    coverages = []
    for _ in range(200):
        windows = sliding_window_view(random.normal(size=WINDOW_COUNT + HORIZON).cumsum(), HORIZON + 1)
        calibration = Calibration.from_errors(forecasts, (windows[:, 1:] - windows[:, :1])[..., None], horizon_count)
        lower, upper = compute_quantiles(calibration, forecasts, [0.1, 0.9])
        actual = random.normal(size=lower.shape).cumsum(1)
        coverages.append(np.mean((lower <= actual) & (actual <= upper)))
    return np.mean(coverages)


@pytest.mark.parametrize("level", [0.025, 0.1, 0.5, 0.9, 0.975])
def test_skewed_quantiles_hold_for_each_step_channel_and_volatility(level):
    random = np.random.default_rng(0)
    calibration = Calibration.from_errors(*sample_skewed_errors(random))
    forecasts, actual = sample_skewed_errors(random)
    is_below = actual <= compute_quantiles(calibration, forecasts, [level])[0]
    is_observed = np.isfinite(actual)
    is_calm = is_observed & (forecasts.statistics.volatility < 0.6)
    np.testing.assert_allclose(is_below.mean(0, where=is_observed), level, atol=0.03)
    np.testing.assert_allclose(is_below[is_calm].mean(), level, atol=0.02)


def test_count_quantiles_are_those_of_each_rate():
    calibration = Calibration.from_errors(*sample_counts(np.random.default_rng(0)))
    rates = np.array([0.06, 0.4, 3.4, 30, 150])
    forecasts = build_forecasts(rates[:, None, None].repeat(4, 1), np.sqrt(rates)[:, None], is_count=True)
    quantiles = compute_quantiles(calibration, forecasts, [0.1, 0.5, 0.9])[:, :, 0, 0]
    expected = stats.poisson.ppf([[0.1], [0.5], [0.9]], rates)
    np.testing.assert_array_equal(quantiles[:, :3], expected[:, :3])
    np.testing.assert_allclose(quantiles[:, 3:], expected[:, 3:], atol=2)


@pytest.mark.parametrize("seed", range(6))
def test_quantiles_never_cross(seed):
    random = np.random.default_rng(seed)
    window_count = int(random.choice([2, 30, 3000]))
    points = random.exponential(3, (window_count, 3, 2))
    spreads = random.exponential(1, (2, *points.shape))
    forecasts = build_forecasts(points, random.exponential(1, (window_count, 2)), seed % 2 == 0, tuple(spreads))
    calibration = Calibration.from_errors(forecasts, random.poisson(points + 2), window_count, is_median=seed > 2)
    quantiles = compute_quantiles(calibration, forecasts, np.sort(random.uniform(0.001, 0.999, 40)))
    assert (np.diff(quantiles, axis=0) >= 0).all()


def test_median_is_moved_to_the_mean_on_request():
    random = np.random.default_rng(0)
    forecasts = build_forecasts(np.full((5000, 2, 1), 100.0), np.ones((5000, 1)))
    actual = 100 * random.lognormal(0, 0.8, forecasts.points.shape)
    calibration = Calibration.from_errors(forecasts, actual, is_median=True)
    calibration = calibration.fit_means(calibration.build_distribution(forecasts, forecasts.points), actual)
    np.testing.assert_allclose(calibration.build_distribution(forecasts, forecasts.points).points, 137.7, rtol=0.04)
    np.testing.assert_array_equal(compute_quantiles(calibration, forecasts, [0.5]), 100)


def test_head_spreads_set_the_scale_where_they_predict_the_errors():
    random = np.random.default_rng(0)
    spreads = random.choice([1.0, 10.0], (3000, 2, 1))
    forecasts = build_forecasts(np.zeros(spreads.shape), np.ones((3000, 1)), spreads=(spreads, spreads))
    calibration = Calibration.from_errors(forecasts, random.normal(0, spreads))
    np.testing.assert_allclose(compute_quantiles(calibration, forecasts, [0.9])[0], 1.28 * spreads, rtol=0.15)


def test_level_inflation_restores_coverage_for_overlapping_windows():
    assert measure_random_walk_coverage(horizon_count=np.inf) < 0.75
    assert 0.8 < measure_random_walk_coverage(horizon_count=1 + WINDOW_COUNT / HORIZON) < 0.9


@pytest.mark.parametrize("level", [0.8, 100, "most"])
def test_level_must_be_percentage(level):
    with pytest.raises(JaxtsError, match="percentage"):
        parse_level(level)


@pytest.mark.parametrize("level", [0, 1, 90, "nan", None])
def test_quantile_must_be_fraction(level):
    with pytest.raises(JaxtsError, match="fraction"):
        parse_quantile(level)
