"""GPT4MTS (Jia et al., 2024) in PyTorch, on Hugging Face's GPT-2."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import GPT2Config, GPT2Model


class GPT4MTS(nn.Module):
    """Maps [batch, lookback, channels] and [batch, lookback, text_width] to [batch, horizon, channels].

    `width`, `heads` and `positions` are GPT-2's sizes. The other arguments are the fields of `jaxts.models.GPT4MTS`.
    """

    def __init__(
        self,
        lookback: int,
        horizon: int,
        patch: int,
        stride: int,
        width: int,
        heads: int,
        layers: int,
        positions: int,
        channels: int = 1,
        text_width: int | None = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.patch = patch
        self.stride = stride
        self.channels = channels
        sizes = {"n_embd": width, "n_head": heads, "n_layer": layers, "n_positions": positions, "vocab_size": 1}
        dropout_rates = dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], dropout)
        options = {"use_cache": False, "bos_token_id": 0, "eos_token_id": 0}
        self.gpt2 = GPT2Model(GPT2Config.from_dict(sizes | dropout_rates | options))
        for name, parameter in self.gpt2.named_parameters():
            parameter.requires_grad = "ln_" in name or "wpe" in name
        self.norm = nn.ParameterDict({"weight": torch.ones(1), "bias": torch.zeros(1)})
        self.patch_embed = nn.Linear(patch, width)
        self.text_embed = nn.Linear(text_width or width, width)
        patch_count = (lookback + stride - patch) // stride + 1
        self.head = nn.Linear(patch_count * width, horizon)

    def load_backbone(self, name: str) -> None:
        """Copy the weights of the GPT-2 with the hub name or the directory `name`, except its token embeddings."""
        pretrained_weights = GPT2Model.from_pretrained(name).state_dict()
        del pretrained_weights["wte.weight"]
        self.gpt2.load_state_dict(pretrained_weights, strict=False)

    def forward(self, values: Tensor, texts: Tensor) -> Tensor:
        prompt = functional.relu(self.text_embed(self._split_patches(texts).mean(-1).mT))
        if self.channels == 1:
            return self._forecast_channel(values, prompt)
        channel_values = values.mT.flatten(0, 1)[..., None]
        forecast = self._forecast_channel(channel_values, prompt.repeat_interleave(self.channels, 0))
        return forecast.reshape(len(values), self.channels, -1).mT

    def _forecast_channel(self, values: Tensor, prompt: Tensor) -> Tensor:
        variance, mean = torch.var_mean(values, 1, correction=0, keepdim=True)
        scale = torch.sqrt(variance + 1e-5) / self.norm["weight"]
        normalized = (values - mean) / scale + self.norm["bias"]
        series = self.patch_embed(self._split_patches(normalized)[:, 0])
        states = self.gpt2(inputs_embeds=torch.cat([prompt, series], 1)).last_hidden_state
        forecast = self.head(states[:, prompt.shape[1] :].flatten(1))[..., None]
        return (forecast - self.norm["bias"]) * scale + mean

    def _split_patches(self, steps: Tensor) -> Tensor:
        """Map [batch, steps, features] to [batch, features, patches, patch], with the last step repeated."""
        return functional.pad(steps.mT, (0, self.stride), "replicate").unfold(-1, self.patch, self.stride)
