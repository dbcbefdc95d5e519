"""Stacks of matrix products, each arranged so that a CPU has the least to copy before it multiplies."""

from functools import partial

import jax
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

Matrices = Float[Array, "*stack rows columns"]

_MAX_SHORT_ROWS = 8
_VECTOR_LENGTHS = (4, 8)
_MAX_UNROLLED_TERMS = 16


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(weights: Matrices, inputs: Matrices, is_narrow: bool = False) -> Matrices:
    """Return `weights @ inputs`. If `is_narrow`, as multiply-adds, which fuse with the shifts around them."""
    if is_narrow and weights.shape[-1] <= _MAX_UNROLLED_TERMS:
        terms = (weights[..., index, None] * inputs[..., index, None, :] for index in range(weights.shape[-1]))
        return sum(terms)  # type: ignore[return-value]
    return weights @ inputs


def _matmul_backward(
    is_narrow: bool, residuals: tuple[Matrices, Matrices], cotangent: Matrices
) -> tuple[Matrices, Matrices]:
    weights, inputs = residuals
    if is_narrow:
        input_gradient = matmul(weights.mT, cotangent, is_narrow)
    elif weights.size < inputs.size:
        input_gradient = optimization_barrier(weights.mT) @ cotangent
    else:  # Large weights are read as they lie, and the activations are transposed instead.
        input_gradient = optimization_barrier(optimization_barrier(cotangent.mT) @ weights).mT
    if _rank_as_second_operand(cotangent) < _rank_as_second_operand(inputs) and cotangent.shape[-2] <= _MAX_SHORT_ROWS:
        return optimization_barrier(_multiply_transposed(inputs, cotangent)).mT, input_gradient
    return _multiply_transposed(cotangent, inputs), input_gradient


matmul.defvjp(
    lambda weights, inputs, is_narrow: (matmul(weights, inputs, is_narrow), (weights, inputs)), _matmul_backward
)


def _rank_as_second_operand(matrices: Matrices) -> tuple[bool, int]:
    """The second operand is copied into vectors, so one whose rows fill a vector is best, and then a short one."""
    row_count = matrices.shape[-2]
    return row_count not in _VECTOR_LENGTHS, row_count


def _multiply_transposed(left: Matrices, right: Matrices) -> Matrices:
    """Return `left @ right.mT`, without a transpose."""
    stack_axes = tuple(range(left.ndim - 2))
    return jax.lax.dot_general(left, right, (((left.ndim - 1,),) * 2, (stack_axes, stack_axes)))
