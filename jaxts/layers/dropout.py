"""Dropout whose mask depends only on the example's seed, the layer and the element's index.

It is therefore the same however a batch is split over devices or microbatches.
"""

import math
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, UInt32

from jaxts.data.windows import Batch
from jaxts.kernels.reference.dropout import compute_keep_mask, generate_random_bits, hash_uint32

__all__ = ["Dropout", "generate_random_bits", "get_example_seeds", "hash_uint32"]


class Dropout(struct.PyTreeNode):
    """A pure dropout function of arrays shaped [batch, ..., features].

    Attributes:
        seeds: A seed for each example, or None for no dropout.
        rate: The fraction of elements to drop.
    """

    seeds: UInt32[Array, " batch"] | None
    rate: float = struct.field(pytree_node=False)

    @classmethod
    def from_batch(cls, module: nn.Module, batch: Batch, rate: float, train: bool) -> Self:
        """Create the dropout of `module` for `batch`, which does nothing unless `train` is true."""
        return cls(get_example_seeds(module, batch) if train and rate else None, rate)

    def for_layer(self, layer_index: ArrayLike) -> Self:
        """Return an independent dropout for one layer. `layer_index` may be traced, as in a scan over layers."""
        if self.seeds is None:
            return self
        layer_bits = hash_uint32(jnp.asarray(layer_index, jnp.uint32) + 1)
        return self.replace(seeds=hash_uint32(self.seeds ^ layer_bits))

    def __call__(self, inputs: Array, mask_index: int) -> Array:
        """Drop elements of `inputs`. Calls within one layer need different `mask_index` values for different masks."""
        if self.seeds is None:
            return inputs
        fixed_bits = np.random.PCG64(mask_index + 1).random_raw(1 + inputs.shape[-1]).astype(np.uint32)
        row_bits = generate_random_bits(self.seeds ^ fixed_bits[0], math.prod(inputs.shape[1:-1]))
        keep_mask = compute_keep_mask(row_bits.reshape(inputs.shape[:-1]), jnp.asarray(fixed_bits[1:]), self.rate)
        return jnp.where(keep_mask, inputs * (1 / (1 - self.rate)), 0)


def get_example_seeds(module: nn.Module, batch: Batch) -> UInt32[Array, " batch"]:
    """Return the seeds that the trainer put in `batch`, or else draw some from `module`'s "dropout" stream."""
    if batch.seeds is not None:
        return batch.seeds
    if module.is_initializing():
        return jnp.zeros(len(batch.values), jnp.uint32)
    return jax.random.bits(module.make_rng("dropout"), (len(batch.values),), jnp.uint32)
