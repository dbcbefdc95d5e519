"""SCINet's stacks."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.layers import InstanceNorm
from jaxts.layers.dropout import generate_random_bits, get_example_seeds, hash_uint32
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule
from jaxts.models.scinet.tree import SCITree, Steps
from jaxts.models.variables import EARLIER_FORECASTS

STAGES = "stages"
"""Each stack sows its input, its tree's output and its decoder's input under this name."""


class SCINet(PrecisionModule):
    """Sample convolution and interaction (Liu et al., 2022): [batch, lookback, channels] to [batch, horizon, channels].

    Departures from the paper: a stack's input is lengthened to a multiple of `2**levels` by repeating its first step,
    there may be any number of stacks, and a filter has at least one hidden channel for each group.

    Attributes:
        horizon: The number of steps to forecast.
        expansion: The number of a filter's hidden channels for each channel.
        levels: The depth of the tree.
        stacks: The number of trees. Each later one reads the forecast of the one before.
        kernel: The size of a filter's first convolution.
        groups: The number of groups of channels, which the convolutions do not mix.
        dropout: The dropout rate inside the filters.
        instance_norm: Whether each window is standardized, and the forecast restored.
        keep: How many steps of the input a later stack reads before the last forecast; all of them if 0.
        interaction: If false, each half goes through two filters alone.
        shared_filters: Whether a node's four filters have one set of weights.
        residual: Whether a stack's input is added to its tree's output.
        decoder: If false, a stack's forecast is the last `horizon` steps of its input to the decoder.
        signs: The signs of the updates to the even and the odd half.
        independent: Not in the paper: forecast each channel alone, with one network for all of them.
    """

    horizon: int
    expansion: float = 4.0
    levels: int = 3
    stacks: int = 1
    kernel: int = 5
    groups: int = 1
    dropout: float = 0.5
    instance_norm: bool = True
    keep: int = 0
    interaction: bool = True
    shared_filters: bool = False
    residual: bool = True
    decoder: bool = True
    signs: str = "+-"
    independent: bool = False

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        seeds = get_example_seeds(self, batch) if train and self.dropout else None
        values = batch.values
        batch_size, lookback, channel_count = values.shape
        if self.independent:
            values = values.swapaxes(1, 2).reshape(-1, lookback, 1)
            seeds = None if seeds is None else generate_random_bits(seeds, channel_count).ravel()
        if self.instance_norm:
            values, denormalize = InstanceNorm(name="norm", **self.dtypes)(values)

        def restore_output(forecast: Steps) -> Array:
            forecast = denormalize(forecast.T) if self.instance_norm else forecast.T
            return forecast.reshape(batch_size, channel_count, -1).swapaxes(1, 2) if self.independent else forecast

        history = jnp.asarray(values, self.dtype).T
        forecast = self._apply_stack(0, history, seeds)
        for index in range(1, self.stacks):
            self.sow("intermediates", EARLIER_FORECASTS, restore_output(forecast))
            seeds = None if seeds is None else hash_uint32(seeds + 1)
            forecast = self._apply_stack(index, jnp.concatenate([history[:, -self.keep :], forecast], axis=1), seeds)
        return restore_output(forecast)

    def _apply_stack(self, index: int, inputs: Steps, seeds: Array | None) -> Steps:
        """Compute `decoder(tree(inputs) + inputs)`."""
        channel_count, step_count, _ = inputs.shape
        hidden_count = max(int(channel_count * self.expansion), self.groups)
        self._validate_sizes(channel_count, hidden_count, step_count)
        sizes = hidden_count, self.levels, self.kernel, self.groups, self.dropout
        tree = SCITree(*sizes, self.interaction, self.shared_filters, self.signs, name=f"tree{index}", **self.dtypes)
        tree_output = tree(inputs, seeds)
        encoded = tree_output + inputs if self.residual else tree_output
        self.sow("intermediates", STAGES, (inputs, tree_output, encoded))
        if not self.decoder:
            return encoded[:, -self.horizon :]
        decoder = self.create_param(f"decoder{index}", uniform(step_count), (self.horizon, step_count))
        return jnp.einsum("ht,ctb->chb", decoder, encoded)

    def _validate_sizes(self, channel_count: int, hidden_count: int, step_count: int) -> None:
        if channel_count % self.groups or hidden_count % self.groups:
            raise JaxtsError(
                f"groups={self.groups} must divide both the {channel_count} channels and the {hidden_count} hidden "
                "ones. Change groups or expansion."
            )
        if not self.decoder and self.horizon > step_count:
            raise JaxtsError(
                f"decoder=false needs at least horizon={self.horizon} input steps, got {step_count}. "
                "Increase the lookback."
            )
