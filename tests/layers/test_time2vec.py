import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest

from jaxts.kernels import compute_sine
from jaxts.layers import Time2Vec, TimeScale
from jaxts.models.periods import describe_learned_periods, find_peak_periods, format_seconds

DAYS = np.arange(60, dtype=np.float32)
KEY = jax.random.key(0)
TURNS = np.linspace(-3, 3, 4801, dtype=np.float32)
UNIX_SECONDS = 1_700_000_000 + np.arange(100)


def test_sine_matches_numpy(kernel_platform):
    np.testing.assert_allclose(compute_sine(TURNS), np.sin(2 * np.pi * TURNS.astype(float)), atol=1e-6)


def test_sine_derivative_matches_cosine(kernel_platform):
    derivative = jax.vmap(jax.grad(compute_sine))(TURNS)

    np.testing.assert_allclose(derivative, 2 * np.pi * np.cos(2 * np.pi * TURNS), atol=1e-4)


def test_features_are_line_and_sines():
    layer = Time2Vec(3, span=59.0, periods=(7,))
    variables = layer.init(KEY, DAYS)
    frequency, phase = layer.compute_waves(variables["params"])

    features = layer.apply(variables, DAYS)

    np.testing.assert_allclose(features[:, 0], DAYS / 59, rtol=1e-6)
    np.testing.assert_allclose(features[:, 1:], np.sin(2 * np.pi * (DAYS[:, None] * frequency + phase)), atol=1e-4)
    np.testing.assert_allclose(features[:, 2], np.cos(2 * np.pi * DAYS / 7), atol=1e-4)


def test_training_does_not_depend_on_time_unit():
    model = nn.Sequential([Time2Vec(16), nn.Dense(1)])
    optimizer = optax.adam(0.02)
    target = np.sin(2 * np.pi * DAYS / 7)[:, None]

    @jax.jit
    def train_and_predict(times):
        def compute_loss(variables):
            return ((model.apply(variables, times) - target) ** 2).mean()

        def run_step(state, _):
            variables, optimizer_state = state
            updates, optimizer_state = optimizer.update(jax.grad(compute_loss)(variables), optimizer_state)
            return (optax.apply_updates(variables, updates), optimizer_state), None

        variables = model.init(KEY, times)
        (variables, _), _ = jax.lax.scan(run_step, (variables, optimizer.init(variables)), length=300)
        return model.apply(variables, times)

    prediction_from_days = train_and_predict(DAYS)
    prediction_from_seconds = train_and_predict(86400 * DAYS)

    np.testing.assert_allclose(prediction_from_days, target, atol=0.1)
    np.testing.assert_allclose(prediction_from_seconds, prediction_from_days, atol=0.01)


@pytest.mark.parametrize("times", [UNIX_SECONDS, pd.to_datetime(UNIX_SECONDS, unit="s")], ids=["integers", "dates"])
def test_unix_seconds_stay_distinct(times):
    scaled_times = TimeScale.of(times)(times)
    features, _ = Time2Vec(4).init_with_output(KEY, scaled_times)

    assert len(np.unique(UNIX_SECONDS.astype(np.float32))) < 3
    assert scaled_times.tolist() == list(range(100))
    assert len(np.unique(features, axis=0)) == 100


def initialize_fixed_layer(frequencies):
    layer = Time2Vec(4, frequencies=frequencies, learned=False, linear=False, span=60.0)
    return layer, layer.init(KEY, DAYS)


@pytest.mark.parametrize(
    ("frequencies", "expected"),
    [("even", np.arange(0.5, 4) / 8), ("transformer", np.array([1, 1, 0.01, 0.01]) / (2 * np.pi))],
    ids=["even", "transformer"],
)
def test_fixed_frequencies_match_formula(frequencies, expected):
    layer, variables = initialize_fixed_layer(frequencies)

    np.testing.assert_allclose(layer.compute_waves(variables["params"])[0], expected, rtol=1e-5)
    assert layer.apply(variables, DAYS).shape == (60, 4)


@pytest.mark.parametrize("frequencies", ["even", "transformer"])
def test_fixed_frequencies_get_no_gradient(frequencies):
    layer, variables = initialize_fixed_layer(frequencies)

    gradients = jax.grad(lambda variables: layer.apply(variables, DAYS).sum())(variables)

    assert not any(gradient.any() for gradient in jax.tree.leaves(gradients))


@pytest.mark.parametrize(
    ("activation", "is_periodic"),
    [("triangle", True), ("modulo", True), ("tanh", False), ("sigmoid", False), ("relu", False)],
)
def test_features_repeat_only_with_periodic_activation(activation, is_periodic):
    features, _ = Time2Vec(1, activation, linear=False, span=60.0, periods=(7,)).init_with_output(KEY, DAYS + 0.5)

    assert np.ptp(features) > 0.3
    assert np.allclose(features[:7], features[7:14], atol=1e-4) == is_periodic


def test_peak_periods_are_detected_despite_random_walk():
    steps = np.arange(3000)[:, None]
    sines = np.sin(2 * np.pi * steps / 24) + 0.3 * np.sin(2 * np.pi * steps / 7.3)
    random_walks = np.random.default_rng(0).normal(0, 0.1, (3000, 4)).cumsum(0)

    np.testing.assert_allclose(find_peak_periods(sines + random_walks, 2), [24, 7.3], rtol=1e-3)


def test_aliases_merge_and_opposite_sines_cancel():
    frequencies = np.array([1 / 7, 1 + 1 / 7, -1 / 7, 0.2, 0.2])
    phases = np.array([0, 0, 0.5, 0, 0.5])

    def format_days(days):
        return format_seconds(86400 * days)

    diagnostics = describe_learned_periods("periods", (frequencies, phases), np.ones((5, 1)), 100, True, format_days)

    assert diagnostics["periods"].values == {"7.0 days": pytest.approx(1), "5.0 days": pytest.approx(0, abs=1e-9)}


@pytest.mark.parametrize(("seconds", "expected"), [(86400, "24.0 hours"), (90, "90.0 seconds"), (1800, "30.0 minutes")])
def test_format_seconds_selects_unit(seconds, expected):
    assert format_seconds(seconds) == expected
