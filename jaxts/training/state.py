"""Everything that a training step changes, as one tree of arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import optax

from jaxts.models.variables import Variables


class TrainState(NamedTuple):
    """The state of `build_train_step`.

    Attributes:
        params: The parameters that the optimizer updates.
        collections: The module's other collections, such as "batch_stats".
        optimizer_state: The state of the Optax transformation.
        step: The number of steps taken.
        seed: With `step`, it determines the dropout masks.
    """

    params: Any
    collections: Variables
    optimizer_state: optax.OptState
    step: Any
    seed: Any

    @property
    def variables(self) -> Variables:
        """The module's variables, for `module.apply`."""
        return {**self.collections, "params": self.params}


class LoopState(NamedTuple):
    """The trainer's state: a `TrainState`, the loss of the first step, and the sum of the current epoch's losses."""

    train: TrainState
    first_loss: Any
    epoch_loss: Any


def create_train_state(
    variables: Mapping[str, Any], optimizer: optax.GradientTransformation, seed: Any = 0
) -> TrainState:
    """Return the state at step 0.

    Args:
        variables: A module's variables, from `module.init` or `model.variables`.
        optimizer: The transformation that is given to `build_train_step`.
        seed: The seed of dropout.
    """
    collections = dict(variables)
    params = collections.pop("params")
    seed = np.uint32(seed) if isinstance(seed, int) else seed
    return TrainState(params, collections, optimizer.init(params), np.int32(0), seed)
