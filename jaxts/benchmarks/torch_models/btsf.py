"""BTSF (Yang and Hong, 2022) in PyTorch, for series of one length."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Refinement(nn.Module):
    """One loop of spectrum-to-time and time-to-spectrum aggregation, on [batch, width, pooled positions]."""

    def __init__(self, temporal_size: int, spectral_size: int, width: int) -> None:
        super().__init__()
        self.pairing = nn.Parameter(torch.randn(temporal_size, spectral_size) / spectral_size**0.5)
        self.s2t_conv = nn.Conv1d(width, temporal_size, 1)
        self.t2s_conv = nn.Conv1d(width, spectral_size, 1)
        # A causal convolution of two steps plus its mirror image is one centered convolution of three.
        self.s2t_bicausal = nn.Conv1d(width, width, 3, padding=1, bias=False)
        self.t2s_bicausal = nn.Conv1d(width, width, 3, padding=1, bias=False)

    def forward(self, temporal: Tensor, spectral: Tensor) -> tuple[Tensor, Tensor]:
        bilinear = temporal @ self.pairing @ spectral.mT
        scale = temporal.shape[1] ** -0.5
        temporal_update = self.s2t_bicausal(functional.relu(self.s2t_conv(bilinear.mT)).mT)
        spectral_update = self.t2s_conv(self.t2s_bicausal(bilinear)).mT
        temporal = _normalize_features(temporal + temporal_update * scale)
        spectral = _normalize_features(spectral + spectral_update * scale)
        return temporal, spectral


class BTSF(nn.Module):
    """Maps [batch, channels, steps] to [batch, features]. The other arguments are fields of `jaxts.models.BTSF`."""

    def __init__(
        self, channels: int, segment: int, blocks: int, width: int = 64, bins: int = 2, bands: int = 4, loops: int = 3
    ) -> None:
        super().__init__()
        self.segment = segment
        self.bins = bins
        self.bands = bands
        self.loops = loops
        dilated_layers = (nn.Conv1d(width, width, 3, dilation=3**block) for block in range(1, blocks + 1))
        self.temporal = nn.ModuleList([nn.Conv1d(channels, width, 7), *dilated_layers])
        self.spectral = nn.ModuleList([nn.Conv1d(channels, width, 3, padding=1), nn.Conv1d(width, width, 3, padding=1)])
        temporal_size = bins * (blocks + 1)
        joint_size = temporal_size + bands
        self.refinement = Refinement(temporal_size, bands, width)
        self.linear = nn.Linear(joint_size, joint_size, bias=False)
        self.u = nn.Linear(temporal_size, joint_size, bias=False)
        self.v = nn.Linear(bands, joint_size, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        temporal = self._encode_time(values)
        spectral = self._encode_spectrum(values)
        unrefined = torch.cat([temporal, spectral], 2)
        temporal = _normalize_features(temporal)
        spectral = _normalize_features(spectral)
        for _ in range(self.loops):
            temporal, spectral = self.refinement(temporal, spectral)
        return torch.sigmoid(self.linear(unrefined) + self.u(temporal) * self.v(spectral)).mT.flatten(1)

    def _encode_time(self, values: Tensor) -> Tensor:
        hidden = self.temporal[0](functional.pad(values, (6, 0)))
        pooled = [functional.adaptive_max_pool1d(hidden, self.bins)]
        for block, convolution in enumerate(self.temporal[1:], 1):
            output = convolution(functional.pad(functional.relu(hidden), (2 * 3**block, 0)))
            pooled.append(functional.adaptive_max_pool1d(output, self.bins))
            hidden = hidden + output
        return torch.cat(pooled, 2)

    def _encode_spectrum(self, values: Tensor) -> Tensor:
        step_count = values.shape[2]
        segments = functional.pad(values, (0, -step_count % self.segment)).unflatten(2, (-1, self.segment))
        power = torch.view_as_real(torch.fft.rfft(segments)).square().sum((2, 4))
        hidden = self.spectral[0](torch.log1p(torch.sqrt(power / step_count)))
        return functional.adaptive_max_pool1d(hidden + self.spectral[1](functional.relu(hidden)), self.bands)


def compute_contrastive_loss(features: Tensor, group_size: int, temperature: float) -> Tensor:
    """Return the InfoNCE loss within groups of `group_size` series. `features` has the anchors, then the positives."""
    directions = functional.normalize(features - 0.5)
    views = directions.unflatten(0, (2, -1, group_size)).transpose(0, 1).flatten(1, 2)
    is_self = torch.eye(2 * group_size, dtype=torch.bool, device=features.device)
    similarity = (views @ views.mT / temperature).masked_fill(is_self, -torch.inf)
    positive_indices = torch.arange(2 * group_size, device=features.device).roll(group_size).repeat(len(views))
    return functional.cross_entropy(similarity.flatten(0, 1), positive_indices)


def _normalize_features(features: Tensor) -> Tensor:
    return functional.layer_norm(features, features.shape[1:])
