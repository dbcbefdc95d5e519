"""An LSTM on Time2Vec (Kazemi et al., 2019), in PyTorch."""

import torch
from torch import Tensor, nn


class Time2VecLSTM(nn.Module):
    """Maps padded times [batch, steps], and their lengths on the host, to logits.

    cuDNN is fastest on packed sequences. On a CPU only padded ones reach oneDNN's fused kernel, which is faster.
    """

    def __init__(self, period_count: int, width: int, class_count: int) -> None:
        super().__init__()
        self.time = nn.Linear(1, 1 + period_count)
        self.lstm = nn.LSTM(1 + period_count, width)
        self.head = nn.Linear(width, class_count)

    def forward(self, times: Tensor, lengths: Tensor) -> Tensor:
        phases = self.time(times.T[: int(lengths.max()), :, None])
        inputs = torch.cat([phases[..., :1], phases[..., 1:].sin()], -1)
        if times.is_cuda:
            packed_inputs = nn.utils.rnn.pack_padded_sequence(inputs, lengths, enforce_sorted=False)
            _, (last_states, _) = self.lstm(packed_inputs)
            return self.head(last_states[0])
        states, _ = self.lstm(inputs)
        return self.head(states[lengths - 1, torch.arange(len(lengths))])
