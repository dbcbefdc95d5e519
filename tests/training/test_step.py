"""`build_train_step` in a user's own loop."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.models import SCINet
from jaxts.training import build_train_step, create_train_state
from tests.training.trainers import assert_trees_close
from tests.user_modules import NormalizedNetwork

OPTIMIZER = optax.sgd(0.1)
VALUES = np.random.default_rng(0).normal(size=(8, 8, 2)).astype(np.float32)
TARGETS = np.where(np.arange(8)[:, None, None] == 1, np.nan, 2 * VALUES[:, :4])


def run_under_jit(module, state, inputs):
    return jax.jit(build_train_step(module, OPTIMIZER))(state, inputs, TARGETS)


def run_under_shard_map(module, state, inputs):
    mesh = jax.make_mesh((2,), ("data",))
    specs = PartitionSpec(), PartitionSpec("data"), PartitionSpec("data")
    step = build_train_step(module, OPTIMIZER, axis_name="data")
    arguments = [
        jax.device_put(argument, jax.NamedSharding(mesh, spec))
        for argument, spec in zip((state, inputs, TARGETS), specs, strict=True)
    ]
    return jax.jit(jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=PartitionSpec()))(*arguments)


def run_under_pmap(module, state, inputs):
    step = build_train_step(module, OPTIMIZER, axis_name="data")
    shards = jax.tree.map(lambda array: array.reshape(2, -1, *array.shape[1:]), (inputs, TARGETS))
    return jax.pmap(step, "data", in_axes=(None, 0, 0), out_axes=None)(state, *shards)


def initialize_state(module):
    return create_train_state(jax.jit(module.init)(jax.random.key(0), VALUES), OPTIMIZER, seed=1)


def test_step_descends_the_mean_loss_over_observed_targets():
    module = SCINet(horizon=4, levels=1, dropout=0.0)
    state = initialize_state(module)

    def compute_loss(params):
        errors = module.apply({"params": params}, VALUES) - np.nan_to_num(TARGETS)
        return jnp.abs(errors).mean(where=~np.isnan(TARGETS))

    expected_loss, gradients = jax.jit(jax.value_and_grad(compute_loss))(state.params)
    new_state, loss = run_under_jit(module, state, VALUES)
    assert float(loss) == pytest.approx(float(expected_loss), rel=1e-5)
    assert new_state.step == 1
    assert_trees_close(
        new_state.params, jax.tree.map(lambda value, slope: value - 0.1 * slope, state.params, gradients)
    )


@pytest.mark.parametrize("run_step", [run_under_shard_map, run_under_pmap])
def test_step_with_dropout_on_two_devices_equals_that_on_one(run_step):
    module = SCINet(horizon=4, levels=1, dropout=0.5)
    state = initialize_state(module)
    assert_trees_close(run_step(module, state, Batch(VALUES)), run_under_jit(module, state, Batch(VALUES)))


@pytest.mark.parametrize("run_step", [run_under_jit, run_under_shard_map, run_under_pmap])
def test_step_updates_the_batch_statistics_of_a_plain_module(run_step):
    module = NormalizedNetwork(horizon=4)
    state = initialize_state(module)
    hidden = VALUES.swapaxes(1, 2) @ state.params["encoder"]["kernel"]
    new_state, _ = run_step(module, state, VALUES)
    np.testing.assert_allclose(new_state.variables["batch_stats"]["norm"]["mean"], hidden.mean((0, 1)) / 2, atol=1e-6)


def test_loss_that_is_not_elementwise_is_refused():
    module = NormalizedNetwork(horizon=4)
    step = build_train_step(module, OPTIMIZER, lambda forecast, target: jnp.abs(forecast - target).mean())
    with pytest.raises(JaxtsError, match=r"returned shape \(\); expected \(8, 4, 2\)"):
        jax.eval_shape(step, initialize_state(module), VALUES, TARGETS)
