import numpy as np
import pytest

from jaxts.tasks.forecasting.ensemble_selection import choose_weights


def make_errors():
    """Return the errors of two accurate models, and of an inaccurate one whose errors cancel them."""
    shared_errors, first_noise, second_noise = np.random.default_rng(0).normal(size=(3, 2000))
    return np.stack([shared_errors + 0.2 * first_noise, shared_errors + 0.2 * second_noise, -2 * shared_errors])


def test_short_validation_part_gives_inaccurate_model_low_weight():
    assert choose_weights(make_errors(), horizon_count=4)[2] <= 0.05


def test_long_validation_part_gives_fitted_weights():
    assert choose_weights(make_errors(), horizon_count=4000)[2] == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_nonnegative_twentieths_that_sum_to_one(seed):
    errors = np.random.default_rng(seed).normal(size=(7, 50))
    units = 20 * choose_weights(errors, horizon_count=10)
    np.testing.assert_allclose(units, units.round().clip(0))
    assert units.sum() == pytest.approx(20)


def test_model_with_zero_error_gets_weight_one():
    assert choose_weights(np.array([[1.0, -1], [0, 0]]), horizon_count=1).tolist() == [0, 1]
