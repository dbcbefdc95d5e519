import numpy as np
import pytest

from jaxts.evaluation.planner_scores import QUANTILE_LEVELS, ErrorScales, ScoreSums

# Two series with one window of two steps each. The errors are 2 and -4, then 1 and -1.
ACTUAL = np.array([[10.0, 20.0], [0.0, 2.0]])[..., None]
POINTS = np.array([[12.0, 16.0], [1.0, 1.0]])[..., None]
SCALES = ErrorScales(np.array([[2.0], [4.0]]), np.array([[10.0], [4.0]]))
SERIES = np.arange(2)


def compute_scores(grouping, actual=ACTUAL, points=POINTS, scales=SCALES, **distribution):
    sums = ScoreSums(scales, horizon=2)
    sums.add_windows(SERIES, actual, points, **distribution)
    return sums.compute_scores(grouping)


def compute_scales(values, season, starts=(0,), ends=None):
    ends = ends or [len(values)]
    return ErrorScales.from_history(np.array(values, float)[:, None], np.array(starts), np.array(ends), season)


@pytest.mark.parametrize(
    ("grouping", "name", "expected"),
    [
        ("overall", "count", [4]),
        ("overall", "mean_abs_actual", [8]),
        ("overall", "mae", [2]),
        ("overall", "bias", [-0.5]),
        ("overall", "relative_bias", [-2 / 32]),
        ("overall", "wape", [8 / 32]),
        ("overall", "mase", [(3 / 2 + 1 / 4) / 2]),
        ("overall", "rmsse", [(1 + 1 / 2) / 2]),
        ("series", "mae", [3, 1]),
        ("series", "bias", [-1, 0]),
        ("series", "wape", [6 / 30, 1]),
        ("series", "mase", [3 / 2, 1 / 4]),
        ("series", "rmsse", [1, 1 / 2]),
        ("step", "bias", [1.5, -2.5]),
        ("step", "wape", [3 / 10, 5 / 22]),
        ("step", "mase", [(1 + 1 / 4) / 2, (2 + 1 / 4) / 2]),
        ("step", "rmsse", [(0.4**0.5 + 1 / 2) / 2, (1.6**0.5 + 1 / 2) / 2]),
    ],
)
def test_score_matches_worked_example(grouping, name, expected):
    np.testing.assert_allclose(compute_scores(grouping)[name], expected)


def test_quantile_loss_weighs_each_side_by_its_level():
    """Only the 0.9 quantile errs: by 5 too low in the first series, and by 5 too high in the second."""
    quantiles = ACTUAL[..., None].repeat(len(QUANTILE_LEVELS), -1)
    quantiles[0, 0, 0, -1] -= 5
    quantiles[1, 0, 0, -1] += 5
    expected = [2 * 0.9 * 5 / 9 / 30, 2 * 0.1 * 5 / 9 / 2]
    np.testing.assert_allclose(compute_scores("series", quantiles=quantiles)["wql"], expected)


def test_coverage_includes_both_bounds():
    intervals = {80: (np.zeros_like(ACTUAL), np.full_like(ACTUAL, 10))}
    np.testing.assert_allclose(compute_scores("series", intervals=intervals)["coverage_80"], [0.5, 1])


def test_missing_values_count_in_no_score():
    scores = compute_scores("overall", actual=np.where(ACTUAL == 20, np.nan, ACTUAL))
    assert scores["count"] == 3
    assert scores["wape"] == pytest.approx(4 / 12)


def test_values_without_forecast_add_no_volume():
    assert compute_scores("overall", points=np.where(ACTUAL == 20, np.nan, POINTS))["wape"] == pytest.approx(4 / 12)


def test_series_without_volume_has_no_wape_but_adds_its_errors():
    actual = ACTUAL * np.array([1, 0])[:, None, None]
    np.testing.assert_allclose(compute_scores("series", actual=actual)["wape"], [6 / 30, np.nan])
    assert compute_scores("overall", actual=actual)["wape"] == pytest.approx(8 / 30)


def test_mase_leaves_out_series_without_scale():
    scales = ErrorScales(*np.array([[[2.0], [np.nan]]] * 2))
    assert compute_scores("overall", scales=scales)["mase"] == pytest.approx(3 / 2)


def test_windows_of_one_series_accumulate_in_any_order():
    sums = ScoreSums(SCALES, horizon=2)
    order = np.array([0, 1, 0])
    sums.add_windows(order, ACTUAL[order], POINTS[order])
    sums.add_windows(SERIES[:1], ACTUAL[:1], ACTUAL[:1])
    np.testing.assert_allclose(sums.compute_scores("series")["mae"], [12 / 6, 1])


def test_targets_in_different_units_are_not_pooled():
    """The second target is 1,000 times the first, and is forecast exactly."""
    arguments = {
        "actual": np.dstack([ACTUAL, 1000 * ACTUAL]),
        "points": np.dstack([POINTS, 1000 * ACTUAL]),
        "scales": ErrorScales(*np.ones((2, 2, 2))),
    }
    overall = compute_scores("overall", **arguments)
    assert overall["wape"] == pytest.approx(8 / 32 / 2)
    assert np.isnan(overall["mae"])
    np.testing.assert_allclose(compute_scores("target", **arguments)["mae"], [2, 0])


def test_scales_use_seasonal_differences_within_each_range():
    scales = compute_scales([1, 2, 4, 6, 900, 10, 20, 15, 900], season=2, starts=[0, 5], ends=[4, 8])
    np.testing.assert_allclose(scales.mean_absolute.ravel(), [(3 + 4) / 2, 5])
    np.testing.assert_allclose(scales.mean_squared.ravel(), [(9 + 16) / 2, 25])


def test_scales_skip_differences_with_a_missing_value():
    assert compute_scales([1, np.nan, 50, 53], season=1).mean_absolute.item() == 3


def test_history_shorter_than_season_uses_neighboring_rows():
    assert compute_scales([1, 3, 7], season=12).mean_absolute.item() == 3


@pytest.mark.parametrize("values", [[0, 0, 0, 0], [1, 5, 1, 5], [0.3, 7, 0.1 + 0.2, 7], [np.nan] * 4, [4]], ids=str)
def test_zero_or_unknown_scale_is_undefined(values):
    assert np.isnan(compute_scales(values, season=2)).all()


def test_series_without_history_does_not_affect_its_neighbor():
    scales = compute_scales([900, 1, 3], season=1, starts=[0, 1], ends=[0, 3])
    np.testing.assert_allclose(scales.mean_absolute.ravel(), [np.nan, 2])
