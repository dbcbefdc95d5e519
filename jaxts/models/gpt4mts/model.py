"""GPT4MTS."""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.layers.dense import Dense
from jaxts.layers.dropout import Dropout, hash_uint32
from jaxts.layers.instance_norm import InstanceNorm
from jaxts.layers.precision import PrecisionModule
from jaxts.models.gpt4mts.backbone import PromptedGPT2
from jaxts.models.gpt4mts.shortcut import Shortcut
from jaxts.models.variables import FROZEN
from jaxts.text.backbone import Architecture

Text = Literal["real", "none", "shuffled", "constant"]

# GPT-2's final states reach the hundreds, so beside the shortcut the head must take small steps.
_CORRECTION_SCALE = 0.01


def count_patches(lookback: int, patch: int, stride: int) -> int:
    """Return the number of patches of length `patch`, `stride` steps apart, in a window of `lookback` steps."""
    return max(0, lookback + stride - patch) // stride + 1


def get_patch_steps(lookback: int, patch: int, stride: int) -> np.ndarray:
    """Return the steps of each patch as [patches, patch], with the last step repeated `stride` times."""
    if lookback + stride < patch:
        raise JaxtsError(f"model.patch={patch} exceeds lookback={lookback} plus stride={stride}. Lower model.patch.")
    starts = stride * np.arange(count_patches(lookback, patch, stride))
    return (starts[:, None] + np.arange(patch)).clip(max=lookback - 1)


def sample_texts(bank: Any, times: Any) -> Any:
    """Return an entry of `bank` for each of the `times`, which depends on nothing else, in NumPy or JAX."""
    return bank[hash_uint32(times.astype(np.uint32)) % len(bank)]


class GPT4MTS(PrecisionModule):
    """GPT4MTS (Jia et al., 2024). Each channel is forecast alone, and `Batch.embeddings` has a vector for each step.

    Departures from the paper: a window's channels share the prompt's states, and so their dropout; and `shortcut`.

    Attributes:
        horizon: The number of steps to forecast.
        architecture: The sizes of GPT-2.
        layers: The number of its blocks that are used.
        patch: The number of steps in a patch.
        stride: The number of steps between patches.
        dropout: The dropout rate in GPT-2.
        text: With "none" the model is GPT4TS. The controls "shuffled" and "constant" read a frozen bank of vectors.
        text_width: The width of the embeddings.
        shortcut: Whether the network only corrects a linear forecast from the values and the latest text, which the
            average over a patch would dilute.
    """

    horizon: int
    architecture: Architecture = Architecture()
    layers: int = 6
    patch: int = 8
    stride: int = 4
    dropout: float = 0.1
    text: Text = "real"
    text_width: int = 768
    shortcut: bool = False

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        batch_size, lookback, channel_count = batch.values.shape
        width = self.architecture.width
        patch_steps = get_patch_steps(lookback, self.patch, self.stride)
        dropout = Dropout.from_batch(self, batch, self.dropout, train)

        def restore_channels(forecast: Float[Array, "batch*channels horizon 1"]) -> Array:
            return forecast.reshape(batch_size, channel_count, -1).swapaxes(1, 2)

        # Each channel is normalized, cut into patches and embedded.
        channels = batch.values.swapaxes(1, 2).reshape(-1, lookback, 1)
        channels, denormalize = InstanceNorm(name="norm", **self.dtypes)(channels)
        patches = channels.reshape(batch_size, channel_count, lookback)[..., patch_steps]
        series = Dense(width, name="patch_embed", **self.dtypes)(patches)

        # The texts of each patch are averaged into a soft prompt.
        texts = self._get_texts(batch)
        prompt = series[:, 0, :0]
        if texts is not None:
            patch_means = jnp.einsum("pt,btw->bpw", np.eye(lookback, dtype=np.float32)[patch_steps].mean(1), texts)
            prompt = nn.relu(Dense(width, name="text_embed", **self.dtypes)(patch_means))

        # GPT-2 reads the prompt and then the patches, and a linear head reads the patches' states.
        states = PromptedGPT2(self.architecture, self.layers, name="gpt2", **self.dtypes)(prompt, series, dropout)
        initializer = nn.initializers.zeros if self.shortcut else None
        head = Dense(self.horizon, initializer, initializer, name="head", **self.dtypes)
        forecast = head(states.reshape(batch_size, channel_count, -1)).reshape(-1, self.horizon, 1)
        if not self.shortcut:
            return restore_channels(denormalize(forecast))
        correction = restore_channels(denormalize(_CORRECTION_SCALE * forecast) - denormalize(jnp.zeros(())))
        latest_text = None if texts is None else texts[:, -1]
        return Shortcut(self.horizon, name="shortcut")(batch.values, latest_text) + correction

    def _get_texts(self, batch: Batch) -> Float[Array, "batch lookback text_width"] | None:
        if self.text == "none":
            return None
        if self.text == "real":
            if batch.embeddings is None:
                raise JaxtsError('GPT4MTS needs Batch(values, embeddings=...), or text="none".')
            return batch.embeddings
        assert batch.times is not None
        bank = self.variable(FROZEN, "bank", jnp.zeros, (1, self.text_width)).value
        return sample_texts(jnp.asarray(bank), batch.times[:, : batch.values.shape[1]])
