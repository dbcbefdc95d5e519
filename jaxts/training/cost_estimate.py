"""What one training step costs each device, estimated from its trace. No such device need be present."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.sharding import NamedSharding

from jaxts.runtime.sharding import REPLICATED_SPEC
from jaxts.training.batch_layout import BatchLayout
from jaxts.training.state import LoopState
from jaxts.training.step_loop import BATCHES_SPEC, DeviceBatch, StepRange, compile_train_steps
from jaxts.training.trainer import Trainer


class StepCost(NamedTuple):
    """The cost of one step on one device.

    Attributes:
        state_bytes: The weights and the optimizer's state.
        data_bytes: The rows, the frozen weights and the batches of one call.
        working_bytes: The most that a step's intermediate values hold at once, if the compiler fuses none of them.
        collective_bytes: Sent to other devices, by a ring all-reduce.
        input_bytes: Sent from the host.
        flops: Of matrix products.
    """

    state_bytes: int = 0
    data_bytes: int = 0
    working_bytes: int = 0
    collective_bytes: int = 0
    input_bytes: int = 0
    flops: int = 0

    @property
    def memory_bytes(self) -> int:
        """The total memory."""
        return self.state_bytes + self.data_bytes + self.working_bytes


def trace_train_steps(
    trainer: Trainer, layout: BatchLayout, static_step_count: int | None = None, state: LoopState | None = None
) -> Any:
    """Trace the program of `trainer` for `layout`, whose devices need not be present. See `build_step_loop`.

    Any `state` of the trainer spares creating one for its shapes.
    """

    def describe_replicated(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=NamedSharding(layout.mesh, REPLICATED_SPEC))

    def describe_batches(leaf: Any) -> jax.ShapeDtypeStruct:
        batch_shape = layout.mesh.size * layout.microbatch_count, layout.microbatch_size
        shape = trainer.get_max_steps_per_call(layout), *batch_shape, *leaf.shape[1:]
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=NamedSharding(layout.mesh, BATCHES_SPEC))

    example = DeviceBatch(trainer.problem.examples.take(np.arange(1)), np.zeros(1, np.int32))
    arguments = state or trainer.create_host_state(0), trainer.data, StepRange(np.int32(0), np.int32(1))
    state_shapes, data, step_range = jax.tree.map(describe_replicated, arguments)
    program = compile_train_steps(trainer.step, layout, static_step_count, caches_trace=False)
    return program.trace(state_shapes, data, jax.tree.map(describe_batches, example), step_range)


def estimate_step_cost(trainer: Trainer, layout: BatchLayout) -> StepCost:
    """Estimate the cost of a step of `trainer` in `layout`, whose mesh is abstract."""
    state = trainer.create_host_state(0)
    jaxpr = trace_train_steps(trainer, layout, state=state).jaxpr.jaxpr
    equations = list(_iterate_equations(jaxpr))
    device_count = layout.mesh.size
    input_bytes = trainer.example_bytes * layout.device_batch_size
    reduced_bytes = sum(
        _count_bytes(equation.invars) * count for equation, count in equations if "psum" in equation.primitive.name
    )
    if trainer.step.global_batch_size:  # XLA adds the all-reduce.
        reduced_bytes = _count_array_bytes(state.train.params)
    return StepCost(
        state_bytes=_count_array_bytes(state),
        data_bytes=_count_array_bytes(trainer.data) + input_bytes * trainer.get_max_steps_per_call(layout),
        working_bytes=_estimate_peak_bytes(jaxpr) // _count_traced_devices(trainer, layout),
        collective_bytes=2 * reduced_bytes * (device_count - 1) // device_count,
        input_bytes=input_bytes,
        flops=_sum_flops(jaxpr) // _count_traced_devices(trainer, layout),
    )


def count_step_flops(trainer: Trainer, state: LoopState) -> int:
    """Return only `StepCost.flops`, on the trainer's own devices."""
    layout = trainer.layout.abstract
    return _sum_flops(trace_train_steps(trainer, layout, state=state).jaxpr.jaxpr) // _count_traced_devices(
        trainer, layout
    )


def _count_traced_devices(trainer: Trainer, layout: BatchLayout) -> int:
    """The trace of a step on the global batch has the work of all devices."""
    return layout.mesh.size if trainer.step.global_batch_size else 1


def _sum_flops(jaxpr: Any) -> int:
    return sum(_count_flops(equation) * count for equation, count in _iterate_equations(jaxpr))


def _iterate_equations(jaxpr: Any, repeat_count: int = 1) -> Iterator[tuple[Any, int]]:
    """Yield each equation, with how often it runs. The loop over steps counts once."""
    for equation in jaxpr.eqns:
        yield equation, repeat_count
        for inner_jaxpr in core.jaxprs_in_params(equation.params):
            yield from _iterate_equations(inner_jaxpr, repeat_count * equation.params.get("length", 1))


def _count_flops(equation: Any) -> int:
    if equation.primitive.name == "dot_general":
        (contracted_axes, _), _ = equation.params["dimension_numbers"]
        contracted_size = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted_axes)
        return 2 * equation.outvars[0].aval.size * contracted_size
    if equation.primitive.name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        output_axis = equation.params["dimension_numbers"].rhs_spec[0]
        return 2 * equation.outvars[0].aval.size * kernel.size // kernel.shape[output_axis]
    return 0


def _count_array_bytes(tree: Any) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


def _count_bytes(variables: Any) -> int:
    return sum(variable.aval.size * variable.aval.dtype.itemsize for variable in variables)


def _estimate_peak_bytes(jaxpr: Any) -> int:
    """Going backwards, a value becomes live at its last reader, and stays so until the equation that defines it."""
    inputs = {*jaxpr.invars, *jaxpr.constvars}

    def select_intermediates(variables: Any) -> set[Any]:
        return {variable for variable in variables if isinstance(variable, core.Var)} - inputs

    live = select_intermediates(jaxpr.outvars)
    live_bytes = _count_bytes(live)
    peak_bytes = live_bytes
    for equation in reversed(jaxpr.eqns):
        defined = live.intersection(equation.outvars)
        newly_live = select_intermediates(equation.invars) - live
        inner_peak_bytes = max(map(_estimate_peak_bytes, core.jaxprs_in_params(equation.params)), default=0)
        live_bytes += _count_bytes(newly_live) - _count_bytes(defined)
        peak_bytes = max(peak_bytes, live_bytes + max(inner_peak_bytes, _count_bytes(defined)))
        live = live - defined | newly_live
    return peak_bytes
