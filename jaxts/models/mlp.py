"""A dense network that corrects the linear forecast."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import Field

from jaxts.data.windows import Batch, DataSpec
from jaxts.layers.dense import Dense
from jaxts.layers.dropout import Dropout
from jaxts.layers.instance_norm import compute_moments
from jaxts.layers.precision import PrecisionModule
from jaxts.models.baselines import Linear, LinearConfig
from jaxts.models.covariates import compute_known_features
from jaxts.models.least_squares import Ridge
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import Variables, set_submodule_variables
from jaxts.models.window_dataset import WindowDataset

_MIN_RECENT_STEPS = 16
_MAX_RECENT_STEPS = 64


class MLP(PrecisionModule):
    """One network for all channels, each forecast alone. It starts as the linear model.

    Beside a window's normalized values it sees the window's level and spread, and what is known of the first step
    ahead. A linear map cannot let those change how a pattern continues.

    Attributes:
        spec: The sizes of the data.
        width: The width of each hidden layer.
        layers: The number of hidden layers.
        dropout: The dropout rate after each.
    """

    spec: DataSpec
    width: int = 256
    layers: int = 2
    dropout: float = 0.1

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        lookback, horizon = self.spec[:2]
        dropout = Dropout.from_batch(self, batch, self.dropout, train)
        values = batch.values.swapaxes(1, 2)
        mean, standard_deviation = compute_moments(values, axis=-1)
        normalized = (values - mean) / standard_deviation
        recent_count = min(lookback, max(2 * horizon, _MIN_RECENT_STEPS), _MAX_RECENT_STEPS)
        features = [
            normalized * (recent_count / lookback) ** 0.5,  # Or a long window would outweigh its latest steps.
            normalized[..., -recent_count:] - normalized[..., -1:],
            2 * jnp.tanh(mean / 2),  # Bounded, since levels drift.
            2 * jnp.tanh(jnp.log(standard_deviation) / 2),
        ]
        if self.spec.has_future_inputs:
            known = compute_known_features(batch, self.spec)[:, lookback, None]
            features.append(jnp.broadcast_to(known, (*values.shape[:2], known.shape[-1])))
        hidden = jnp.concatenate(features, axis=-1)
        for index in range(self.layers):
            hidden = dropout(nn.relu(Dense(self.width, name=f"layer{index}", **self.dtypes)(hidden)), index)
        zeros = nn.initializers.zeros
        correction = Dense(horizon, zeros, zeros, name="head", **self.dtypes)(hidden) * standard_deviation
        return Linear(horizon, name="linear")(batch) + correction.swapaxes(1, 2)


class MLPConfig(ModelConfig):
    """The fields of `MLP`, and the `ridge` of the linear fit that it starts from."""

    name: str = "mlp"
    width: int = Field(default=256, ge=1)
    layers: int = Field(default=2, ge=1, le=64)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    ridge: Ridge = Ridge()

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        return MLP(spec, self.width, self.layers, self.dropout, dtype=compute_dtype)

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        return set_submodule_variables(
            variables, "linear", LinearConfig(ridge=self.ridge).fit_closed_form({}, training)
        )
