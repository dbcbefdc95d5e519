"""SCINet's tree (Liu et al., 2022, section 3).

All nodes of a level are stacked on one axis, and the batch is the last axis.
"""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from jaxts import kernels
from jaxts.kernels.reference.scinet import SECOND_KERNEL_SIZE, FilterPair, Nodes
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule

Steps = Float[Array, "channels steps batch"]
Filters = Callable[[Nodes, Nodes], tuple[Nodes, Nodes]]
Level = tuple[FilterPair, FilterPair]


def interact(even: Nodes, odd: Nodes, phi_psi: Filters, rho_eta: Filters, signs: str) -> tuple[Nodes, Nodes]:
    """Let each half scale and then shift the other (equations 1 and 2), with `signs` such as "+-" for the shifts."""
    phi_of_even, psi_of_odd = phi_psi(even, odd)
    odd = odd * jnp.exp(phi_of_even)
    even = even * jnp.exp(psi_of_odd)
    rho_of_even, eta_of_odd = rho_eta(even, odd)
    even = even + eta_of_odd if signs[0] == "+" else even - eta_of_odd
    odd = odd + rho_of_even if signs[1] == "+" else odd - rho_of_even
    return even, odd


class SCITree(PrecisionModule):
    """Splits a sequence into its even and odd steps, lets them interact, repeats that on each, and interleaves them.

    Attributes:
        hidden_count: The number of hidden channels of a filter, over all groups. The rest are fields of `SCINet`.
    """

    hidden_count: int
    levels: int
    kernel: int
    groups: int
    dropout: float
    interaction: bool
    shared_filters: bool
    signs: str

    @nn.compact
    def __call__(self, inputs: Steps, seeds: UInt32[Array, " batch"] | None) -> Steps:
        channel_count, step_count, batch_size = inputs.shape
        levels = [self._create_level(index, channel_count // self.groups) for index in range(self.levels)]

        def descend(levels: list[Level], nodes: Nodes) -> Nodes:
            for level in levels:
                phi_psi, rho_eta = (
                    partial(kernels.apply_filter_pair, filters, seeds=seeds, dropout_rate=self.dropout)
                    for filters in level
                )
                even, odd = kernels.split_even_odd(nodes)
                if self.interaction:
                    even, odd = interact(even, odd, phi_psi, rho_eta, self.signs)
                else:
                    even, odd = rho_eta(*phi_psi(even, odd))
                nodes = jnp.concatenate([even, odd], axis=1)
            return nodes

        padded = jnp.concatenate([inputs[:, :1]] * (-step_count % 2**self.levels) + [inputs], axis=1)
        root = padded.reshape(self.groups, 1, channel_count // self.groups, -1, batch_size)
        leaves = kernels.map_groups(descend, levels, root, self.hidden_count // self.groups)
        # Leaf `i` holds the steps that leave the remainder `i`, so moving that axis after the steps restores the order.
        return jnp.moveaxis(leaves, 1, 3).reshape(padded.shape)[:, -step_count:]

    @nn.nowrap
    def _create_level(self, level_index: int, channel_count: int) -> Level:
        """Declare phi and psi as "scale", and rho and eta as "shift", for groups of `channel_count` channels."""
        hidden_count = self.hidden_count // self.groups
        stack_shape = self.groups, 2, 2**level_index
        first_fan_in = self.kernel * channel_count
        second_fan_in = SECOND_KERNEL_SIZE * hidden_count

        def create_weights(name: str, half_count: int) -> list[Array]:
            weights = []
            for suffix, fan_in, shape in [
                ("first", first_fan_in, (hidden_count, first_fan_in)),
                ("first_bias", first_fan_in, (hidden_count,)),
                ("second", second_fan_in, (SECOND_KERNEL_SIZE * channel_count, hidden_count)),
                ("second_bias", second_fan_in, (channel_count,)),
            ]:
                stored_shape = self.groups, half_count, 2**level_index, *shape
                weight = self.create_param(f"{name}{level_index}_{suffix}", uniform(fan_in), stored_shape)
                weights.append(jnp.broadcast_to(weight, (*stack_shape, *shape)))
            return weights

        scale = create_weights("shared", 1) if self.shared_filters else create_weights("scale", 2)
        shift = scale if self.shared_filters else create_weights("shift", 2)
        dropout_bits = np.random.PCG64(level_index).random_raw((2, *stack_shape, hidden_count)).astype(np.uint32)
        return FilterPair(*scale, dropout_bits[0]), FilterPair(*shift, dropout_bits[1])  # type: ignore[call-arg]
