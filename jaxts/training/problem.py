"""What a task hands to the trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import Mesh

from jaxts.models.protocols import ModelRequirements
from jaxts.models.variables import Variables
from jaxts.training.initial_weights import InitialWeights
from jaxts.training.losses import Loss
from jaxts.training.sampler import Examples


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """A loss, with the data and the variables to minimize it on.

    Attributes:
        loss: The loss.
        variables: The module's newly initialized variables.
        rows: The data that stays on the devices.
        examples: The training examples, which index `rows`.
        mesh: The devices.
        requirements: The model's requirements.
        initial_weights: Saved weights that replace those in `variables`.
        repeat_dataset: Give an epoch `train.steps_per_epoch` steps even if those are several passes.
        complete_variables: Adds whatever is fitted in closed form to an epoch's variables.
        validate: Scores an epoch's complete variables. Without it, the last epoch counts as the best.
    """

    loss: Loss
    variables: Variables
    rows: Any
    examples: Examples
    mesh: Mesh
    requirements: ModelRequirements
    initial_weights: InitialWeights | None = None
    repeat_dataset: bool = False
    complete_variables: Callable[[Variables], Variables] = dict
    validate: Callable[[Variables], dict[str, float]] | None = None

    @property
    def is_trainable(self) -> bool:
        """Whether the model takes gradient steps."""
        return self.requirements.is_trained and bool(jax.tree.leaves(self.variables.get("params")))
