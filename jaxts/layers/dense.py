"""A linear layer with PyTorch's layout and initialization."""

import flax.linen as nn
from flax.typing import Initializer
from jaxtyping import Array, Float

from jaxts import kernels
from jaxts.kernels.reference.linear import AffineInputs
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule


class Dense(PrecisionModule):
    """Like `nn.Dense`, but with a `weight` of shape [features, inputs].

    Attributes:
        features: The number of outputs.
        weight_init: By default uniform, as in PyTorch.
        bias_init: Likewise.
    """

    features: int
    weight_init: Initializer | None = None
    bias_init: Initializer | None = None

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch inputs"] | AffineInputs) -> Float[Array, "*batch features"]:
        input_count = inputs.shape[-1]
        weight = self.create_param("weight", self.weight_init or uniform(input_count), (self.features, input_count))
        bias = self.create_param("bias", self.bias_init or uniform(input_count), (self.features,))
        if isinstance(inputs, AffineInputs):
            return kernels.apply_affine_linear(inputs, weight) + bias
        return inputs.astype(self.dtype) @ weight.T + bias
