"""The one trainer: state, optimizer, step, loop and checkpoints. `build_train_step` serves a user's own loop."""

from jaxts.training.state import TrainState, create_train_state
from jaxts.training.step import build_train_step

__all__ = ["TrainState", "build_train_step", "create_train_state"]
