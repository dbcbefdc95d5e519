"""Linear maps of the last axis."""

from typing import NamedTuple

import jax
from jaxtyping import Array, Float


class AffineInputs(NamedTuple):
    """The array `values * scale + shift`, before it is computed."""

    values: Float[Array, "*batch inputs"]
    scale: Float[Array, " inputs"]
    shift: Float[Array, " inputs"]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return self.values.shape


def apply_affine_linear(inputs: AffineInputs, weight: Float[Array, "outputs inputs"]) -> Float[Array, "*batch outputs"]:
    """Multiply the array that `inputs` stands for by a weight in PyTorch's layout."""
    return (inputs.values * inputs.scale + inputs.shift) @ weight.T


def apply_frozen_linear(
    inputs: Float[Array, "*batch inputs"],
    kernel: Float[Array, "inputs outputs"],
    transposed_kernel: Float[Array, "outputs inputs"],
) -> Float[Array, "*batch outputs"]:
    """Multiply `inputs` by a `kernel` that gets no gradient. An implementation may read `transposed_kernel` instead."""
    return inputs @ jax.lax.stop_gradient(kernel)
