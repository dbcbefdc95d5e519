"""TimeCMA's network."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.layers import InstanceNorm
from jaxts.layers.dense import Dense
from jaxts.layers.dropout import Dropout, hash_uint32
from jaxts.layers.precision import PrecisionModule
from jaxts.layers.transformer import Tokens, TransformerLayer
from jaxts.models.timecma.cross_modality import CrossModalityAttention
from jaxts.models.variables import FROZEN

Fusion = Literal["align", "concatenate", "residual", "none"]
Control = Literal["none", "constant", "shuffled"]

FUSED = "fused"
"""The series' tokens are sown under this name, before and after the prompts join them."""


class TimeCMA(PrecisionModule):
    """Cross-modality alignment of a series with GPT-2's embeddings of its prompts (Liu et al., 2025).

    It reads `Batch.values` and `Batch.embeddings`, [batch, channels, prompt_width].
    Departure from the paper: with one or two channels, the alignment's norms run over dimensions, not over channels.

    Attributes:
        horizon: The number of steps to forecast.
        width: The width of a channel's token in the series encoder and the decoder.
        heads: The number of attention heads.
        encoder_layers: The depth of each encoder.
        decoder_layers: The depth of the decoder.
        feedforward: The hidden width in the encoders and the decoder.
        align_feedforward: The hidden width in the alignment.
        dropout: The dropout rate.
        series_encoder: If false, the series encoder has no layers.
        prompt_encoder: If false, the prompt encoder has no layers.
        fusion: "align" as in the paper, "concatenate", "residual" for the alignment without its attention, or "none"
            for no language model and no alignment.
        control: In place of a window's embeddings, the mean training embedding, or those of a random training window.
        standardise: Whether each feature of the embeddings is standardized by its training mean and deviation.
        prompt_width: The width of the embeddings.
    """

    horizon: int
    width: int = 64
    heads: int = 8
    encoder_layers: int = 1
    decoder_layers: int = 1
    feedforward: int = 2048
    align_feedforward: int = 32
    dropout: float = 0.1
    series_encoder: bool = True
    prompt_encoder: bool = True
    fusion: Fusion = "align"
    control: Control = "none"
    standardise: bool = False
    prompt_width: int = 768

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        dropout = Dropout.from_batch(self, batch, self.dropout, train)
        series_dropout, prompt_dropout, alignment_dropout, decoder_dropout = map(dropout.for_layer, range(4))

        # Dual-modality encoding: each channel's whole window is one token, and so is each channel's prompt.
        values, denormalize = InstanceNorm(affine=False, **self.dtypes)(batch.values)
        series = Dense(self.width, name="embed", **self.dtypes)(values.swapaxes(1, 2))
        if self.series_encoder:
            series = self._apply_layers("series_encoder", self.encoder_layers, series, series_dropout)
        prompts = self._get_prompts(batch) if self.fusion in ("align", "concatenate") else None
        if prompts is not None and self.prompt_encoder:
            prompts = self._apply_layers("prompt_encoder", self.encoder_layers, prompts, prompt_dropout)

        # Cross-modality alignment.
        fused = series
        if prompts is not None and self.fusion == "concatenate":
            fused = Dense(self.width, name="merge", **self.dtypes)(jnp.concatenate([series, prompts], axis=-1))
        elif self.fusion != "none":
            alignment = CrossModalityAttention(self.align_feedforward, name="align", **self.dtypes)
            fused = alignment(series, prompts, alignment_dropout)
        self.sow("intermediates", FUSED, (series, fused))

        # Forecasting.
        decoded = self._apply_layers("decoder", self.decoder_layers, fused, decoder_dropout, memory=fused)
        return denormalize(Dense(self.horizon, name="head", **self.dtypes)(decoded).swapaxes(1, 2))

    def _apply_layers(
        self, name: str, layer_count: int, tokens: Tokens, dropout: Dropout, memory: Tokens | None = None
    ) -> Tokens:
        if layer_count and tokens.shape[-1] % self.heads:
            raise JaxtsError(f"heads={self.heads} must divide the {name}'s width of {tokens.shape[-1]}. Change either.")
        for index in range(layer_count):
            layer = TransformerLayer(self.heads, self.feedforward, name=f"{name}{index}", **self.dtypes)
            tokens = layer(tokens, dropout.for_layer(index), memory)
        return tokens

    def _get_prompts(self, batch: Batch) -> Tokens:
        """The frozen variables are placeholders until `TimeCMAConfig.fit_closed_form` sets them."""
        batch_size, _, channel_count = batch.values.shape
        if self.control == "constant":
            mean = self.variable(FROZEN, "mean", jnp.ones, (self.prompt_width,)).value
            prompts = jnp.broadcast_to(mean, (batch_size, channel_count, self.prompt_width))
        elif self.control == "shuffled" and batch.times is not None:
            bank = self.variable(FROZEN, "bank", jnp.ones, (1, channel_count, self.prompt_width)).value
            prompts = bank[hash_uint32(batch.times[:, 0].astype(jnp.uint32)) % len(bank)]
        elif self.control == "none" and batch.embeddings is not None:
            prompts = batch.embeddings
        else:
            raise JaxtsError(f"TimeCMA needs a Batch with {'embeddings' if self.control == 'none' else 'times'}.")
        if self.standardise:
            prompts = (prompts - self.get_variable(FROZEN, "mean", 0.0)) / self.get_variable(FROZEN, "deviation", 1.0)
        return prompts.astype(self.dtype)
