"""A distribution's output head, for any model."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxts.data.windows import Batch, DataSpec
from jaxts.layers.elementwise_losses import LossFunction
from jaxts.layers.output_heads import DISTRIBUTION_HEADS, DistributionHead, HeadInputs, HeadName, OutputHead, PointHead
from jaxts.models.protocols import ModelConfig, SupportsOutputHead, SupportsOutputLayerFit
from jaxts.models.wrappers import WrapperConfig, get_network

_HIDDEN_WIDTH = 32
_MIN_SCALE = 0.1


class WithHead(nn.Module):
    """Takes the forecast of `inner` as the location, and learns the other parameters of `head` with a small network.

    The network sees each target's step, location and known covariates, and its window's level and volatility. With
    `has_fitted_location`, the output layer of `inner` is fitted in closed form, and `inner` gets no gradient from here.
    """

    inner: nn.Module
    head: DistributionHead
    has_fitted_location: bool = False

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels parameters"]:
        batch = Batch.from_inputs(inputs)
        location = self.inner(inputs, train).astype(jnp.float32)
        if self.has_fitted_location:
            location = jax.lax.stop_gradient(location)
        horizon = location.shape[1]
        mean = batch.values.mean(1, keepdims=True)
        scale = _MIN_SCALE + jnp.abs(batch.values - mean).mean(1, keepdims=True)
        volatility = jnp.abs(jnp.diff(batch.values, axis=1, prepend=batch.values[:, :1])).mean(1, keepdims=True)
        fixed_location = jax.lax.stop_gradient(location)
        features = [
            np.sqrt(np.arange(horizon, dtype=np.float32) / horizon)[:, None],
            jnp.log(scale),
            jnp.log(_MIN_SCALE + volatility),
            2 * jnp.tanh(mean / 2),
            2 * jnp.tanh(fixed_location / 2),
            2 * jnp.tanh((fixed_location - mean) / scale / 2),
        ]
        hidden = nn.Dense(_HIDDEN_WIDTH, name="window")(jnp.stack(jnp.broadcast_arrays(*features), -1))
        if batch.covariates is not None:
            hidden += nn.Dense(_HIDDEN_WIDTH, use_bias=False, name="known")(batch.covariates[:, -horizon:, None])
        outputs = nn.Dense(self.head.parameter_count, kernel_init=nn.initializers.zeros, name="output")(nn.relu(hidden))
        units = None if batch.units is None else batch.units[:, None]
        return self.head.build_parameters(HeadInputs(location, scale, outputs, units))


class HeadConfig(WrapperConfig):
    """`WithHead` around the model `inner`."""

    name: str = "head"
    head: HeadName

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        is_fitted = isinstance(get_network(self), SupportsOutputLayerFit)
        return WithHead(self.inner.build_module(spec, compute_dtype), DISTRIBUTION_HEADS[self.head], is_fitted)

    def get_output_head(self) -> OutputHead:
        return DISTRIBUTION_HEADS[self.head]


def add_head(model: ModelConfig, head: HeadName) -> ModelConfig:
    """Wrap `model` unless `head` is "point"."""
    return model if head == "point" else HeadConfig(inner=model, head=head)


def get_head(model: ModelConfig, loss: str | LossFunction = "mae") -> OutputHead:
    """Return the head of `model`. That of a point forecast has the elementwise `loss`."""
    return model.get_output_head() if isinstance(model, SupportsOutputHead) else PointHead(loss)
