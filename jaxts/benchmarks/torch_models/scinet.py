"""SCINet (Liu et al., 2022) in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


class Filter(nn.Module):
    """Two convolutions on [batch, channels, steps], which keep that shape."""

    def __init__(self, channels: int, expansion: float, kernel: int, groups: int, dropout: float) -> None:
        super().__init__()
        hidden_count = max(int(channels * expansion), groups)
        self.pad = nn.ReplicationPad1d(((kernel - 1) // 2 + 1, kernel // 2 + 1))
        self.conv1 = nn.Conv1d(channels, hidden_count, kernel, groups=groups)
        self.dropout = nn.Dropout(dropout)
        self.conv2 = nn.Conv1d(hidden_count, channels, 3, groups=groups)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = nn.functional.leaky_relu(self.conv1(self.pad(inputs)), 0.01, inplace=True)
        return torch.tanh(self.conv2(self.dropout(hidden)))


class SCITree(nn.Module):
    """A node, with the subtree `e` for the even steps and `o` for the odd ones, on [batch, channels, steps]."""

    def __init__(self, levels: int, create_filter: Callable[[], Filter]) -> None:
        super().__init__()
        self.phi = create_filter()
        self.psi = create_filter()
        self.eta = create_filter()
        self.rho = create_filter()
        self.e: nn.Module = SCITree(levels - 1, create_filter) if levels > 1 else nn.Identity()
        self.o: nn.Module = SCITree(levels - 1, create_filter) if levels > 1 else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        even = inputs[..., 0::2]
        odd = inputs[..., 1::2]
        scaled_even = even * torch.exp(self.psi(odd))
        scaled_odd = odd * torch.exp(self.phi(even))
        shifted_even = scaled_even + self.eta(scaled_odd)
        shifted_odd = scaled_odd - self.rho(scaled_even)
        return torch.stack([self.e(shifted_even), self.o(shifted_odd)], dim=-1).flatten(-2)


class Stack(nn.Module):
    """A tree with a residual connection, and a linear decoder from `length` steps to `horizon` steps."""

    def __init__(self, length: int, horizon: int, tree: SCITree) -> None:
        super().__init__()
        self.tree = tree
        self.decoder = nn.Linear(length, horizon, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.decoder(self.tree(inputs) + inputs)


class SCINet(nn.Module):
    """Maps [batch, lookback, channels] to one forecast [batch, horizon, channels] for each stack.

    The arguments after `channels` are the fields of `jaxts.models.SCINet`. Each stack's input length must be a multiple
    of `2**levels`.
    """

    def __init__(
        self,
        lookback: int,
        horizon: int,
        channels: int,
        expansion: float,
        levels: int,
        stacks: int = 1,
        kernel: int = 5,
        groups: int = 1,
        dropout: float = 0.0,
        instance_norm: bool = False,
        keep: int = 0,
        independent: bool = False,
    ) -> None:
        super().__init__()
        self.keep = min(keep or lookback, lookback)
        self.instance_norm = instance_norm
        self.independent = independent
        mixed_channels = 1 if independent else channels
        if instance_norm:
            self.weight = nn.Parameter(torch.ones(mixed_channels, 1))
            self.bias = nn.Parameter(torch.zeros(mixed_channels, 1))
        create_filter = partial(Filter, mixed_channels, expansion, kernel, groups, dropout)
        lengths = [lookback] + [self.keep + horizon] * (stacks - 1)
        self.stacks = nn.ModuleList(Stack(length, horizon, SCITree(levels, create_filter)) for length in lengths)

    @torch.no_grad()
    def load_linear_start(self, decoder_weight: Tensor) -> None:
        """Start as `model.start=linear` does: the tree is an identity, and the decoder has `decoder_weight`."""
        self.bias.fill_(1)
        self.get_parameter("stacks.0.decoder.weight").copy_(decoder_weight)
        for name, parameter in self.named_parameters():
            if ".conv2." in name:
                parameter.zero_()

    def forward(self, values: Tensor) -> list[Tensor]:
        history = values.transpose(1, 2)
        if self.independent:
            history = history.reshape(-1, 1, history.shape[-1])
        if self.instance_norm:
            variance, mean = torch.var_mean(history, dim=-1, keepdim=True, correction=0)
            standard_deviation = torch.sqrt(variance + 1e-5)
            history = (history - mean) / standard_deviation * self.weight + self.bias
        forecasts: list[Tensor] = []
        for stack in self.stacks:
            inputs = torch.cat([history[..., -self.keep :], forecasts[-1]], dim=-1) if forecasts else history
            forecasts.append(stack(inputs))
        if self.instance_norm:
            forecasts = [(forecast - self.bias) / self.weight * standard_deviation + mean for forecast in forecasts]
        if self.independent:
            forecasts = [forecast.reshape(len(values), -1, forecast.shape[-1]) for forecast in forecasts]
        return [forecast.transpose(1, 2) for forecast in forecasts]
