"""Packed attention on a GPU. XLA cannot fuse two products with a softmax between them, so that takes Pallas."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.kernels.reference import attention as reference

# A row of the tensor cores' operands in shared memory has 128 bytes.
_HEAD_WIDTH = 64


def compute_packed_attention(
    query: Array, key: Array, value: Array, mask: reference.PackedMask, *, fused: bool = False
) -> Array:
    """See `reference.attention.compute_packed_attention`.

    The Pallas kernel has not run on a GPU, so it requires `fused`. It takes 16-bit floats and heads of width 64.
    """
    if not (fused and query.dtype in (jnp.float16, jnp.bfloat16) and query.shape[-1] == _HEAD_WIDTH):
        return reference.compute_packed_attention(query, key, value, mask)
    # Pallas is slow to import.
    from jaxts.kernels.gpu.flash_attention import compute_flash_attention

    return compute_flash_attention(query, key, value, mask)
