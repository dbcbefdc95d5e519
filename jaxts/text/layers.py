"""The layers that GPT-2 and BERT share."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

INITIAL_STANDARD_DEVIATION = 0.02
initialize_weights = nn.initializers.normal(INITIAL_STANDARD_DEVIATION)

States = Float[Array, "*batch tokens width"]
Heads = Float[Array, "*batch heads tokens head_width"]


class MixedPrecisionDense(nn.Module):
    """A linear layer whose operands are rounded to `dtype`. The accumulation, the bias and the result are float32."""

    features: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, inputs: States) -> States:
        kernel = self.param("kernel", initialize_weights, (inputs.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return jnp.dot(inputs.astype(self.dtype), kernel.astype(self.dtype), preferred_element_type=jnp.float32) + bias


def create_layer_norm(epsilon: float, name: str | None = None) -> nn.LayerNorm:
    """Return a layer norm that subtracts the mean before it computes the variance, as PyTorch's does."""
    return nn.LayerNorm(epsilon, use_fast_variance=False, name=name)


def split_heads(states: States, head_count: int) -> Heads:
    """Divide the last axis of `states` among `head_count` heads, whose axis precedes that of the tokens."""
    return states.reshape(*states.shape[:-1], head_count, -1).swapaxes(-2, -3)


def merge_heads(heads: Heads) -> States:
    """Invert `split_heads`."""
    return heads.swapaxes(-2, -3).reshape(*heads.shape[:-3], heads.shape[-2], -1)
