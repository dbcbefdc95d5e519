"""A function of a batch, applied to any number of examples on all devices."""

from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxts.models.protocols import CpuHints
from jaxts.models.variables import Variables
from jaxts.runtime.devices import create_global_mesh
from jaxts.runtime.platforms import get_platform, get_profile
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC, REPLICATED_SPEC, fetch_array, replicate_arrays, shard_arrays
from jaxts.training.batch_layout import BatchLayout, compile_sharded_function
from jaxts.training.sampler import Examples

# The sizes do not depend on the number of examples, so that files share one program.
_STEPS_PER_CPU_MICROBATCH = 2**11


def iterate_batch_results(
    program: Callable[..., Any], layout: BatchLayout, variables: Variables, rows: Any, examples: Examples
) -> Iterator[Any]:
    """Yield `program(variables, rows, batch, example_mask)` for each batch of `examples`. The last one is padded."""
    variables, rows = replicate_arrays((variables, rows), layout.mesh)
    pending_result = None
    for start in range(0, len(examples), layout.size):
        indices = layout.get_local_indices(len(examples) - start)
        inputs = shard_arrays((examples.take(start + indices.clip(0)), indices >= 0), layout.mesh, BATCH_SHARDED_SPEC)
        # Each result is yielded one call late, so that the next examples are read while the devices work.
        if pending_result is not None:
            yield pending_result
        pending_result = program(variables, rows, *inputs)
    yield pending_result


def apply_module(module: nn.Module, variables: Variables, batch: Any) -> Any:
    """Return the output of `module`."""
    return module.apply(variables, batch)


class ExampleMapper:
    """Computes one row of output for each example.

    Args:
        module: The module.
        gather_batch: Builds a batch from the rows and some examples. It is compiled separately, so that rows of another
            size cost almost nothing.
        step_count: About how many steps of series an example has.
        compute_output: A function of the module, its variables and a batch.
    """

    def __init__(
        self,
        module: nn.Module,
        gather_batch: Callable[[Any, Any], Any],
        step_count: int,
        compute_output: Callable[..., Any] = apply_module,
    ) -> None:
        self._module = module
        self._gather_batch = gather_batch
        self._step_count = step_count
        self._compute_output = compute_output
        self._programs: dict[BatchLayout, Callable[..., Any]] = {}

    def __call__(self, variables: Variables, rows: Any, examples: Examples) -> np.ndarray:
        mesh = create_global_mesh()
        device_batch_size = max(1, get_profile(get_platform(mesh)).steps_per_call // self._step_count)
        hints = CpuHints(min(64, max(1, _STEPS_PER_CPU_MICROBATCH // self._step_count)))
        layout = BatchLayout.from_mesh(mesh, device_batch_size * mesh.size, hints)
        if layout.abstract not in self._programs:
            self._programs[layout.abstract] = self._compile_program(layout.abstract)
        results = iterate_batch_results(self._programs[layout.abstract], layout, variables, rows, examples)
        outputs = [fetch_array(result).reshape(-1, *result.shape[2:]) for result in results]
        return np.concatenate(outputs)[: len(examples)]

    def _compile_program(self, layout: BatchLayout) -> Callable[..., Any]:
        def map_microbatches(variables: Variables, batches: Any) -> Any:
            return jax.lax.map(lambda batch: self._compute_output(self._module, variables, batch), batches)

        specs = (REPLICATED_SPEC, BATCH_SHARDED_SPEC), BATCH_SHARDED_SPEC
        gather_batches = compile_sharded_function(jax.vmap(self._gather_batch, (None, 0)), None, layout, *specs)
        apply = compile_sharded_function(map_microbatches, (self._compute_output, self._module), layout, *specs)
        return lambda variables, rows, examples, _: apply(variables, gather_batches(rows, examples))
