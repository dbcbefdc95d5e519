"""The final state of each sequence's last token, from frozen GPT-2 on all local devices."""

import time
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Array, Float32

from jaxts.kernels.compilation import compile_function
from jaxts.runtime.platforms import get_profile
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC
from jaxts.text.backbone import Architecture
from jaxts.text.gpt2 import GPT2, Block
from jaxts.text.packed_block import PackedBlock, PathCache
from jaxts.text.packing import (
    TILE_SIZE,
    Pack,
    PackOutputs,
    PackShape,
    PrefixTree,
    Tokens,
    build_prefix_trees,
    choose_pack_shape,
    divide_rounding_up,
    iterate_packs,
)
from jaxts.text.precision import PRECISION_POLICIES, Precision
from jaxts.text.replication import ReplicatedEncoder, compile_method
from jaxts.text.weights import Params

# A block's products take three times as long as one feed-forward product, and the rest about half as long as one.
_PRODUCTS_PER_BLOCK = 3.5


class GPT2Encoder(ReplicatedEncoder[list[PrefixTree]]):
    """Encodes one prefix tree on each device."""

    def plan_packs(self, sequences: Sequence[Tokens]) -> list[PrefixTree]:
        return build_prefix_trees(sequences, self.mesh.size)

    def _dispatch_steps(self, plan: list[PrefixTree]) -> Iterator[tuple[Array, Sequence[PackOutputs]]]:
        shape = choose_pack_shape(plan, self.profile.gpt2_tile_count)
        step_count = divide_rounding_up(max(len(tree.tokens) for tree in plan), shape.node_count)
        caches = [self._create_cache(shape) for _ in self.block_params]
        for step in zip(*(iterate_packs(tree, shape, step_count) for tree in plan), strict=True):
            packs, device_outputs = zip(*step, strict=True)
            yield self._encode_pack(self._shard_packs(packs), caches), device_outputs

    def _encode_pack(self, pack: Pack, caches: list[PathCache]) -> Array:
        """Return the final states of `pack.output_nodes`, and replace each block's entry in `caches`."""
        model = GPT2(self.architecture)
        block = PackedBlock(self.architecture, dtype=self.policy.operand_dtype, fused_attention=self.fused_attention)
        with jax.default_matmul_precision(self.policy.matmul_precision):
            hidden = compile_method(model, "embed_inputs", self.mesh)(self.outer_params, pack.tokens, pack.depths)
            for index, params in enumerate(self.block_params):
                is_last = index == len(self.block_params) - 1
                apply_block = compile_method(block, "encode_pack", self.mesh, donate_argnums=(2,), outputs_only=is_last)
                hidden, caches[index] = apply_block(params, hidden, caches[index], pack)
            return compile_method(model, "normalize_outputs", self.mesh)(self.outer_params, hidden)

    def _create_cache(self, shape: PackShape) -> PathCache:
        head_count = self.architecture.heads
        array_shape = (self.mesh.size * head_count, shape.tile_key_count, self.architecture.width // head_count)
        sharding = NamedSharding(self.mesh, BATCH_SHARDED_SPEC)
        return PathCache(*(jnp.zeros(array_shape, self.policy.operand_dtype, device=sharding) for _ in range(2)))


def estimate_seconds_per_token(architecture: Architecture, precision: Precision) -> float:
    """Estimate the time per token of `architecture`, from one feed-forward product at `precision` on all devices."""
    policy = PRECISION_POLICIES[precision]
    row_count = TILE_SIZE * get_profile().gpt2_tile_count
    inputs = np.ones((row_count, architecture.width), policy.operand_dtype)
    kernel = np.ones((architecture.width, 4 * architecture.width), policy.operand_dtype)
    device_operands = [jax.device_put((inputs, kernel), device) for device in jax.local_devices()]
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        products = [
            jnp.dot(*operands, precision=policy.matmul_precision, preferred_element_type=jnp.float32)
            for operands in device_operands
        ]
        jax.block_until_ready(products)
        durations.append(time.perf_counter() - start_time)
    return _PRODUCTS_PER_BLOCK * architecture.layers * min(durations) / (row_count * len(device_operands))


def compute_final_attention(architecture: Architecture, params: Params, ids: Tokens) -> Float32[np.ndarray, " tokens"]:
    """Return the attention weights of the last of the token `ids` in the last block, averaged over heads."""
    hidden = GPT2(architecture).apply({"params": params}, ids, np.arange(len(ids)), method="embed_inputs")
    for index in range(architecture.layers):
        hidden, weights = _apply_block(Block(architecture), params[f"blocks_{index}"], hidden)
    return np.asarray(weights)[:, -1].mean(axis=0)


@compile_function
def _apply_block(block: Block, params: Params, hidden: Array) -> tuple[Array, Array]:
    """Return the new states and the attention weights."""
    hidden, collections = block.apply({"params": params}, hidden, mutable="intermediates")
    return hidden, collections["intermediates"]["attention"][0]
