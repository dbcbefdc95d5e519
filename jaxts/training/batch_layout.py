"""How a batch is divided among devices and microbatches, and compiling a function for that division."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import PartitionSpec

from jaxts.kernels import select_kernels
from jaxts.models.protocols import CpuHints
from jaxts.runtime.platforms import get_compiler_options, get_platform, get_profile
from jaxts.runtime.trace_cache import cache_trace


@dataclass(frozen=True)
class BatchLayout:
    """A batch as [devices * microbatch_count, microbatch_size], padded where it does not divide.

    `target_platform` selects the kernels, and so is part of the key of every program that is cached by its layout.
    """

    mesh: Any
    target_platform: str
    microbatch_count: int
    microbatch_size: int
    prefers_eigen: bool = False

    @classmethod
    def from_mesh(
        cls,
        mesh: Any,
        batch_size: int,
        hints: CpuHints,
        contrastive_group_size: int = 1,
        min_microbatch_count: int = 1,
        platform: str | None = None,
    ) -> Self:
        """Divide a batch.

        Args:
            mesh: The devices.
            batch_size: The number of examples over all devices.
            hints: The model's preferred division on a CPU. Its `microbatch_size` counts contrastive groups.
            contrastive_group_size: A microbatch is whole groups of this many examples.
            min_microbatch_count: The fewest microbatches on each device, if it has that many groups.
            platform: Required only if `mesh` is abstract.
        """
        platform = platform or get_platform(mesh)
        device_group_count = -(-batch_size // (mesh.size * contrastive_group_size))
        max_count = 1
        if hints.microbatch_size and get_profile(platform).uses_microbatches:
            max_count = max(1, device_group_count // hints.microbatch_size)
        candidate_counts = range(max_count, max(1, max_count // 2) - 1, -1)
        least_padded_count = min(candidate_counts, key=lambda count: -device_group_count % count)
        microbatch_count = max(least_padded_count, min(min_microbatch_count, device_group_count))
        microbatch_size = -(-device_group_count // microbatch_count) * contrastive_group_size
        # Eigen divides thin products among threads better than YNNPACK does, and starts a small one sooner.
        is_small = 2 * device_group_count <= (hints.microbatch_size or 0)
        prefers_eigen = hints.has_thin_products and (mesh.size == 1 or is_small)
        return cls(mesh, platform, microbatch_count, microbatch_size, prefers_eigen)

    @property
    def device_batch_size(self) -> int:
        """The number of examples on each device, with padding."""
        return self.microbatch_count * self.microbatch_size

    @property
    def size(self) -> int:
        """The number of examples on all devices, with padding."""
        return self.mesh.size * self.device_batch_size

    @property
    def abstract(self) -> Self:
        """This layout on any devices of this kind and number, which therefore share what is traced for it."""
        return replace(self, mesh=self.mesh.abstract_mesh)

    def get_local_indices(self, example_count: int) -> np.ndarray:
        """Return the indices below `example_count` that this process's devices hold, with -1 for padding."""
        indices = np.arange(self.size, dtype=np.int32).reshape(self.mesh.size, -1)
        local_indices = indices[[device.process_index == jax.process_index() for device in self.mesh.devices]]
        return np.where(local_indices < example_count, local_indices, -1).reshape(-1, self.microbatch_size)


def compile_sharded_function(
    function: Callable[..., Any],
    closure_values: Any,
    layout: BatchLayout,
    input_specs: tuple[PartitionSpec, ...] | None,
    output_spec: PartitionSpec,
    donates_first_argument: bool = False,
) -> Any:
    """Compile `function` for the mesh of `layout`, with the kernels of its platform.

    Args:
        function: A function of one device's shards.
        closure_values: All that `function` closes over, by which its trace is cached. With None it is not cached.
        layout: An abstract layout.
        input_specs: The sharding of each argument. With None, `function` takes global arrays and XLA partitions it.
        output_spec: The sharding of the result.
        donates_first_argument: Let the result reuse the memory of the first argument.
    """

    @wraps(function)
    def apply_with_kernels(*arguments: Any) -> Any:
        with select_kernels(layout.target_platform):
            return function(*arguments)

    @wraps(function)
    def apply_globally(*arguments: Any) -> Any:
        with jax.sharding.use_abstract_mesh(layout.mesh.abstract_mesh):
            return jax.lax.with_sharding_constraint(apply_with_kernels(*arguments), output_spec)

    sharded_function: Callable[..., Any] = apply_globally
    if input_specs is not None:
        sharded_function = jax.shard_map(
            apply_with_kernels, mesh=layout.mesh, in_specs=input_specs, out_specs=output_spec, check_vma=False
        )
    if closure_values is not None:
        sharded_function = cache_trace(sharded_function, closure_values, layout)
    cpu_options: dict[str, Any] = {}
    if layout.mesh.size == 1:
        cpu_options["xla_cpu_copy_insertion_use_region_analysis"] = True  # Or each step copies the large weights.
    return jax.jit(
        sharded_function,
        donate_argnums=(0,) if donates_first_argument else (),
        compiler_options=get_compiler_options(layout.target_platform, layout.prefers_eigen, **cpu_options),
    )
