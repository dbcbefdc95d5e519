"""The trainer's step, which gathers its batch on the device, and many of them in one compiled call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import PartitionSpec
from jaxtyping import Array

from jaxts.models.variables import Variables
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC, DATA_AXIS, REPLICATED_SPEC
from jaxts.training.batch_layout import BatchLayout, compile_sharded_function
from jaxts.training.flattening import ParameterFlattener
from jaxts.training.freezing import merge_frozen_params
from jaxts.training.losses import Loss, LossSum
from jaxts.training.optimizer import OptimizerSpec
from jaxts.training.state import LoopState
from jaxts.training.step import apply_gradients, compute_example_seeds, compute_gradients
from jaxts.training.vectorized_runs import vectorize_runs

BATCHES_SPEC = PartitionSpec(None, DATA_AXIS)
"""The sharding of the batches of one call, whose first axis is the step."""


class DeviceBatch(NamedTuple):
    """A batch as [microbatches, microbatch_size, ...], with each example's index in the global batch; -1 is padding."""

    examples: Any
    indices: Any


class DeviceData(NamedTuple):
    """What stays on the devices and never changes: the rows, the frozen parameters and the constant collections."""

    rows: Any
    frozen_params: Any
    constants: Variables


@dataclass(frozen=True)
class TrainerStep:
    """A pure function of a state, the data and one device's shard of a batch, under `shard_map`.

    Attributes:
        global_batch_size: If set, the step takes the whole batch instead, and XLA partitions it. A module with mutable
            collections then sees every example at once and no padding, on any number of devices.
    """

    loss: Loss
    optimizer: OptimizerSpec
    flattener: ParameterFlattener
    global_batch_size: int | None

    def __call__(self, state: LoopState, data: DeviceData, batch: DeviceBatch) -> LoopState:
        train_state = state.train
        microbatch_count, microbatch_size = batch.indices.shape
        # Even on one device, an all-reduce would copy every gradient.
        axis_name = DATA_AXIS if not self.global_batch_size and jax.lax.axis_size(DATA_AXIS) > 1 else None
        is_batch_whole = self.global_batch_size or (axis_name is None and microbatch_count == 1)

        def compute_microbatch_gradients(microbatch: DeviceBatch) -> tuple[Any, LossSum]:
            seeds = compute_example_seeds(train_state, microbatch.indices)
            inputs, targets = self.loss.gather_batch(data.rows, microbatch.examples, seeds)
            inputs = inputs._replace(seeds=seeds, example_mask=(microbatch.indices >= 0).astype(jnp.float32))

            def compute_loss(flat_params: Any) -> LossSum:
                params = merge_frozen_params(self.flattener.unflatten(flat_params), data.frozen_params)
                variables = {**data.constants, **train_state.collections, "params": params}
                loss_sum = self.loss.compute_loss(variables, inputs, targets)
                # Dividing the loss, where its count is known, saves a pass over the gradients.
                return loss_sum.compute_mean() if is_batch_whole else loss_sum

            return compute_gradients(compute_loss, train_state.params)

        if self.global_batch_size:
            examples = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2)[: self.global_batch_size], batch)
            sums = compute_microbatch_gradients(jax.lax.with_sharding_constraint(examples, BATCH_SHARDED_SPEC))
        elif microbatch_count == 1:
            sums = compute_microbatch_gradients(jax.tree.map(lambda array: array[0], batch))
        else:
            # Optax takes every nth example for a microbatch. Under `jit`, the function is traced only once.
            examples = jax.tree.map(lambda array: jax.lax.collapse(array.swapaxes(0, 1), 0, 2), batch)
            sums = optax.microbatch(jax.jit(compute_microbatch_gradients), 0, microbatch_size)(examples)
        new_state, loss = apply_gradients(train_state, self.optimizer.build_optimizer(), *sums, axis_name)
        return LoopState(new_state, jnp.where(train_state.step == 0, loss, state.first_loss), state.epoch_loss + loss)


class StepRange(NamedTuple):
    """The step whose batch comes first among those of a call, and the number of steps for a dynamic loop to take."""

    first_step: Any
    step_count: Any


def build_step_loop(step: TrainerStep, static_step_count: int | None) -> Callable[..., list[Array]]:
    """Return a function that takes `static_step_count` steps or, if that is None, any number in one program.

    The function returns the leaves of the new state, since a cached trace cannot name the classes of Optax's states.
    """

    def run_steps(state: LoopState, data: DeviceData, batches: DeviceBatch, step_range: StepRange) -> Any:
        def run_step(_: Array, state: LoopState) -> LoopState:
            index = state.train.step - step_range.first_step
            return step(state, data, jax.tree.map(lambda array: array[index], batches))

        return jax.tree.leaves(jax.lax.fori_loop(0, static_step_count or step_range.step_count, run_step, state))

    return run_steps


@lru_cache(maxsize=64)
def compile_train_steps(
    step: TrainerStep,
    layout: BatchLayout,
    static_step_count: int | None = None,
    is_vectorized: bool = False,
    caches_trace: bool = True,
) -> Any:
    """Compile `build_step_loop`. Runs that differ only in their state, such as in the seed or the rate, share it.

    Args:
        step: The step.
        layout: An abstract layout.
        static_step_count: See `build_step_loop`.
        is_vectorized: Compile it for several runs at once, as `vectorize_runs` describes.
        caches_trace: Allow the trace to be cached on disk.
    """
    run_steps = build_step_loop(step, static_step_count)
    return compile_sharded_function(
        vectorize_runs(run_steps) if is_vectorized else run_steps,
        (step, static_step_count, is_vectorized) if caches_trace else None,
        layout,
        None if step.global_batch_size else (REPLICATED_SPEC, REPLICATED_SPEC, BATCHES_SPEC, REPLICATED_SPEC),
        REPLICATED_SPEC,
        donates_first_argument=not is_vectorized,
    )
