"""The operations of a level of SCINet's tree, for all of its nodes at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from jaxts.kernels.reference.dropout import compute_keep_mask, generate_random_bits

NEGATIVE_SLOPE = 0.01
SECOND_KERNEL_SIZE = 3

Nodes = Float[Array, "groups nodes channels steps batch"]
Convolve = Callable[[Array, Array], Array]


class FilterPair(NamedTuple):
    """The filters that read the even and the odd half of each node. Taps vary more slowly than channels.

    `dropout_bits` has a fixed random integer for each hidden channel.
    """

    first: Float[Array, "groups 2 nodes hidden kernel_size*channels"]
    first_bias: Float[Array, "groups 2 nodes hidden"]
    second: Float[Array, "groups 2 nodes 3*channels hidden"]
    second_bias: Float[Array, "groups 2 nodes channels"]
    dropout_bits: UInt32[Array, "groups 2 nodes hidden"]


def get_padding(kernel_size: int) -> tuple[int, int]:
    """Return how often the first and the last step are repeated, so that both convolutions keep the length."""
    return (kernel_size - 1) // 2 + 1, kernel_size // 2 + 1


def split_even_odd(nodes: Nodes) -> tuple[Nodes, Nodes]:
    """Return the even steps and the odd steps of `nodes`."""
    return nodes[..., 0::2, :], nodes[..., 1::2, :]


def convolve_steps(
    weights: Float[Array, "*filters outputs taps inputs"], inputs: Float[Array, "*filters inputs steps batch"]
) -> Float[Array, "*filters outputs fewer_steps batch"]:
    """Convolve over the steps, without padding."""
    step_count = inputs.shape[-2] - weights.shape[-2] + 1
    taps = jnp.stack([inputs[..., tap : tap + step_count, :] for tap in range(weights.shape[-2])], axis=-4)
    return jnp.einsum("...oki,...kitb->...otb", weights, taps)


def apply_filter_pair(
    filters: FilterPair,
    even: Nodes,
    odd: Nodes,
    seeds: UInt32[Array, " batch"] | None,
    dropout_rate: float,
    convolve: Convolve = convolve_steps,
) -> tuple[Nodes, Nodes]:
    """Apply a filter to each half: edge padding, a convolution, leaky ReLU, dropout, a convolution and tanh.

    Args:
        filters: The weights.
        even: The input of the first filter of each pair.
        odd: The input of the second.
        seeds: The dropout seed of each window, or None for no dropout.
        dropout_rate: The fraction of hidden values to drop.
        convolve: An implementation of `convolve_steps`.
    """
    halves = jnp.stack([even, odd], axis=1)
    channel_count, step_count = halves.shape[-3:-1]
    first = filters.first.reshape(*filters.first.shape[:-1], -1, channel_count)
    second = filters.second.reshape(*filters.second.shape[:3], SECOND_KERNEL_SIZE, channel_count, -1)
    kernel_size = first.shape[-2]

    left, right = get_padding(kernel_size)
    padded = jnp.concatenate([halves[..., :1, :]] * left + [halves] + [halves[..., -1:, :]] * right, axis=-2)
    hidden = convolve(first, padded)
    hidden = jax.nn.leaky_relu(hidden + filters.first_bias[..., None, None], NEGATIVE_SLOPE)
    if seeds is not None:
        step_bits = generate_random_bits(seeds, step_count + 2).T
        keep_mask = compute_keep_mask(filters.dropout_bits, step_bits, dropout_rate)
        hidden = jnp.where(keep_mask, hidden / (1 - dropout_rate), 0)
    outputs = convolve(second.swapaxes(-3, -2), hidden)
    outputs = jnp.tanh(outputs + filters.second_bias[..., None, None])
    return outputs[:, 0], outputs[:, 1]


def map_groups(function: Callable[[Any, Nodes], Nodes], weights: Any, nodes: Nodes, hidden_count: int) -> Nodes:
    """Return `function(weights, nodes)`, for a function that treats each group along the first axis alone.

    `hidden_count` is the number of hidden channels of a group, from which an implementation sizes its tiles.
    """
    return function(weights, nodes)
