"""A frozen language model that is replicated on all local devices, each of which encodes its own packs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array

from jaxts.kernels import select_kernels
from jaxts.runtime.platforms import get_compiler_options, get_platform, get_profile
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC, REPLICATED_SPEC, create_mesh
from jaxts.text.backbone import Architecture, Backbone
from jaxts.text.cache_population import EmbeddingBatch
from jaxts.text.packing import PackOutputs, Tokens
from jaxts.text.precision import PRECISION_POLICIES, Precision
from jaxts.text.weights import Params, load_params


class ReplicatedEncoder[Plan](ABC):
    """The base of the encoders. One block is compiled, and called once for each layer.

    Args:
        architecture: The model's sizes.
        params: Its float32 parameters.
        precision: A precision other than "auto".
        fused_attention: The argument `fused` of `kernels.compute_packed_attention`.
    """

    def __init__(
        self, architecture: Architecture, params: Params, precision: Precision, fused_attention: bool = False
    ) -> None:
        self.architecture = architecture
        self.policy = PRECISION_POLICIES[precision]
        self.fused_attention = fused_attention
        self.mesh = create_mesh(jax.local_devices())
        self.profile = get_profile(get_platform(self.mesh))
        self.outer_params = jax.tree.map_with_path(self._replicate_param, params)
        self.block_params = [self.outer_params.pop(f"blocks_{index}") for index in range(architecture.layers)]

    @abstractmethod
    def plan_packs(self, sequences: Sequence[Tokens]) -> Plan:
        """Assign `sequences` to devices and packs. This uses only the host, so another thread may call it."""

    def encode_plan(self, plan: Plan) -> Iterator[EmbeddingBatch]:
        """Yield the embeddings of each step of `plan`, by index in its sequences.

        A step is fetched after the next is dispatched, so that the devices work while the caller stores it.
        """
        previous_step = None
        for step in self._dispatch_steps(plan):
            if previous_step:
                yield _fetch_embeddings(*previous_step)
            previous_step = step
        if previous_step:
            yield _fetch_embeddings(*previous_step)

    @abstractmethod
    def _dispatch_steps(self, plan: Plan) -> Iterator[tuple[Array, Sequence[PackOutputs]]]:
        """Start each step of `plan` without waiting, and yield its final states and each device's `PackOutputs`."""

    def _shard_packs[Pack](self, packs: Iterable[Pack]) -> Pack:
        """Return one pack of global arrays, of which each device holds one of `packs`."""
        concatenated = jax.tree.map(lambda *arrays: np.concatenate(arrays), *packs)
        return jax.device_put(concatenated, NamedSharding(self.mesh, BATCH_SHARDED_SPEC))

    def _replicate_param(self, path: tuple[Any, ...], array: np.ndarray) -> Array:
        if path[-1].key == "kernel":
            array = array.astype(self.policy.operand_dtype, copy=False)
        if self.profile.shares_host_memory:
            # JAX's own buffer is aligned, so all CPU devices can share it without a copy.
            array = np.asarray(jax.device_put(array, jax.local_devices()[0]))
        return jax.device_put(array, NamedSharding(self.mesh, REPLICATED_SPEC))


@lru_cache(maxsize=1)
def load_encoder(
    encoder_class: Any, backbone: Backbone, fingerprint: str, precision: Precision, fused_attention: bool
) -> Any:
    """Return an `encoder_class` with the weights of `backbone`, and cache it for the next call.

    `fingerprint` is part of the cache key, and distinguishes weights that were replaced under one name.
    """
    return encoder_class(backbone.architecture, load_params(backbone), precision, fused_attention)


@cache
def compile_method(
    module: nn.Module, method: str, mesh: Mesh, donate_argnums: tuple[int, ...] = (), **static_arguments: Any
) -> Callable[..., Any]:
    """Return `jax.jit` of a module's method, as a function of replicated parameters and sharded inputs.

    Args:
        module: The module.
        method: The name of its method, which each device calls with its own shard of the inputs.
        mesh: The devices.
        donate_argnums: As in `jax.jit`. The parameters are argument 0.
        static_arguments: Further keyword arguments of the method.
    """
    platform = get_platform(mesh)

    def apply_to_shard(params: Params, inputs: tuple[Any, ...]) -> Any:
        with select_kernels(platform):
            return module.apply({"params": params}, *inputs, method=method, **static_arguments)

    in_specs = (REPLICATED_SPEC, BATCH_SHARDED_SPEC)
    apply = jax.shard_map(apply_to_shard, mesh=mesh, in_specs=in_specs, out_specs=BATCH_SHARDED_SPEC, check_vma=False)
    return jax.jit(
        lambda params, *inputs: apply(params, inputs),
        donate_argnums=donate_argnums,
        compiler_options=get_compiler_options(platform, prefers_eigen=True),  # It is faster on these large products.
    )


def _fetch_embeddings(states: Array, device_outputs: Sequence[PackOutputs]) -> EmbeddingBatch:
    device_states = np.split(np.asarray(states), len(device_outputs))
    vectors = [shard[outputs.output_indices] for shard, outputs in zip(device_states, device_outputs, strict=True)]
    indices = [outputs.sequence_indices for outputs in device_outputs]
    return EmbeddingBatch(np.concatenate(indices), np.concatenate(vectors))
