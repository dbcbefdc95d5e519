"""Random bits from a counter-based hash, which costs two multiplications where Threefry costs twenty rounds."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, UInt32

_GOLDEN_RATIO = np.uint32(0x9E3779B9)


def hash_uint32(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Apply a bijection in which each input bit flips about half of the output's (Wellons's lowbias32 constants)."""
    bits = _scramble_bits(bits ^ (bits >> 16))
    return bits ^ (bits >> 16)


def generate_random_bits(seeds: UInt32[Array, "*seeds"], count: int) -> UInt32[Array, "*seeds count"]:
    """Generate `count` random integers from each of the `seeds`."""
    return hash_uint32(hash_uint32(seeds)[..., None] + jnp.arange(count, dtype=jnp.uint32) * _GOLDEN_RATIO)


def compute_keep_mask(
    row_bits: UInt32[Array, "*rows"], column_bits: UInt32[Array, "*columns"], rate: float
) -> Bool[Array, "*rows_and_columns"]:
    """Return which elements survive dropout at `rate`, from one random integer for each row and each column."""
    row_bits = row_bits.reshape(row_bits.shape + (1,) * column_bits.ndim)
    return _scramble_bits(row_bits ^ column_bits) >= np.uint32(rate * 2**32)


def _scramble_bits(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    bits = bits * np.uint32(0x7FEB352D)
    return (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
