import jax
import numpy as np

from jaxts.layers.initializers import uniform


def sample_weights(seed):
    return np.asarray(uniform(25)(jax.random.key(seed), (200, 200))).ravel()


def test_uniform_quantiles_span_bound():
    quantiles = np.quantile(sample_weights(0), [0, 0.25, 0.5, 0.75, 1])

    np.testing.assert_allclose(quantiles, [-0.2, -0.1, 0, 0.1, 0.2], atol=0.003)


def test_different_keys_give_uncorrelated_weights():
    assert abs(np.corrcoef(sample_weights(0), sample_weights(1))[0, 1]) < 0.02
