"""The losses of a point forecast."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxts.errors import JaxtsError

LossFunction = Callable[[Array, Array], Array]
"""Maps a forecast and a target to the loss of each element."""

LOSSES: dict[str, LossFunction] = {
    "mae": lambda forecast, target: jnp.abs(forecast - target),
    "mse": lambda forecast, target: jnp.square(forecast - target),
    "huber": optax.huber_loss,
}


def compute_elementwise_loss(loss: str | LossFunction, forecast: Array, target: Array) -> Array:
    """Apply `loss`, a name in `LOSSES` or a function.

    Raises:
        JaxtsError: If the function does not return one value for each element.
    """
    losses = (LOSSES[loss] if isinstance(loss, str) else loss)(forecast, target)
    if jnp.shape(losses) != target.shape:
        raise JaxtsError(
            f"loss(forecast, target) returned shape {jnp.shape(losses)}; expected {target.shape}, one value for each "
            "element. Remove its mean or sum: jaxts averages over the observed targets."
        )
    return losses
