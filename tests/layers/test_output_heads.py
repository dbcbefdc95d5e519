import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxts.layers.output_heads import DISTRIBUTION_HEADS, HeadInputs, NegativeBinomialHead, QuantileHead, StudentTHead

LEVELS = np.array([0.02, 0.1, 0.5, 0.9, 0.98], np.float32)


@pytest.mark.parametrize("degrees_of_freedom", [3, 8, 50])
def test_student_t_matches_scipy(degrees_of_freedom):
    parameters = jnp.array([1.0, 2.0, degrees_of_freedom])
    expected = stats.t(degrees_of_freedom, 1, 2)
    np.testing.assert_allclose(StudentTHead().compute_loss(parameters, 4.0), -expected.logpdf(4), rtol=1e-4)
    np.testing.assert_allclose(StudentTHead().compute_quantiles(parameters, LEVELS), expected.ppf(LEVELS), rtol=5e-3)


@pytest.mark.parametrize(("mean", "dispersion"), [(0.2, 0.5), (6, 2), (40, 100), (900, 5), (1e5, 30)])
def test_negative_binomial_matches_scipy_in_standardized_units(mean, dispersion):
    head = NegativeBinomialHead()
    parameters = jnp.array([mean, dispersion, 3.0, 2.0])
    expected = stats.nbinom(dispersion, dispersion / (dispersion + mean))
    count = round(1.2 * mean)
    np.testing.assert_allclose(head.compute_loss(parameters, (count - 3) / 2), -expected.logpmf(count), rtol=2e-3)
    np.testing.assert_allclose(2 * head.compute_quantiles(parameters, LEVELS) + 3, expected.ppf(LEVELS), rtol=0.02)
    np.testing.assert_allclose(2 * head.compute_mean(parameters) + 3, mean, rtol=1e-5)


def test_quantile_head_starts_as_a_normal_distribution():
    head = QuantileHead()
    parameters = head.build_parameters(HeadInputs(jnp.array(1.0), jnp.array(2.0), jnp.zeros(7), None))
    np.testing.assert_allclose(head.compute_quantiles(parameters, LEVELS), stats.norm.ppf(LEVELS, 1, 2), atol=0.01)
    np.testing.assert_allclose(head.compute_mean(parameters), 1, rtol=1e-5)


def test_pinball_loss_is_lowest_at_the_true_quantiles():
    targets = stats.expon.ppf(np.linspace(0.0005, 0.9995, 1000))
    parameters = jnp.array(stats.expon.ppf([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]))
    gradient = jax.grad(lambda parameters: QuantileHead().compute_loss(parameters, targets).mean())(parameters)
    np.testing.assert_allclose(gradient, 0, atol=1e-3)


@pytest.mark.parametrize("head", DISTRIBUTION_HEADS.values(), ids=DISTRIBUTION_HEADS)
def test_extreme_outputs_give_ordered_quantiles_and_finite_gradients(head):
    random = np.random.default_rng(0)
    location = random.normal(0, 30, 200).astype(np.float32)
    outputs = random.normal(0, 30, (200, head.parameter_count)).astype(np.float32)

    def build_parameters(location, outputs):
        return head.build_parameters(HeadInputs(location, jnp.ones(200), outputs, jnp.array([2.0, 1.5])))

    compute_gradients = jax.grad(
        lambda *inputs: head.compute_loss(build_parameters(*inputs), 0 * location).sum(), (0, 1)
    )
    quantiles = jax.jit(lambda: head.compute_quantiles(build_parameters(location, outputs), LEVELS))()
    assert (np.diff(quantiles) >= 0).all()
    assert all(np.isfinite(gradient).all() for gradient in jax.jit(compute_gradients)(location, outputs))
