"""GPT-2 with only its norms and positions left to train, reading several channels after one prompt."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts import kernels
from jaxts.kernels.reference.attention import compute_attention
from jaxts.layers.dropout import Dropout
from jaxts.layers.precision import PrecisionModule
from jaxts.layers.transformer import LayerNorm, Tokens
from jaxts.models.variables import PRETRAINED, Variables
from jaxts.text.backbone import Architecture
from jaxts.text.layers import initialize_weights, merge_heads, split_heads
from jaxts.text.weights import Params

Patches = Float[Array, "batch channels patches width"]


class FrozenDense(PrecisionModule):
    """A linear layer with `features` outputs, whose weights are in the collection `PRETRAINED`."""

    features: int

    @nn.compact
    def __call__(self, inputs: Tokens) -> Tokens:
        shape = inputs.shape[-1], self.features
        kernel = self.variable(
            PRETRAINED, "kernel", lambda: initialize_weights(self.make_rng("params"), shape, self.param_dtype)
        )
        transposed = self.variable(PRETRAINED, "transposed", lambda: kernel.value.T)
        bias = self.variable(PRETRAINED, "bias", jnp.zeros, shape[1:], self.param_dtype)
        *matrices, bias_value = (jnp.asarray(variable.value, self.dtype) for variable in (kernel, transposed, bias))
        return kernels.apply_frozen_linear(inputs, *matrices) + bias_value


class PromptedBlock(PrecisionModule):
    """GPT-2's block, on a prompt and then each channel's patches. A channel sees the prompt, but no other channel.

    Attributes:
        architecture: The sizes of GPT-2.
        prompt_length: The number of leading tokens that are the prompt.
        patch_count: The number of tokens of each channel.
        drops_prompt: Whether only the channels' tokens are returned, as suffices in the last block.
    """

    architecture: Architecture
    prompt_length: int
    patch_count: int
    drops_prompt: bool

    @nn.compact
    def __call__(self, hidden: Tokens, dropout: Dropout) -> Tokens:
        width = self.architecture.width
        dense = partial(FrozenDense, **self.dtypes)
        norm = partial(LayerNorm, epsilon=self.architecture.epsilon, **self.dtypes)

        projections = jnp.split(
            dense(features=3 * width, name="project")(norm(name="attention_norm")(hidden)), 3, axis=-1
        )
        query, key, value = map(self._split_channels, projections)
        causal_mask = jnp.tri(self.prompt_length + self.patch_count, dtype=bool)
        per_channel = merge_heads(compute_attention(query, key, value, causal_mask, partial(dropout, mask_index=0)))
        attended = per_channel[:, :, self.prompt_length :].reshape(len(hidden), -1, width)
        if self.drops_prompt:
            hidden = hidden[:, self.prompt_length :]
        else:
            attended = jnp.concatenate([per_channel[:, 0, : self.prompt_length], attended], axis=1)
        hidden = kernels.add_residual(hidden, dropout(dense(features=width, name="out")(attended), 1))

        expanded = nn.gelu(dense(features=4 * width, name="expand")(norm(name="mlp_norm")(hidden)))
        return kernels.add_residual(hidden, dropout(dense(features=width, name="contract")(expanded), 2))

    @nn.nowrap
    def _split_channels(self, tokens: Tokens) -> Float[Array, "batch channels heads tokens head_width"]:
        """Give each channel a sequence of its own: the prompt, then its patches."""
        patches = tokens[:, self.prompt_length :].reshape(len(tokens), -1, self.patch_count, tokens.shape[-1])
        prompts = tokens[:, None, : self.prompt_length].repeat(patches.shape[1], axis=1)
        return split_heads(jnp.concatenate([prompts, patches], axis=2), self.architecture.heads)


class PromptedGPT2(PrecisionModule):
    """The first `layers` blocks of `architecture`, and the final norm, with only the positions that are used."""

    architecture: Architecture
    layers: int

    @nn.compact
    def __call__(self, prompt: Tokens, series: Patches, dropout: Dropout) -> Patches:
        batch_size, _, patch_count, width = series.shape
        prompt_length = prompt.shape[1]
        positions = self.create_param("positions", initialize_weights, (prompt_length + patch_count, width))
        series_tokens = (series + positions[prompt_length:]).reshape(batch_size, -1, width)
        hidden = dropout(jnp.concatenate([prompt + positions[:prompt_length], series_tokens], axis=1), 0)
        for index in range(self.layers):
            is_last = index == self.layers - 1
            block = PromptedBlock(
                self.architecture, prompt_length, patch_count, is_last, name=f"blocks_{index}", **self.dtypes
            )
            hidden = block(hidden, dropout.for_layer(index))
        final_norm = LayerNorm(epsilon=self.architecture.epsilon, name="final_norm", **self.dtypes)
        return final_norm(hidden).reshape(series.shape)


def convert_gpt2_params(gpt2: Params, token_count: int) -> Variables:
    """Return the variables of a `PromptedGPT2` with `token_count` positions, from the parameters `gpt2` of a `GPT2`."""
    params = {"positions": gpt2["positions"]["embedding"][:token_count].copy(), "final_norm": gpt2["final_norm"]}
    pretrained: dict[str, Any] = {}
    for name in [name for name in gpt2 if name.startswith("blocks_")]:
        block = gpt2[name]
        project = jax.tree.map(lambda *parts: np.concatenate(parts, -1), block["query"], block["key"], block["value"])
        layers = {"project": project} | {role: block[role] for role in ("out", "expand", "contract")}
        pretrained[name] = {role: layer | {"transposed": _transpose(layer["kernel"])} for role, layer in layers.items()}
        params[name] = {norm: block[norm] for norm in ("attention_norm", "mlp_norm")}
    return {"params": params, PRETRAINED: pretrained}


def _transpose(matrix: np.ndarray) -> np.ndarray:
    """Copy a few rows at a time, which stay in the cache. That is five times as fast as one copy."""
    bands = [matrix[start : start + 16].T for start in range(0, len(matrix), 16)]
    return np.concatenate(bands, 1, out=np.empty(matrix.shape[::-1], matrix.dtype))
