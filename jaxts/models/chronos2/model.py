"""Chronos-2's equations."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts.data.windows import Batch
from jaxts.layers.adaptation import AdaptableModule, AdaptableRMSNorm
from jaxts.layers.dropout import Dropout
from jaxts.models.chronos2.architecture import Architecture
from jaxts.models.chronos2.blocks import EncoderBlock, ResidualBlock

_MIN_DEVIATION = 1e-5

Rows = Float[Array, "groups rows steps"]


class Chronos2(AdaptableModule):
    """An encoder of patches that forecasts quantiles (Ansari et al., 2025). See `ArcsinhQuantileHead` for its output.

    A window's targets and covariates are the rows of one group. In an array of values, NaN is missing.
    Departure from the paper: a gap in a covariate arrives filled with the value before it.

    Attributes:
        horizon: The number of steps to forecast.
        architecture: The sizes.
        dropout: The dropout rate.
    """

    horizon: int
    architecture: Architecture = Architecture()
    dropout: float = 0.1

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels parameters"]:
        batch = Batch.from_inputs(inputs)
        architecture = self.architecture
        patch = architecture.patch
        fields = self.shared_fields
        dropout = Dropout.from_batch(self, batch, self.dropout, train)
        context, future = _stack_rows(batch, self.horizon)
        context = context[..., -architecture.context :]

        # Scaling and patching.
        mean = jnp.nan_to_num(jnp.nanmean(context, -1, keepdims=True))
        deviation = jnp.nan_to_num(jnp.sqrt(jnp.nanmean(jnp.square(context - mean), -1, keepdims=True)), nan=1)
        deviation = jnp.where(deviation == 0, _MIN_DEVIATION, deviation)
        padding = (-context.shape[-1] % patch, -self.horizon % patch)
        steps = jnp.pad(jnp.concatenate([context, future], -1), ((0, 0), (0, 0), padding), constant_values=jnp.nan)
        patches = jnp.arcsinh((steps - mean) / deviation).reshape(*steps.shape[:2], -1, patch)
        future_count = -(-self.horizon // patch)
        context_count = patches.shape[2] - future_count
        times = np.arange(-context_count * patch, future_count * patch).reshape(-1, patch) / architecture.time_scale
        is_observed = ~jnp.isnan(patches)
        features = [jnp.broadcast_to(times, patches.shape), jnp.where(is_observed, patches, 0), is_observed]

        # Encoding. A separator stands between the context and the future.
        embed_patches = ResidualBlock(architecture.feedforward, architecture.width, name="input_block", **fields)
        tokens = embed_patches(jnp.concatenate(features, -1), dropout.for_layer(0))
        separator = self.create_weight("separator", nn.initializers.normal(1), (architecture.width,))
        tokens = dropout(jnp.insert(tokens, context_count, separator, axis=2), 0)
        is_visible = jnp.pad(
            is_observed[:, :, :context_count].any(-1), ((0, 0), (0, 0), (0, future_count + 1)), constant_values=True
        )
        for index in range(architecture.layers):
            output_count = future_count if index == architecture.layers - 1 else tokens.shape[2]
            block = EncoderBlock(architecture, name=f"blocks_{index}", **fields)
            tokens = block(tokens, is_visible, output_count, dropout.for_layer(index + 2))

        # The quantiles of the targets' rows.
        targets = np.s_[:, : batch.values.shape[-1]]
        tokens = dropout(AdaptableRMSNorm(architecture.epsilon, name="final_norm", **fields)(tokens[targets]), 1)
        level_count = len(architecture.levels)
        map_tokens = ResidualBlock(architecture.feedforward, level_count * patch, name="output_block", **fields)
        quantiles = map_tokens(tokens, dropout.for_layer(1)).reshape(*tokens.shape[:3], level_count, patch)
        quantiles = quantiles.swapaxes(-1, -2).reshape(*tokens.shape[:2], -1, level_count)[:, :, : self.horizon]
        scaling = jnp.stack([mean[targets], deviation[targets]], -1).repeat(self.horizon, 2)
        return jnp.concatenate([quantiles, scaling], -1).swapaxes(1, 2)


def _stack_rows(batch: Batch, horizon: int) -> tuple[Rows, Rows]:
    """Return the history and the future of the targets, the past-only and the known covariates. NaN is missing."""
    targets = batch.values if batch.mask is None else jnp.where(batch.mask, batch.values, jnp.nan)
    length = targets.shape[1]
    columns = [targets, batch.past, None if batch.covariates is None else batch.covariates[:, :length]]
    context = jnp.concatenate([values for values in columns if values is not None], -1)
    has_started = ((~jnp.isnan(targets)).any(-1).cumsum(1) > 0) & batch.is_in_series
    future = jnp.full((len(targets), horizon, context.shape[-1]), jnp.nan)
    if batch.covariates is not None:
        future = future.at[..., -batch.covariates.shape[-1] :].set(batch.covariates[:, length:])
    return jnp.where(has_started[..., None], context, jnp.nan).swapaxes(1, 2), future.swapaxes(1, 2)
