"""The compiled steps of a training problem, and the batches that feed them."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, reduce
from operator import or_
from typing import Any

import jax
import numpy as np

from jaxts.errors import JaxtsError
from jaxts.kernels.compilation import compile_unoptimized
from jaxts.models.protocols import CpuHints
from jaxts.models.variables import Variables, select_mutable_collections
from jaxts.runtime import distributed
from jaxts.runtime.platforms import get_profile
from jaxts.runtime.sharding import replicate_arrays, shard_arrays
from jaxts.training.batch_layout import BatchLayout
from jaxts.training.config import TrainConfig
from jaxts.training.flattening import ParameterFlattener
from jaxts.training.freezing import merge_frozen_params, split_frozen_params
from jaxts.training.optimizer import Hyperparameters, OptimizerSpec
from jaxts.training.problem import TrainingProblem
from jaxts.training.sampler import BatchSampler
from jaxts.training.state import LoopState, TrainState
from jaxts.training.step_loop import BATCHES_SPEC, DeviceBatch, DeviceData, StepRange, TrainerStep, compile_train_steps
from jaxts.training.vectorized_runs import StepCall, VectorizedRunGroup, get_run_group

_MAX_STEPS_PER_CALL = 1024
_MAX_STATIC_STEP_COUNT = 32
_MAX_BATCH_BYTES_PER_CALL = 2**23


class Trainer:
    """Takes steps on a `problem`, as `config` says. It names no model.

    Raises:
        JaxtsError: If the initial weights, `config.freeze` or `config.accumulate` do not suit the model.
    """

    def __init__(self, problem: TrainingProblem, config: TrainConfig) -> None:
        self.problem = problem
        self.config = config
        self.batch_size = min(config.batch_size, len(problem.examples))
        self.sampler = BatchSampler(problem.examples, self.batch_size, config.shuffle)
        self.steps_per_epoch = config.steps_per_epoch or self.sampler.batches_per_pass
        if not problem.repeat_dataset:
            self.steps_per_epoch = min(self.steps_per_epoch, self.sampler.batches_per_pass)
        self.hyperparameters = Hyperparameters.from_config(config, self.steps_per_epoch)

        self.variables = problem.variables
        if problem.initial_weights:
            self.variables = problem.initial_weights.load_into(problem.variables)
        self._params, self.frozen_params = split_frozen_params(self.variables["params"], config.freeze)
        self._collections = select_mutable_collections(self.variables)
        if self._collections and config.accumulate > 1:
            raise JaxtsError(
                f"train.accumulate={config.accumulate} would split the batch over which the module computes its "
                f"{', '.join(self._collections)}. Set it to 1, and lower train.batch_size to save memory."
            )

        optimizer = OptimizerSpec.from_config(config)
        self.flattener = ParameterFlattener.from_params(self._params, optimizer.is_elementwise)
        self.step = TrainerStep(problem.loss, optimizer, self.flattener, self.batch_size if self._collections else None)
        self.layout = self.create_layout(problem.mesh)
        self.example_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(problem.examples.take(np.arange(1))))
        self.max_steps_per_call = self.get_max_steps_per_call(self.layout)
        self.static_step_count = self.get_static_step_count(self.layout)
        self.input_wait_seconds = 0.0
        self._run_group: VectorizedRunGroup | None = None
        self._prefetched_key: tuple[int, int, int] | None = None
        self._prefetched_batches: Any = None

    @cached_property
    def data(self) -> DeviceData:
        """What stays on the devices."""
        constants = {name: tree for name, tree in self.variables.items() if name not in ("params", *self._collections)}
        return replicate_arrays(DeviceData(self.problem.rows, self.frozen_params, constants), self.layout.mesh)

    def create_layout(self, mesh: Any, platform: str | None = None) -> BatchLayout:
        """Return the division of a batch on `mesh`. `platform` is required only if that is abstract."""
        requirements = self.problem.requirements
        hints = CpuHints() if self._collections else requirements.cpu_hints
        return BatchLayout.from_mesh(
            mesh, self.batch_size, hints, requirements.contrastive_group_size, self.config.accumulate, platform
        )

    def get_max_steps_per_call(self, layout: BatchLayout) -> int:
        """Return the most steps whose batches are small enough to send to each device of `layout` at once."""
        step_count = _MAX_BATCH_BYTES_PER_CALL // (self.example_bytes * layout.device_batch_size)
        return min(_MAX_STEPS_PER_CALL, max(1, step_count))

    def get_static_step_count(self, layout: BatchLayout) -> int | None:
        """Return a trip count that divides an epoch, if the platform of `layout` needs a static step loop."""
        if not get_profile(layout.target_platform).has_static_step_loop:
            return None
        max_count = min(_MAX_STATIC_STEP_COUNT, self.get_max_steps_per_call(layout))
        return max(count for count in range(1, max_count + 1) if self.steps_per_epoch % count == 0)

    def round_step_count(self, first_step: int, step_count: int) -> int:
        """Return about `step_count` steps that lead from `first_step` to a multiple of any static trip count."""
        unit = self.static_step_count or 1
        return -first_step % unit or max(unit, min(step_count, self.max_steps_per_call) // unit * unit)

    def create_host_state(self, seed: int) -> LoopState:
        """Return the initial state for `seed`, in NumPy."""
        params = self.flattener.flatten(self._params)
        optimizer_state = _initialize_optimizer(self.step.optimizer, params, self.hyperparameters)
        state = TrainState(params, self._collections, optimizer_state, np.int32(0), np.uint32(seed))
        return jax.device_get(LoopState(state, np.float32(0), np.float32(0)))

    def create_state(self, seed: int) -> LoopState:
        """Return the initial state for `seed`, replicated on the mesh.

        It is broadcast from process 0, because closed-form initialization can round differently on each host.
        """
        return self.replicate_state(distributed.broadcast_arrays(self.create_host_state(seed)))

    def replicate_state[State](self, state: State) -> State:
        """Copy `state` to the mesh."""
        # A CPU device would share the memory of NumPy's arrays, and the steps write in place.
        return replicate_arrays(jax.tree.map(np.array, state), self.layout.mesh)

    def get_trained_variables(self, state: LoopState) -> Variables:
        """Return a host copy of the parameters to validate, averaged if configured, and of the mutable collections."""
        flat_params = self.step.optimizer.get_validated_params(state.train.params, state.train.optimizer_state)
        flat_params, collections = jax.tree.map(np.array, (flat_params, state.train.collections))
        return collections | {"params": merge_frozen_params(self.flattener.unflatten(flat_params), self.frozen_params)}

    @contextmanager
    def join_run_group(self) -> Iterator[None]:
        """Take the steps together with the other runs of this thread's `VectorizedRunGroup`, if it has one."""
        self._run_group = get_run_group(
            (self.step, self.layout.abstract, self.static_step_count), self._launch_vectorized
        )
        try:
            with self._run_group.join() if self._run_group else nullcontext():
                yield
        finally:
            self._run_group = None

    def run_steps(self, state: LoopState, step_count: int, prefetch_step_count: int = 0) -> tuple[LoopState, bool]:
        """Take up to `max_steps_per_call` steps in one call, or with a `step_count` of 0 only compile them.

        Args:
            state: The state, whose arrays are donated.
            step_count: The number of steps.
            prefetch_step_count: The number of steps of the next call, whose batches are read while the devices work.

        Returns:
            The new state, and whether the loss is still finite.
        """
        seed = int(state.train.seed)
        first_step = int(state.train.step)
        start_time = time.perf_counter()
        batches = self._get_device_batches(seed, first_step, step_count or self.round_step_count(first_step, 1))
        if step_count:
            self.input_wait_seconds += time.perf_counter() - start_time
        call = StepCall(state, batches, first_step, step_count)
        state = self._run_group.run_steps(call) if self._run_group else self._launch(call)
        if prefetch_step_count:
            start_time = time.perf_counter()
            self._get_device_batches(seed, first_step + step_count, prefetch_step_count)
            if state.epoch_loss.is_ready():  # The devices finished first, so they idled for at most this long.
                self.input_wait_seconds += time.perf_counter() - start_time
        return state, math.isfinite(state.epoch_loss)

    def sample_batches(self, seed: int, first_step: int, step_count: int) -> DeviceBatch:
        """Return this process's shard of the batches of `step_count` steps, with a leading step axis."""
        indices = self.layout.get_local_indices(self.batch_size)
        examples = self.sampler.sample_examples(seed, first_step, step_count, indices)
        return DeviceBatch(examples, np.broadcast_to(indices, (step_count, *indices.shape)))

    def _launch(self, call: StepCall) -> LoopState:
        """Queue the steps of `call` on the devices, without waiting for any."""
        state = call.state
        structure = jax.tree.structure(state)
        step_range = replicate_arrays(StepRange(np.int32(call.first_step), np.int32(call.step_count)), self.layout.mesh)
        if self.static_step_count and not call.step_count:
            program = compile_train_steps(self.step, self.layout.abstract, self.static_step_count)
            program.lower(state, self.data, call.batches, step_range).compile()
        for trip_count in self._list_trip_counts(call.step_count):
            program = compile_train_steps(self.step, self.layout.abstract, trip_count)
            state = jax.tree.unflatten(structure, program(state, self.data, call.batches, step_range))
        return state

    def _launch_vectorized(self, calls: Sequence[StepCall]) -> list[LoopState]:
        """Do `_launch` for several runs at once. A run that takes no part in a launch discards its result."""
        states = [call.state for call in calls]
        structure = jax.tree.structure(states[0])
        batches = [call.batches for call in calls]
        step_ranges = StepRange(*np.array([(call.first_step, call.step_count) for call in calls], np.int32).T)
        step_ranges = replicate_arrays(step_ranges, self.layout.mesh)
        pending_launches = [Counter(self._list_trip_counts(call.step_count)) for call in calls]
        # Without any steps, one launch compiles the program.
        launches = reduce(or_, pending_launches) or Counter([self.static_step_count])
        for trip_count in launches.elements():
            program = compile_train_steps(self.step, self.layout.abstract, trip_count, is_vectorized=True)
            outputs = program(states, self.data, batches, step_ranges)
            for index, leaves in enumerate(outputs):
                if pending_launches[index][trip_count]:
                    pending_launches[index][trip_count] -= 1
                    states[index] = jax.tree.unflatten(structure, leaves)
        return states

    def _list_trip_counts(self, step_count: int) -> Sequence[int | None]:
        """A dynamic loop takes all steps in one launch. With a static one, any remainder is taken in single steps."""
        if self.static_step_count is None:
            return [None]
        launch_count, remainder = divmod(step_count, self.static_step_count)
        return [self.static_step_count] * launch_count + [1] * remainder

    def _get_device_batches(self, seed: int, first_step: int, step_count: int) -> DeviceBatch:
        def pad_steps(array: np.ndarray) -> np.ndarray:
            if step_count == self.max_steps_per_call:
                return array
            padded = np.zeros((self.max_steps_per_call, *array.shape[1:]), array.dtype)
            padded[:step_count] = array
            return padded

        if self._prefetched_key != (seed, first_step, step_count):
            batches = jax.tree.map(pad_steps, self.sample_batches(seed, first_step, step_count))
            self._prefetched_batches = shard_arrays(batches, self.layout.mesh, BATCHES_SPEC)
            self._prefetched_key = seed, first_step, step_count
        return self._prefetched_batches


def create_trainer(problem: TrainingProblem, config: TrainConfig) -> Trainer | None:
    """Return the trainer of `problem`, or None if its model is fitted in closed form."""
    return Trainer(problem, config) if problem.is_trainable else None


def _initialize_optimizer(optimizer: OptimizerSpec, params: Any, numbers: Hyperparameters) -> Any:
    structure = jax.tree.structure(jax.eval_shape(optimizer.build_optimizer().init, params))
    return jax.tree.unflatten(structure, _compute_optimizer_leaves(optimizer, params, numbers))


@compile_unoptimized
def _compute_optimizer_leaves(optimizer: OptimizerSpec, params: Any, numbers: Hyperparameters) -> list[Any]:
    return jax.tree.leaves(optimizer.build_optimizer(numbers).init(params))
