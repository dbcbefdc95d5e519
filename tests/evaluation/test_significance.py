import numpy as np
import pytest
from scipy import signal, stats

from jaxts.evaluation.significance import apply_holm_correction, compute_p_value, compute_t_interval

TRIAL_COUNT = 1500
BURN_IN_STEPS = 50


def sample_loss_differences(random, seed_count, origin_count, horizon, noise_scale=0, offset_scale=0):
    """Return the loss differences [seeds, origins] of two equally accurate forecasters with autocorrelated errors.

    Each seed adds independent noise of `noise_scale` to the errors, and a constant of `offset_scale` to the losses.
    """
    step_count = BURN_IN_STEPS + origin_count + horizon - 1
    shared_noise = random.normal(size=(2, 1, step_count))
    seed_noise = noise_scale * random.normal(size=(2, seed_count, step_count))
    errors = signal.lfilter([1], [1, -0.6], shared_noise + seed_noise)[..., BURN_IN_STEPS:]
    cumulative_losses = np.pad(np.square(errors).cumsum(-1), ((0, 0), (0, 0), (1, 0)))
    losses = (cumulative_losses[..., horizon:] - cumulative_losses[..., :-horizon]) / horizon
    losses += offset_scale * random.normal(size=(2, seed_count, 1))
    return losses[0] - losses[1]


def compute_rejection_rate(trials, overlap):
    return np.mean([compute_p_value(differences, overlap) < 0.05 for differences in trials])


@pytest.fixture(scope="module")
def null_trials():
    random = np.random.default_rng(0)
    return [sample_loss_differences(random, seed_count=1, origin_count=1000, horizon=24) for _ in range(200)]


@pytest.mark.parametrize(
    ("seed_count", "origin_count", "horizon", "noise_scale", "offset_scale"),
    [(1, 1000, 24, 0, 0), (5, 1000, 24, 0.5, 0), (5, 1000, 24, 0.5, 0.3), (5, 170, 24, 1, 0.5), (3, 500, 1, 1, 0.1)],
)
def test_false_positive_rate_is_near_five_percent(seed_count, origin_count, horizon, noise_scale, offset_scale):
    random = np.random.default_rng(0)
    trials = (
        sample_loss_differences(random, seed_count, origin_count, horizon, noise_scale, offset_scale)
        for _ in range(TRIAL_COUNT)
    )
    assert 0.03 < compute_rejection_rate(trials, overlap=horizon) < 0.075


def test_ignoring_overlap_inflates_false_positive_rate(null_trials):
    assert compute_rejection_rate(null_trials, overlap=None) > 0.5


def test_true_difference_is_detected(null_trials):
    shifted_trials = [differences + 0.6 for differences in null_trials]
    assert compute_rejection_rate(shifted_trials, overlap=24) > 0.8


def test_p_value_of_independent_cases_matches_t_test():
    differences = np.random.default_rng(0).normal(0.3, size=40)
    assert compute_p_value(differences[None], None) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_p_value_is_nan_with_too_few_origins():
    differences = np.random.default_rng(0).normal(0.3, size=(1, 40))
    assert np.isnan(compute_p_value(differences, 24))


def test_p_value_is_one_for_identical_losses():
    assert compute_p_value(np.zeros((3, 99)), 2) == 1


def test_t_interval_over_five_seeds_has_nominal_coverage():
    intervals = map(compute_t_interval, np.random.default_rng(0).normal(size=(TRIAL_COUNT, 5)))
    miss_rate = np.mean([interval.low > 0 or interval.high < 0 for interval in intervals])
    assert 0.035 < miss_rate < 0.065


def test_t_interval_of_single_value_is_nan():
    assert np.isnan(compute_t_interval(np.ones(1)).low)


def test_holm_correction_matches_hand_computed_values():
    adjusted = apply_holm_correction(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])
