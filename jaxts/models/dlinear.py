"""DLinear."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import Field

from jaxts.data.windows import Batch, DataSpec
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule
from jaxts.models.protocols import ModelConfig


class DLinear(PrecisionModule):
    """One linear map of a moving average and one of the remainder, shared by all channels (Zeng et al., 2023).

    Attributes:
        horizon: The number of steps to forecast.
        kernel: The length of the moving average.
    """

    horizon: int
    kernel: int = 25

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        values = Batch.from_inputs(inputs).values.swapaxes(1, 2)
        padded = jnp.pad(values, ((0, 0), (0, 0), ((self.kernel - 1) // 2, self.kernel // 2)), mode="edge")
        trend = jax.lax.reduce_window(padded, 0.0, jax.lax.add, (1, 1, self.kernel), (1, 1, 1), "VALID") / self.kernel
        initializer = uniform(values.shape[-1])
        dense = partial(nn.Dense, self.horizon, kernel_init=initializer, bias_init=initializer, **self.dtypes)
        forecast = dense(name="trend")(trend) + dense(name="remainder")(values - trend)
        return forecast.swapaxes(1, 2)


class DLinearConfig(ModelConfig):
    """The fields of `DLinear`."""

    name: str = "dlinear"
    kernel: int = Field(default=25, ge=1, le=10_000)

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return DLinear(spec.horizon, self.kernel, dtype=compute_dtype)
