"""The pure training step."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, UInt32

from jaxts.data.windows import Batch, Targets
from jaxts.errors import JaxtsError
from jaxts.layers.dropout import hash_uint32
from jaxts.layers.elementwise_losses import LOSSES, LossFunction
from jaxts.layers.output_heads import PointHead
from jaxts.models.custom import get_train_option
from jaxts.training.losses import LossSum, apply_in_training, sum_forecast_loss
from jaxts.training.state import TrainState


def build_train_step(
    module: nn.Module,
    optimizer: optax.GradientTransformation,
    loss: str | LossFunction = "mae",
    axis_name: str | None = None,
) -> Callable[[TrainState, Batch | Array, Array], tuple[TrainState, Array]]:
    """Return a pure function `(state, inputs, targets) -> (state, loss)`, for `jit`, `shard_map` or `pmap`.

    `state` comes from `create_train_state`. `inputs` is an array [batch, lookback, channels] or a `Batch`, and
    `targets` is [batch, horizon, channels], with NaN where a value is missing.

    Args:
        module: Maps `inputs` to a forecast. It is called with `train=True` if it has that argument.
        optimizer: Any Optax transformation.
        loss: "mae", "mse", "huber", or an elementwise function of the forecast and the target.
        axis_name: Under `shard_map` or `pmap`, the axis of the batch. The loss, the gradients and the mutable
            collections are averaged over it.

    Raises:
        JaxtsError: If `loss` is an unknown name.
    """
    if isinstance(loss, str) and loss not in LOSSES:
        raise JaxtsError(f"loss={loss!r} is unknown; expected {', '.join(LOSSES)} or a function.")

    def train_step(state: TrainState, inputs: Batch | Array, targets: Array) -> tuple[TrainState, Array]:
        batch_size = len(targets)
        first_index = 0 if axis_name is None else jax.lax.axis_index(axis_name) * batch_size
        seeds = compute_example_seeds(state, first_index + jnp.arange(batch_size))
        if isinstance(inputs, Batch):
            inputs = inputs._replace(seeds=seeds)
        options = get_train_option(module, True) | {"rngs": {"dropout": jax.random.key(seeds[0])}}
        observed_targets = Targets(jnp.nan_to_num(targets), ~jnp.isnan(targets))

        def compute_loss(params: Any) -> LossSum:
            variables = state._replace(params=params).variables
            forecast, intermediates, collections = apply_in_training(module, variables, inputs, **options)
            total, count = sum_forecast_loss(
                PointHead(loss), forecast, intermediates, observed_targets, jnp.ones(batch_size)
            )
            return LossSum(total, count, collections)

        # Under `shard_map`, the gradient of a replicated value would already be summed over the devices.
        params = state.params if axis_name is None else jax.lax.pcast(state.params, axis_name, to="varying")
        return apply_gradients(state, optimizer, *compute_gradients(compute_loss, params), axis_name)

    return train_step


def compute_example_seeds(state: TrainState, example_indices: Int[Array, " batch"]) -> UInt32[Array, " batch"]:
    """Return each example's dropout seed: a function of the run's seed, the step and its index in the global batch."""
    step_bits = hash_uint32(hash_uint32(jnp.asarray(state.seed)) + jnp.asarray(state.step, jnp.uint32))
    return hash_uint32(step_bits + example_indices.astype(jnp.uint32))


def compute_gradients(compute_loss: Callable[[Any], LossSum], params: Any) -> tuple[Any, LossSum]:
    """Return the gradients of the `total` of `compute_loss(params)`, and that `LossSum`."""

    def compute_total(params: Any) -> tuple[Array, LossSum]:
        loss_sum = compute_loss(params)
        return loss_sum.total, loss_sum

    return jax.grad(compute_total, has_aux=True)(params)


def apply_gradients(
    state: TrainState, optimizer: optax.GradientTransformation, gradients: Any, loss_sum: LossSum, axis_name: str | None
) -> tuple[TrainState, Array]:
    """Take one step along the mean of the summed `gradients`, and return the new state and the mean loss."""
    total, count, collections = loss_sum
    if axis_name is not None:
        gradients, total, count = jax.lax.psum((gradients, total, count), axis_name)
        collections = jax.tree.map(lambda array: jax.lax.pmean(array, axis_name).astype(array.dtype), collections)
    scale = 1 / jnp.maximum(count, 1)
    gradients = jax.tree.map(lambda gradient: (scale * gradient).astype(gradient.dtype), gradients)
    loss = scale * total
    update = optax.with_extra_args_support(optimizer).update
    updates, optimizer_state = update(gradients, state.optimizer_state, state.params, value=loss)
    params = optax.apply_updates(state.params, updates)
    return TrainState(params, state.collections | collections, optimizer_state, state.step + 1, state.seed), loss
