"""Layers whose weights may be pretrained, and then frozen or fine-tuned."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from flax.typing import Initializer
from jax.typing import DTypeLike
from jaxtyping import Array, Float

PRETRAINED = "pretrained"
"""The collection of variables that come from external files, and are not saved."""


@dataclass(frozen=True)
class Adaptation:
    """Where a network's weights come from, and what training changes.

    Attributes:
        is_pretrained: Whether the weights are in the collection `PRETRAINED`. If not, they are random parameters.
        is_finetuned: Whether pretrained weights get a trained change, which starts at zero.
        lora_rank: If positive, that change is of this rank and applies only to kernels (Hu et al., 2022).
    """

    is_pretrained: bool = False
    is_finetuned: bool = False
    lora_rank: int = 0

    @property
    def is_frozen(self) -> bool:
        """Whether no weight is trained."""
        return self.is_pretrained and not self.is_finetuned


class AdaptableModule(nn.Module, kw_only=True):
    """A module whose weights follow `adaptation`, and whose matrix products have operands of `dtype`."""

    adaptation: Adaptation = Adaptation()
    dtype: DTypeLike = jnp.float32

    @property
    def shared_fields(self) -> dict:
        """The two fields, as keyword arguments for a submodule."""
        return {"adaptation": self.adaptation, "dtype": self.dtype}

    @nn.nowrap
    def create_weight(self, name: str, initializer: Initializer, shape: tuple[int, ...]) -> Array:
        """Declare a float32 weight, and return it with any change of full rank."""
        if not self.adaptation.is_pretrained:
            return self.param(name, initializer, shape)
        weight = self.variable(PRETRAINED, name, jnp.zeros, shape).value
        if self.adaptation.is_finetuned and not self.adaptation.lora_rank:
            return weight + self.param(f"{name}_change", nn.initializers.zeros, shape)
        return weight


class AdaptableDense(AdaptableModule):
    """A linear layer with a float32 result. A random kernel has `gain` times the variance of LeCun's."""

    features: int
    use_bias: bool = False
    gain: float = 1.0

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        def multiply(operand: Array, kernel: Array) -> Array:
            return jnp.dot(operand.astype(self.dtype), kernel.astype(self.dtype), preferred_element_type=jnp.float32)

        input_count = inputs.shape[-1]
        initializer = nn.initializers.normal((self.gain / input_count) ** 0.5)
        outputs = multiply(inputs, self.create_weight("kernel", initializer, (input_count, self.features)))
        if self.adaptation.is_pretrained and self.adaptation.is_finetuned and (rank := self.adaptation.lora_rank):
            down = self.param("lora_down", nn.initializers.normal(input_count**-0.5), (input_count, rank))
            up = self.param("lora_up", nn.initializers.zeros, (rank, self.features))
            outputs += multiply(multiply(inputs, down), up)
        if self.use_bias:
            outputs += self.create_weight("bias", nn.initializers.zeros, (self.features,))
        return outputs


class AdaptableRMSNorm(AdaptableModule):
    """Divides by the root mean square of the last axis, and multiplies by a scale."""

    epsilon: float

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        scale = self.create_weight("scale", nn.initializers.ones, inputs.shape[-1:])
        return inputs * (jnp.square(inputs).mean(-1, keepdims=True) + self.epsilon) ** -0.5 * scale
