"""TimeCMA (Liu et al., 2025) in PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class CrossModalityAttention(nn.Module):
    """Attention from each dimension of the series' tokens to those of the prompts', with channels as features."""

    def __init__(self, channels: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.value = nn.Linear(channels, channels)
        self.out = nn.Linear(channels, channels)
        self.norm1 = nn.LayerNorm(channels)
        self.norm2 = nn.LayerNorm(channels)
        self.linear1 = nn.Linear(channels, feedforward)
        self.linear2 = nn.Linear(feedforward, channels)
        self.dropout = nn.Dropout(dropout)

    def forward(self, series: Tensor, prompts: Tensor) -> Tensor:
        series = self.norm1(series.transpose(1, 2))
        prompts = self.norm1(prompts.transpose(1, 2))
        attended = functional.scaled_dot_product_attention(
            self.query(series), self.key(prompts), self.value(prompts), dropout_p=self.dropout.p * self.training
        )
        series = self.norm2(series + self.dropout(self.dropout(self.out(attended))))
        hidden = self.dropout(functional.gelu(self.linear1(series)))
        return (series + self.dropout(self.linear2(hidden))).transpose(1, 2)


class TimeCMA(nn.Module):
    """Maps [batch, lookback, channels] and [batch, channels, prompt_width] to [batch, horizon, channels].

    The arguments after `channels` are the fields of `jaxts.models.TimeCMA`.
    """

    def __init__(
        self,
        lookback: int,
        horizon: int,
        channels: int,
        width: int,
        prompt_width: int = 768,
        heads: int = 8,
        encoder_layers: int = 1,
        decoder_layers: int = 1,
        feedforward: int = 2048,
        align_feedforward: int = 32,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()

        def create_layers(layer_class: type[nn.Module], layer_width: int, layer_count: int) -> nn.ModuleList:
            return nn.ModuleList(
                layer_class(layer_width, heads, feedforward, dropout, batch_first=True, norm_first=True)
                for _ in range(layer_count)
            )

        self.embed = nn.Linear(lookback, width)
        self.series_encoder = create_layers(nn.TransformerEncoderLayer, width, encoder_layers)
        self.prompt_encoder = create_layers(nn.TransformerEncoderLayer, prompt_width, encoder_layers)
        self.align = CrossModalityAttention(channels, align_feedforward, dropout)
        self.decoder = create_layers(nn.TransformerDecoderLayer, width, decoder_layers)
        self.head = nn.Linear(width, horizon)

    def forward(self, values: Tensor, prompts: Tensor) -> Tensor:
        variance, mean = torch.var_mean(values, dim=1, keepdim=True, correction=0)
        standard_deviation = torch.sqrt(variance + 1e-5)
        series = self.embed(((values - mean) / standard_deviation).transpose(1, 2))
        for series_layer, prompt_layer in zip(self.series_encoder, self.prompt_encoder, strict=True):
            series = series_layer(series)
            prompts = prompt_layer(prompts)
        memory = self.align(series, prompts)
        decoded = memory
        for layer in self.decoder:
            decoded = layer(decoded, memory)
        return self.head(decoded).transpose(1, 2) * standard_deviation + mean
