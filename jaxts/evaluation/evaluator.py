"""Forecasts and errors for any number of windows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float32, Float64

from jaxts.data.windows import PanelArrays, WindowIndices
from jaxts.evaluation.mapping import iterate_batch_results
from jaxts.evaluation.origins import OriginErrors
from jaxts.layers.output_heads import OutputHead, PointHead
from jaxts.models.protocols import CpuHints
from jaxts.models.variables import Variables
from jaxts.runtime.platforms import get_platform, get_profile
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC, REPLICATED_SPEC, fetch_array
from jaxts.runtime.trace_cache import register_trace_output
from jaxts.training.batch_layout import BatchLayout, compile_sharded_function
from jaxts.training.sampler import Examples

_MAX_VALUES_PER_CALL = 2**22
_VALUES_PER_CPU_MICROBATCH = 2**16

_POINT_HEAD = PointHead()

Outputs = Float32[np.ndarray, "windows horizon channels *parameters"]


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Standardized errors, summed over windows. `loss` is present only if the evaluator has one."""

    squared: Float64[np.ndarray, "horizon channels"]
    absolute: Float64[np.ndarray, "horizon channels"]
    count: Float64[np.ndarray, "horizon channels"]
    loss: Float64[np.ndarray, "horizon channels"] | None = None

    def compute_means(self) -> dict[str, float]:
        """Return "mse", "mae" and any "loss"."""
        sums = {"mse": self.squared, "mae": self.absolute, "loss": self.loss}
        return {name: float(values.sum() / self.count.sum()) for name, values in sums.items() if values is not None}

    def compute_mae_by_step(self) -> Float64[np.ndarray, " horizon"]:
        """Return the MAE of each step of the horizon, or NaN where no target was observed."""
        return self.absolute.sum(1) / np.where(self.count.any(1), self.count.sum(1), np.nan)


def choose_layout(mesh: Mesh, window_count: int, window_size: int, hints: CpuHints) -> BatchLayout:
    """Return calls of bounded size that cover `window_count` windows of `window_size` values with little padding."""
    memory_count = 1 if get_profile(get_platform(mesh)).shares_host_memory else mesh.size
    call_count = min(window_count, -(-window_count * window_size // (_MAX_VALUES_PER_CALL * memory_count)))
    min_size = 8 if window_size < _VALUES_PER_CPU_MICROBATCH else 1
    microbatch_size = min(hints.max_prediction_size, 64, max(min_size, _VALUES_PER_CPU_MICROBATCH // window_size))
    microbatch_size = max(microbatch_size, hints.min_prediction_size)
    layout = BatchLayout.from_mesh(mesh, -(-window_count // call_count), CpuHints(microbatch_size))
    return replace(layout, prefers_eigen=hints.has_thin_products)


class Evaluator:
    """Applies a module to every window that it is given: the last call is padded, never dropped.

    Args:
        module: The forecaster.
        input_length: The number of steps that it is given.
        horizon: The number of steps that it forecasts.
        layout: The division of each call.
        head: The meaning of the module's output.
        sums_loss: Whether to sum the head's loss beside the squared and the absolute errors.
    """

    def __init__(
        self,
        module: nn.Module,
        input_length: int,
        horizon: int,
        layout: BatchLayout,
        head: OutputHead = _POINT_HEAD,
        sums_loss: bool = False,
    ) -> None:
        self.layout = layout
        # Point forecasts that differ only in an unused loss share a program.
        head = _POINT_HEAD if isinstance(head, PointHead) and not sums_loss else head
        self._program = _compile_evaluation(module, input_length, horizon, layout.abstract, head, sums_loss)

    def sum_errors(
        self,
        variables: Variables,
        rows: PanelArrays,
        windows: Examples,
        origin_errors: OriginErrors | None = None,
        outputs: list[Outputs] | None = None,
    ) -> ErrorSums:
        """Return the errors of `windows`. Add each one's to `origin_errors`, and each call's output to `outputs`."""
        sums: Any = 0.0
        for result in iterate_batch_results(self._program, self.layout, variables, rows, windows):
            sums += fetch_array(result.step_sums).sum(0, np.float64)
            if origin_errors:
                origin_errors.add(fetch_array(result.origins).ravel(), fetch_array(result.window_sums).reshape(-1, 3))
            if outputs is not None:
                outputs.append(_fetch_outputs(result))
        return ErrorSums(*sums)

    def forecast(self, variables: Variables, rows: PanelArrays, windows: Examples) -> Outputs:
        """Return the standardized forecasts of `windows`, or the parameters of their distributions."""
        results = iterate_batch_results(self._program, self.layout, variables, rows, windows)
        return np.concatenate([_fetch_outputs(result) for result in results])[: len(windows)]


@register_trace_output
class _CallResult(NamedTuple):
    """The fields of `ErrorSums` for each step, and the first three for each window, with the time of its origin."""

    output: Array
    step_sums: Array
    window_sums: Array
    origins: Array


def _fetch_outputs(result: _CallResult) -> Outputs:
    return fetch_array(result.output).reshape(-1, *result.output.shape[2:])


@lru_cache(maxsize=64)
def _compile_evaluation(
    module: nn.Module, input_length: int, horizon: int, layout: BatchLayout, head: OutputHead, sums_loss: bool
) -> Callable[..., _CallResult]:
    def evaluate_microbatch(
        variables: Variables, rows: PanelArrays, examples: WindowIndices, example_mask: Array
    ) -> _CallResult:
        batch, targets = rows.gather(examples, input_length, horizon)
        output = jnp.asarray(module.apply(variables, batch, False))
        forecast = head.compute_mean(output)
        mask = jnp.broadcast_to(example_mask[:, None, None], forecast.shape)
        mask = mask if targets.mask is None else mask & targets.mask
        error = jnp.where(mask, forecast - targets.values, 0)
        error = error if targets.error_weights is None else error * targets.error_weights
        terms = [jnp.square(error), jnp.abs(error), mask]
        window_sums = jnp.stack([term.sum((1, 2)) for term in terms], 1)
        if sums_loss:
            terms.append(jnp.where(mask, head.compute_loss(output, targets.values), 0))
        step_sums = jnp.stack([term.sum(0) for term in terms])
        return _CallResult(output, step_sums, window_sums, jnp.asarray(batch.times)[:, input_length])

    def evaluate_batch(
        variables: Variables, rows: PanelArrays, examples: WindowIndices, example_mask: Array
    ) -> _CallResult:
        result = jax.lax.map(lambda inputs: evaluate_microbatch(variables, rows, *inputs), (examples, example_mask))
        return result._replace(step_sums=result.step_sums.sum(0, keepdims=True))

    input_specs = REPLICATED_SPEC, REPLICATED_SPEC, BATCH_SHARDED_SPEC, BATCH_SHARDED_SPEC
    closure_values = module, input_length, horizon, head, sums_loss
    return compile_sharded_function(evaluate_batch, closure_values, layout, input_specs, BATCH_SHARDED_SPEC)
