"""Linear maps whose operands are ordered for a CPU, which copies the second operand before it multiplies."""

import jax
from jax.lax import optimization_barrier
from jaxtyping import Array

from jaxts.kernels.reference.linear import AffineInputs

# With more rows than this, copying a frozen kernel costs less than transposing the activations.
_MAX_TRANSPOSED_ROWS = 384


def multiply_weight_first(weight: Array, rows: Array) -> Array:
    """Return `rows @ weight.T`. The barriers keep XLA from folding the transposes back into the product."""
    return optimization_barrier(weight @ optimization_barrier(rows.T)).T


def apply_affine_linear(inputs: AffineInputs, weight: Array) -> Array:
    """See `reference.linear.apply_affine_linear`.

    With many rows, the scale and shift go into the weight. Values that are data then need no product for a gradient.
    """
    if inputs.values.size > weight.size:
        return inputs.values @ (weight * inputs.scale).T + weight @ inputs.shift
    return (inputs.values * inputs.scale + inputs.shift) @ weight.T


def apply_frozen_linear(inputs: Array, kernel: Array, transposed_kernel: Array) -> Array:
    """See `reference.linear.apply_frozen_linear`."""
    outputs = _multiply_frozen(inputs.reshape(-1, inputs.shape[-1]), kernel, transposed_kernel)
    return outputs.reshape(*inputs.shape[:-1], kernel.shape[1])


@jax.custom_vjp
def _multiply_frozen(rows: Array, kernel: Array, transposed_kernel: Array) -> Array:
    return rows @ kernel if len(rows) > _MAX_TRANSPOSED_ROWS else multiply_weight_first(transposed_kernel, rows)


_multiply_frozen.defvjp(
    lambda rows, kernel, transposed: (_multiply_frozen(rows, kernel, transposed), (transposed, kernel)),
    lambda swapped_kernels, cotangent: (_multiply_frozen(cotangent, *swapped_kernels), None, None),
)
