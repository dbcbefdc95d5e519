import jax
import numpy as np
import optax
import pytest

from jaxts.errors import JaxtsError
from jaxts.runtime.user_objects import create_reference
from jaxts.training.config import TrainConfig
from jaxts.training.optimizer import Hyperparameters, OptimizerSpec
from tests.training.trainers import assert_trees_close

STEPS_PER_EPOCH = 2


def apply_random_gradients(optimizer, state_source=None, step_count=8):
    """Return the parameters after each step, and the last state."""
    random = np.random.default_rng(0)
    params = {"kernel": random.normal(size=(3, 4)).astype(np.float32), "bias": np.ones(4, np.float32)}
    state = (state_source or optimizer).init(params)
    update = jax.jit(optimizer.update)
    trajectory = []
    for _ in range(step_count):
        gradients = jax.tree.map(lambda array: random.normal(size=array.shape).astype(np.float32), params)
        updates, state = update(gradients, state, params)
        params = optax.apply_updates(params, updates)
        trajectory.append(params)
    return trajectory, state


def apply_configured_optimizer(**settings):
    config = TrainConfig(**{"learning_rate": 0.1, "decay": 1} | settings)
    spec = OptimizerSpec.from_config(config)
    # As in the trainer, the numbers reach the update only through the state.
    initializer = spec.build_optimizer(Hyperparameters.from_config(config, STEPS_PER_EPOCH))
    return apply_random_gradients(spec.build_optimizer(), initializer)


def warm_up(step):
    return 0.1 * optax.linear_schedule(0.25, 1, 3)(step)


@pytest.mark.parametrize(
    ("settings", "expected_optimizer"),
    [
        ({"decay": 0.5}, optax.adam(optax.exponential_decay(0.1, STEPS_PER_EPOCH, 0.5, staircase=True))),
        (
            {"schedule": "cosine", "half_period": 4},
            optax.adam(lambda step: optax.cosine_decay_schedule(0.1, 4, 1e-5)(step // STEPS_PER_EPOCH)),
        ),
        ({"warmup_steps": 4}, optax.adam(warm_up)),
        ({"clip": 3, "optimizer": "sgd"}, optax.chain(optax.clip_by_global_norm(3), optax.sgd(0.1, 0.9))),
        ({"weight_decay": 0.2}, optax.adamw(0.1, weight_decay=0.2)),
        ({"weight_decay": 0.2, "optimizer": "adam"}, optax.chain(optax.add_decayed_weights(0.2), optax.adam(0.1))),
        ({"optimizer": "Lion"}, optax.lion(0.1, weight_decay=0)),
        (
            {"weight_decay": 0.2, "optimizer": "adafactor"},
            optax.adafactor(0.1, multiply_by_parameter_scale=False, weight_decay_rate=0.02),
        ),
        ({"optimizer": "muon"}, optax.contrib.muon(0.1)),
        ({"weight_decay": 0.2, "warmup_steps": 4, "optimizer": "optax:lamb"}, optax.lamb(warm_up, weight_decay=0.2)),
        ({"warmup_steps": 4, "learning_rate": 7, "optimizer": create_reference(optax.lion(0.1))}, optax.lion(warm_up)),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_settings_give_the_same_steps_as_optax(settings, expected_optimizer):
    assert_trees_close(apply_configured_optimizer(**settings)[0], apply_random_gradients(expected_optimizer)[0])


def test_average_spans_a_third_of_the_steps_and_at_most_the_configured_epochs():
    trajectory, state = apply_configured_optimizer(average=1)
    expected = 0.0
    for span, params in zip([1, 1, 1, 4 / 3, 5 / 3, 2, 2, 2], trajectory, strict=True):
        expected += (params["kernel"] - expected) / span
    np.testing.assert_allclose(state.inner_state["average"].params["kernel"], expected, atol=1e-6)


def test_random_keys_of_an_optimizer_are_kept_as_integers():
    optimizer = optax.noisy_sgd(0.1, key=jax.random.key(1))
    trajectory, state = apply_configured_optimizer(optimizer=create_reference(optimizer))
    assert np.dtype("uint32") in {np.asarray(leaf).dtype for leaf in jax.tree.leaves(state)}
    assert_trees_close(trajectory, apply_random_gradients(optimizer)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "rmsprop"}, "expected adamw, adam, sgd, lion, adafactor, muon"),
        ({"optimizer": "optax:huber_loss"}, "expected an Optax transformation"),
        ({"optimizer": "optax:absent"}, "does not define 'absent'"),
        ({"optimizer": "optax:rmsprop", "weight_decay": 0.1}, "has no parameter weight_decay"),
    ],
)
def test_invalid_optimizer_is_refused(settings, message):
    with pytest.raises(JaxtsError, match=message):
        OptimizerSpec.from_config(TrainConfig.from_keywords(**settings))
