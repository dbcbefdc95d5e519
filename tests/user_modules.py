"""Modules and losses as a user would write them, importable as `tests.user_modules`."""

import flax.linen as nn
import jax.numpy as jnp


class NormalizedNetwork(nn.Module):
    horizon: int
    width: int = 8

    @nn.compact
    def __call__(self, values, train=False):
        # Without a bias here: its gradient would be rounding noise, which Adam turns into whole steps.
        hidden = nn.Dense(self.width, use_bias=False, name="encoder")(values.swapaxes(1, 2))
        hidden = nn.BatchNorm(use_running_average=not train, momentum=0.5, name="norm")(hidden)
        hidden = nn.Dropout(0.1, deterministic=not train)(nn.relu(hidden))
        return nn.Dense(self.horizon, name="head")(hidden).swapaxes(1, 2)


class InputRecorder(nn.Module):
    """Keeps the size and the sum of its last training batch in a collection of its own."""

    horizon: int

    @nn.compact
    def __call__(self, values, train=False):
        batch_size = self.variable("statistics", "batch_size", jnp.zeros, ())
        total = self.variable("statistics", "total", jnp.zeros, ())
        if train:
            batch_size.value = jnp.float32(len(values))
            total.value = values.sum()
        return nn.Dense(self.horizon)(values.swapaxes(1, 2)).swapaxes(1, 2)


def compute_upper_quantile_loss(forecast, target):
    return jnp.maximum(0.9 * (target - forecast), 0.1 * (forecast - target))
