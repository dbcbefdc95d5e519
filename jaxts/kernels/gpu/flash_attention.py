"""Block-sparse FlashAttention (Dao et al., 2022) for Hopper GPUs, in Pallas Mosaic GPU. It has no gradient.

Each thread block takes one head of a block of queries. It loops over only those blocks of keys that the queries attend
to, and keeps the scores and the running softmax in registers.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Int

from jaxts.kernels.reference.attention import PackedMask

_BLOCK_SIZE = 64
# The next block of keys is copied to shared memory while the present one is read.
_BUFFER_COUNT = 2
# It is finite, so that a query with no visible key in a block gets no NaN. Its first visible key cancels those terms.
_MASKED_SCORE = -1e30


def compute_flash_attention(query: Array, key: Array, value: Array, mask: PackedMask) -> Array:
    """See `reference.attention.compute_packed_attention`. The tiles of `mask` are not used."""
    head_count, query_count, head_width = query.shape
    query_tokens = _pad_to_blocks(jnp.ravel(mask.query_tokens), axis=0, mode="edge")
    key_starts = _pad_to_blocks(jnp.asarray(mask.key_starts), axis=0, mode="edge")
    key_ends = _pad_to_blocks(jnp.asarray(mask.key_ends), axis=0)
    key_blocks, key_block_counts = list_key_blocks(query_tokens, key_starts, key_ends)

    block_shape = (_BLOCK_SIZE, head_width)
    transforms = (plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128))  # type: ignore[abstract]
    kernel = plgpu.kernel(
        _compute_query_block,
        out_type=jax.ShapeDtypeStruct((len(query_tokens), head_count, head_width), query.dtype),
        scratch_types=[
            plgpu.SMEM(block_shape, query.dtype, transforms=transforms),
            plgpu.SMEM((_BUFFER_COUNT, *block_shape), query.dtype, transforms=transforms),
            plgpu.SMEM((_BUFFER_COUNT, *block_shape), query.dtype, transforms=transforms),
            plgpu.Barrier(),
            plgpu.Barrier(num_arrivals=2, num_barriers=_BUFFER_COUNT),
        ],
        grid=(head_count, len(key_blocks)),
        grid_names=("head", "query_block"),
        compiler_params=plgpu.CompilerParams(approx_math=True),
    )
    operands = [_pad_to_blocks(operand, axis=1) for operand in (query, key, value)]
    outputs = kernel(*operands, query_tokens, key_starts, key_ends, key_blocks, key_block_counts)
    # This cancels the transpose with which the caller merges the heads.
    return outputs[:query_count].swapaxes(0, 1)


def list_key_blocks(
    query_tokens: Int[Array, " queries"], key_starts: Int[Array, " keys"], key_ends: Int[Array, " keys"]
) -> tuple[Int[Array, "query_blocks key_blocks"], Int[Array, " query_blocks"]]:
    """Return, for each block of queries, the key blocks with those that it may attend to first, and their number."""
    token_blocks = query_tokens.reshape(-1, 1, _BLOCK_SIZE)
    min_starts = key_starts.reshape(-1, _BLOCK_SIZE).min(axis=1)
    max_ends = key_ends.reshape(-1, _BLOCK_SIZE).max(axis=1)
    is_visible = (min_starts <= token_blocks.max(axis=2)) & (token_blocks.min(axis=2) < max_ends)
    return jnp.argsort(~is_visible, axis=1).astype(jnp.int32), is_visible.sum(axis=1, dtype=jnp.int32)


def _pad_to_blocks(array: Array, axis: int, mode: str = "constant") -> Array:
    widths = [(0, -size % _BLOCK_SIZE if index == axis else 0) for index, size in enumerate(array.shape)]
    return jnp.pad(array, widths, mode)


def _compute_query_block(
    query_ref: Any,
    key_ref: Any,
    value_ref: Any,
    query_tokens_ref: Any,
    key_starts_ref: Any,
    key_ends_ref: Any,
    key_blocks_ref: Any,
    key_block_counts_ref: Any,
    output_ref: Any,
    query_buffer: Any,
    key_buffers: Any,
    value_buffers: Any,
    query_barrier: Any,
    key_barriers: Any,
) -> None:
    """Write the attention of one head of one block of queries. A `ref` is in global memory, a `buffer` in shared."""
    head = jax.lax.axis_index("head")
    query_block = jax.lax.axis_index("query_block")
    query_slice = pl.ds(query_block * _BLOCK_SIZE, _BLOCK_SIZE)
    step_count = key_block_counts_ref[query_block]
    score_shape = (_BLOCK_SIZE, _BLOCK_SIZE)
    output_shape = query_buffer.shape
    row_layout = plgpu.Layout.WGMMA.reduce(1)
    column_layout = plgpu.Layout.WGMMA.reduce(0)
    # Scores are in units of log(2), since the hardware's exponential has base 2.
    score_scale = math.log2(math.e) / math.sqrt(output_shape[1])

    def get_key_slice(step: Any) -> Any:
        return pl.ds(key_blocks_ref[query_block, step] * _BLOCK_SIZE, _BLOCK_SIZE)

    def prefetch_keys(step: Any) -> None:
        @pl.when(step < step_count)
        def start_copies() -> None:
            slot = jax.lax.rem(step, _BUFFER_COUNT)
            key_slice = get_key_slice(step)
            plgpu.copy_gmem_to_smem(key_ref.at[head, key_slice], key_buffers.at[slot], key_barriers.at[slot])
            plgpu.copy_gmem_to_smem(value_ref.at[head, key_slice], value_buffers.at[slot], key_barriers.at[slot])

    def broadcast_rows(vector: Array, shape: tuple[int, ...]) -> Array:
        return jax.lax.broadcast_in_dim(vector, shape, [0])

    def load_columns(ref: Any, step: Any) -> Array:
        vector = plgpu.load(ref.at[get_key_slice(step)], layout=column_layout, optimized=False)
        return jax.lax.broadcast_in_dim(vector, score_shape, [1])

    def accumulate_key_block(step: Any, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        output, max_score, weight_sum = carry
        slot = jax.lax.rem(step, _BUFFER_COUNT)
        plgpu.barrier_wait(key_barriers.at[slot])

        def multiply_keys(accumulator: Any) -> Array:
            plgpu.wgmma(accumulator, query_buffer, key_buffers.at[slot].transpose((1, 0)))
            return accumulator[...]

        scores = pl.run_scoped(multiply_keys, plgpu.ACC(score_shape, jnp.float32)) * score_scale
        tokens = broadcast_rows(query_tokens, score_shape)
        is_visible = (load_columns(key_starts_ref, step) <= tokens) & (tokens < load_columns(key_ends_ref, step))
        scores = jnp.where(is_visible, scores, _MASKED_SCORE)

        new_max_score = jnp.maximum(max_score, scores.max(axis=1))
        correction = jnp.exp2(max_score - new_max_score)
        weights = jnp.exp2(scores - broadcast_rows(new_max_score, score_shape))
        weight_sum = weight_sum * correction + weights.sum(axis=1)
        output *= broadcast_rows(correction, output_shape)

        def multiply_values(accumulator: Any) -> None:
            plgpu.wgmma(accumulator, weights.astype(value_buffers.dtype), value_buffers.at[slot])

        # Reading the accumulator waits for the product, after which the buffers at `slot` may be overwritten.
        output = pl.run_state(multiply_values)(plgpu.ACC.init(output))
        prefetch_keys(step + _BUFFER_COUNT)
        return output, new_max_score, weight_sum

    plgpu.copy_gmem_to_smem(query_ref.at[head, query_slice], query_buffer, query_barrier)
    for step in range(_BUFFER_COUNT):
        prefetch_keys(jnp.int32(step))
    query_tokens = plgpu.load(query_tokens_ref.at[query_slice], layout=row_layout, optimized=False)
    plgpu.barrier_wait(query_barrier)

    initial_carry = (
        plgpu.layout_cast(jnp.zeros(output_shape, jnp.float32), plgpu.Layout.WGMMA),
        plgpu.layout_cast(jnp.full(_BLOCK_SIZE, _MASKED_SCORE, jnp.float32), row_layout),
        plgpu.layout_cast(jnp.zeros(_BLOCK_SIZE, jnp.float32), row_layout),
    )
    output, _, weight_sum = jax.lax.fori_loop(0, step_count, accumulate_key_block, initial_carry)

    query_buffer[...] = (output / broadcast_rows(weight_sum, output_shape)).astype(query_buffer.dtype)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(query_buffer, output_ref.at[query_slice, head])
    plgpu.wait_smem_to_gmem(0)
