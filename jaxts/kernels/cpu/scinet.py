"""SCINet's level on a CPU.

Activations are [..., channels, steps * batch], so that a shift in time is one contiguous slice and a convolution is
one matrix product. The gradients are written out, because the automatic ones pad and transpose every large array.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts.kernels.cpu.fusion_barriers import materialize_array
from jaxts.kernels.cpu.stacked_matmul import matmul
from jaxts.kernels.reference.dropout import compute_keep_mask, generate_random_bits
from jaxts.kernels.reference.scinet import NEGATIVE_SLOPE, SECOND_KERNEL_SIZE, FilterPair, Nodes, get_padding

# With this many channels for each step, the arithmetic that is spared on padding outweighs the larger copies.
_CHANNELS_PER_STEP = 16
# The number of hidden values that stay in a core's cache.
_TILE_SIZE = 80_000

Signal = Float[Array, "*filters rows columns"]
RowSources = tuple[tuple[int, ...], ...]


def split_even_odd(nodes: Nodes) -> tuple[Nodes, Nodes]:
    """See `reference.scinet.split_even_odd`. The barrier keeps XLA from repeating earlier levels in each reader."""
    pairs = nodes.reshape(*nodes.shape[:-2], -1, 2, nodes.shape[-1])
    return jnp.unstack(materialize_array(pairs.transpose(0, 4, 1, 2, 3, 5)), axis=1)  # type: ignore[return-value]


def apply_filter_pair(
    filters: FilterPair, even: Nodes, odd: Nodes, seeds: Array | None, dropout_rate: float
) -> tuple[Nodes, Nodes]:
    """See `reference.scinet.apply_filter_pair`."""
    halves = jnp.stack([even, odd], axis=1)
    channel_count, step_count, batch_size = halves.shape[-3:]
    inputs = halves.reshape(*halves.shape[:-2], -1)
    kernel_size = filters.first.shape[-1] // channel_count
    bias = filters.first_bias[..., None]
    is_narrow = channel_count == 1
    if channel_count >= _CHANNELS_PER_STEP * (step_count + 2):
        hidden = _convolve_short(filters.first, inputs, kernel_size, step_count) + bias
    else:
        hidden = matmul(jnp.concatenate([filters.first, bias], -1), _unfold(inputs, kernel_size, batch_size), is_narrow)
    if seeds is None:
        hidden = _activate(hidden, None, 1.0)
    else:
        step_bits = materialize_array(generate_random_bits(seeds, step_count + 2).T.reshape(-1))
        keep_mask = compute_keep_mask(filters.dropout_bits, step_bits, dropout_rate)
        hidden = _activate(hidden, keep_mask, 1 / (1 - dropout_rate))
    taps = matmul(filters.second, hidden, is_narrow)
    outputs = jnp.tanh(_add_taps(taps, batch_size) + filters.second_bias[..., None])
    return jnp.unstack(outputs.reshape(halves.shape), axis=1)  # type: ignore[return-value]


def map_groups(function: Callable[[Any, Nodes], Nodes], weights: Any, nodes: Nodes, hidden_count: int) -> Nodes:
    """See `reference.scinet.map_groups`. Many groups go through the tree a few at a time, to stay in the cache."""
    group_count, _, _, step_count, batch_size = nodes.shape
    max_tile_groups = max(1, _TILE_SIZE // (hidden_count * step_count * batch_size))
    if group_count <= 4 * max_tile_groups:
        return function(weights, nodes)
    tile_count = -(-group_count // max_tile_groups)
    tile_groups = -(-group_count // tile_count)

    def split_into_tiles(array: Array) -> Array:
        array = jnp.concatenate([array, array[: tile_count * tile_groups - group_count]])
        return array.reshape(tile_count, tile_groups, *array.shape[1:])

    apply_to_tile = jax.checkpoint(lambda tile: function(*tile), prevent_cse=False, policy=_is_filter_output)
    outputs = jax.lax.map(apply_to_tile, jax.tree.map(split_into_tiles, (weights, nodes)))
    return outputs.reshape(-1, *outputs.shape[2:])[:group_count]


def _is_filter_output(primitive: object, *_: object, **__: object) -> bool:
    """The backward pass keeps these, which are narrow, and computes the hidden values again."""
    return primitive is jax.lax.tanh_p


def _convolve_short(weights: Signal, inputs: Signal, kernel_size: int, step_count: int) -> Signal:
    """Apply every tap to every step, and pad afterwards. With few steps, much of the arithmetic would go on padding."""
    *leading, hidden_count, _ = weights.shape
    taps = matmul(weights.reshape(*leading, hidden_count * kernel_size, -1), inputs)
    taps = taps.reshape(*leading, hidden_count, kernel_size * step_count, -1)
    sources = tuple(
        tuple(tap * step_count + _get_input_step(step, tap, kernel_size, step_count) for tap in range(kernel_size))
        for step in range(step_count + 2)
    )
    return _add_rows(taps, sources, kernel_size * step_count).reshape(*leading, hidden_count, -1)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _add_rows(inputs: Signal, sources: RowSources, row_count: int) -> Signal:
    """Each row of the result is the sum of its `sources` among the `row_count` rows of `inputs`."""
    sums = [sum(inputs[..., row, :] for row in rows) if rows else inputs[..., 0, :] * 0 for rows in sources]
    return jnp.stack(sums, -2)


def _add_rows_backward(sources: RowSources, row_count: int, _: None, cotangent: Signal) -> tuple[Signal]:
    readers = tuple(tuple(index for index, rows in enumerate(sources) if row in rows) for row in range(row_count))
    return (_add_rows(cotangent, readers, len(sources)),)


_add_rows.defvjp(lambda inputs, sources, row_count: (_add_rows(inputs, sources, row_count), None), _add_rows_backward)


def _get_input_step(output_step: int, tap: int, kernel_size: int, step_count: int) -> int:
    return min(max(output_step + tap - get_padding(kernel_size)[0], 0), step_count - 1)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _unfold(inputs: Signal, kernel_size: int, batch_size: int) -> Signal:
    """Repeat the edges, stack a shifted copy for each tap, and add a row of ones for the bias."""
    left, right = get_padding(kernel_size)
    padded = jnp.concatenate([inputs[..., :batch_size]] * left + [inputs] + [inputs[..., -batch_size:]] * right, -1)
    shifted = [padded[..., tap * batch_size :][..., : inputs.shape[-1] + 2 * batch_size] for tap in range(kernel_size)]
    return jnp.concatenate([*shifted, jnp.ones_like(shifted[0][..., :1, :])], -2)


def _unfold_backward(kernel_size: int, batch_size: int, _: None, cotangent: Signal) -> tuple[Signal]:
    channel_count = (cotangent.shape[-2] - 1) // kernel_size
    step_count = cotangent.shape[-1] // batch_size - 2
    left = get_padding(kernel_size)[0]

    def slice_tap(tap: int, start: int, stop: int) -> Signal:
        return cotangent[..., tap * channel_count : (tap + 1) * channel_count, start * batch_size : stop * batch_size]

    def sum_edge_step(input_step: int) -> Any:
        return sum(
            slice_tap(tap, step, step + 1)
            for tap in range(kernel_size)
            for step in range(step_count + 2)
            if _get_input_step(step, tap, kernel_size, step_count) == input_step
        )

    # The steps from `start` to `stop` are read exactly once by every tap.
    start = min(max(1, kernel_size - 1 - left), step_count)
    stop = max(min(step_count - 1, step_count + 2 - left), start)
    parts = [sum_edge_step(step) for step in range(start)]
    if stop > start:
        parts.append(sum(slice_tap(tap, start + left - tap, stop + left - tap) for tap in range(kernel_size)))
    parts += [sum_edge_step(step) for step in range(stop, step_count)]
    return (jnp.concatenate(parts, -1),)


_unfold.defvjp(
    lambda inputs, kernel_size, batch_size: (_unfold(inputs, kernel_size, batch_size), None), _unfold_backward
)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _add_taps(taps: Signal, batch_size: int) -> Signal:
    """Finish a convolution whose taps were each applied at every step. The result is two steps shorter."""
    length = taps.shape[-1] - 2 * batch_size
    parts = jnp.split(taps, SECOND_KERNEL_SIZE, -2)
    return sum(part[..., tap * batch_size :][..., :length] for tap, part in enumerate(parts))  # type: ignore[return-value]


def _add_taps_backward(batch_size: int, _: None, cotangent: Signal) -> tuple[Signal]:
    # Concatenated with a constant this would become a pad, which a CPU does element by element.
    zeros = cotangent[..., :batch_size] * 0
    padded = jnp.concatenate([zeros, zeros, cotangent, zeros, zeros], -1)
    length = cotangent.shape[-1] + 2 * batch_size
    shifted = [padded[..., (2 - tap) * batch_size :][..., :length] for tap in range(SECOND_KERNEL_SIZE)]
    return (jnp.concatenate(shifted, -2),)


_add_taps.defvjp(lambda taps, batch_size: (_add_taps(taps, batch_size), None), _add_taps_backward)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _activate(inputs: Signal, keep_mask: Bool[Array, "..."] | None, scale: float) -> Signal:
    """Apply leaky ReLU and dropout. The output's sign tells the gradient all it needs, so no mask is kept."""
    outputs = jnp.maximum(inputs, NEGATIVE_SLOPE * inputs) * scale
    return outputs if keep_mask is None else jnp.where(keep_mask, outputs, 0)


def _activate_forward(inputs: Signal, keep_mask: Bool[Array, "..."] | None, scale: float) -> tuple[Signal, Signal]:
    outputs = _activate(inputs, keep_mask, scale)
    return outputs, outputs


def _activate_backward(scale: float, outputs: Signal, cotangent: Signal) -> tuple[Signal, None]:
    return cotangent * jnp.where(outputs > 0, scale, jnp.where(outputs < 0, NEGATIVE_SLOPE * scale, 0)), None


_activate.defvjp(_activate_forward, _activate_backward)
