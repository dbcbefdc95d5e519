import jax
import numpy as np
import pytest

from jaxts.data.sources import load_source
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.models import SCINet
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.fitting import TrainingContext
from tests.tables import make_sine_frame, make_small_config

VALUES = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)


def initialize_model(values=VALUES, **fields):
    module = SCINet(**{"horizon": 8, "levels": 1, "instance_norm": False} | fields)
    return module, jax.jit(module.init)(jax.random.key(0), values)


def test_params_are_only_collection():
    _, variables = initialize_model()

    assert list(variables) == ["params"]


def test_dropout_depends_on_key():
    module, variables = initialize_model()
    apply = jax.jit(lambda seed: module.apply(variables, VALUES, train=True, rngs={"dropout": jax.random.key(seed)}))

    assert np.array_equal(apply(0), apply(0))
    assert not np.allclose(apply(0), apply(1))


@pytest.mark.parametrize("lookback", [1, 5, 13])
def test_padding_keeps_step_order(lookback):
    values = np.random.default_rng(0).normal(size=(2, lookback, 3)).astype(np.float32)
    module = SCINet(lookback, levels=2, decoder=False, instance_norm=False)
    variable_shapes = jax.eval_shape(module.init, jax.random.key(0), values)
    zero_variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), variable_shapes)

    np.testing.assert_array_equal(jax.jit(module.apply)(zero_variables, values), 2 * values)


@pytest.mark.parametrize("signs", ["+-", "-+", "++", "--"])
def test_signs_follow_node_equations(signs):
    module, variables = initialize_model(signs=signs, decoder=False, residual=False)
    tree = {name: 0 * value + 0.5 * name.endswith("bias") for name, value in variables["params"]["tree0"].items()}
    update = np.tile([1 if sign == "+" else -1 for sign in signs], 4)[:, None] * np.tanh(0.5)
    actual = jax.jit(module.apply)({"params": {"tree0": tree}}, VALUES)
    np.testing.assert_allclose(actual, VALUES * np.exp(np.tanh(0.5)) + update, atol=1e-5)


@pytest.mark.parametrize("interaction", [True, False])
def test_even_steps_depend_on_odd_steps_only_with_interaction(interaction):
    module, variables = initialize_model(interaction=interaction, decoder=False)
    shifted = VALUES + np.arange(8, dtype=np.float32)[:, None] % 2
    apply = jax.jit(module.apply)

    assert np.allclose(apply(variables, VALUES)[:, ::2], apply(variables, shifted)[:, ::2]) != interaction


def test_shared_filters_equal_repeated_weights():
    module, variables = initialize_model(shared_filters=True)
    shared = variables["params"]["tree0"]
    tree = {
        name.replace("shared", stage): value.repeat(2, 1)
        for name, value in shared.items()
        for stage in ("scale", "shift")
    }
    unshared_module = module.clone(shared_filters=False)
    expected = jax.jit(unshared_module.apply)({"params": variables["params"] | {"tree0": tree}}, VALUES)

    np.testing.assert_allclose(jax.jit(module.apply)(variables, VALUES), expected, atol=1e-6)


def test_independent_channels_are_forecast_separately():
    module, variables = initialize_model(independent=True, instance_norm=True)
    apply = jax.jit(module.apply)
    np.testing.assert_allclose(apply(variables, VALUES)[..., 1:2], apply(variables, Batch(VALUES[..., 1:2])), atol=1e-5)


@pytest.mark.parametrize("override", ["model.residual=true", "model.residual=false", "model.independent=true"])
def test_linear_start_equals_linear_baseline(override):
    def forecast_test_windows(*overrides):
        config = make_small_config("DataFrame", *overrides)
        data = ForecastData.from_source(load_source(config.data, make_sine_frame(noise=0.5)), 14, 4)
        context = TrainingContext(data, config.model, config.train, 0)
        return context.evaluator.forecast(context.define_problem().variables, context.rows, context.windows["test"])

    actual = forecast_test_windows("model.start=linear", override)

    np.testing.assert_allclose(actual, forecast_test_windows("model.name=linear"), atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "message"), [({"groups": 2}, "must divide"), ({"decoder": False, "horizon": 9}, "decoder")]
)
def test_invalid_sizes_are_rejected(fields, message):
    with pytest.raises(JaxtsError, match=message):
        initialize_model(**fields)
