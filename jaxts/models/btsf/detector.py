"""Anomaly scores from how badly a decoder rebuilds a window from BTSF's features."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import Field, PositiveFloat

from jaxts.data.windows import Batch
from jaxts.models.btsf.config import EncoderSettings
from jaxts.models.btsf.diagnostics import build_regression_probe, describe_features
from jaxts.models.btsf.model import BTSF
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.least_squares import regress_on_features
from jaxts.models.variables import FEATURES, FROZEN, Variables, get_submodule_variables

# Beyond this many deviations a value counts by its logarithm, so that one spiky channel cannot decide every score.
_LINEAR_RANGE = 3.0
# A row's weight in the score falls by a factor of e this many times over the window.
_DECAY_RATE = 4.0


class Reconstruction(nn.Module):
    """The squared error of a linear decoder of the `encoder`'s features. Later observed rows weigh more."""

    encoder: BTSF

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> Float[Array, " batch"]:
        values = _compress_outliers(batch.values)
        features = self.encoder(batch._replace(values=values), train)
        size = values.shape[1] * values.shape[2]
        self.sow("intermediates", FEATURES, features)
        weight = self.variable(FROZEN, "weight", jnp.zeros, (features.shape[1], size)).value
        bias = self.variable(FROZEN, "bias", jnp.zeros, (size,)).value
        reconstruction = (jnp.dot(features - 0.5, weight, precision="highest") + bias).reshape(values.shape)
        weights = jnp.exp(jnp.linspace(-_DECAY_RATE, 0, values.shape[1]))[:, None] * jnp.ones_like(values)
        if batch.mask is not None:
            weights *= batch.mask
        weights /= weights.sum((1, 2), keepdims=True) + 1e-9
        if batch.times is not None:  # Before a series starts its first row is repeated, and counts as no error.
            weights *= jnp.pad(jnp.diff(batch.times) > 0, ((0, 0), (0, 1)), constant_values=True)[..., None]
        return (weights * jnp.square(reconstruction - values)).sum((1, 2))


class BTSFDetectorConfig(EncoderSettings):
    """`ridge` is the decoder's penalty. The threshold is this `quantile` of the scores of held-out training rows."""

    name: str = "btsf"
    width: int = Field(default=32, ge=2, le=4096)
    ridge: PositiveFloat = 2.0
    quantile: float = Field(default=0.99, gt=0, le=1)

    def build_module(self, compute_dtype: DTypeLike = jnp.float32) -> Reconstruction:
        """Return the module, with `compute_dtype` as its encoder's `dtype`."""
        return Reconstruction(self.build_encoder(present=True, dtype=compute_dtype))

    def fit_decoder(self, variables: Variables, features: np.ndarray, values: np.ndarray) -> Variables:
        """Return `variables` with a decoder that is fitted from the encoder's `features` to the windows' `values`."""
        targets = _compress_outliers(values).reshape(len(values), -1)
        weight, bias = regress_on_features(features - 0.5, targets, self.ridge)
        return variables | {FROZEN: {"weight": weight, "bias": bias}}

    def compute_diagnostics(self, variables: Variables, batch: Batch) -> dict[str, Diagnostic]:
        """Return figures of the encoder's behavior on `batch`, by title."""
        values = _compress_outliers(batch.values)
        find_errors = build_regression_probe(values.reshape(len(values), -1))
        encoder_variables = get_submodule_variables(variables, "encoder")
        return describe_features(self.build_module().encoder, encoder_variables, Batch(values), find_errors)


def _compress_outliers(values: Any) -> Any:
    return _LINEAR_RANGE * values.__array_namespace__().asinh(values / _LINEAR_RANGE)
