"""A resolved recipe and its data, in a form that the PyTorch side reads without JAX."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class TrainSettings:
    """The fields of `TrainConfig` that PyTorch implements, with `batch_size` and `steps_per_epoch` resolved."""

    epochs: int
    patience: int
    batch_size: int
    steps_per_epoch: int
    loss: str
    monitor: str
    learning_rate: float
    decay: float
    shuffle: bool = True
    optimizer: str = "adamw"
    warmup_steps: int = 0
    schedule: str = "exponential"
    half_period: int = 50
    least_rate: float = 1e-6
    weight_decay: float = 0.0
    clip: float | None = None
    average: float = 0.0
    precision: str = "float32"

    def compute_learning_rate(self, step_index: int) -> float:
        """Return the learning rate of the step at `step_index`, counted from 0."""
        epoch_index = step_index // self.steps_per_epoch
        if self.schedule == "exponential":
            rate = self.learning_rate * self.decay**epoch_index
        else:
            cosine = (1 + math.cos(math.pi * epoch_index / self.half_period)) / 2
            rate = self.least_rate + (self.learning_rate - self.least_rate) * cosine
        return rate * min(1, (step_index + 1) / max(1, self.warmup_steps))


@dataclass(frozen=True, eq=False)
class ForecastArrays:
    """The data of the PyTorch side.

    Attributes:
        values: The standardized series, one after another, as [rows, channels].
        training_starts: The first row of each training window.
        validation_starts: The first row of each window that is validated after an epoch.
        observed: Which values are not missing; None if all are observed.
        embeddings: The embeddings of the window that starts at each row, for a model that reads any.
        decoder_weight: The least-squares decoder of a SCINet with `start=linear`.
    """

    values: np.ndarray
    training_starts: np.ndarray
    validation_starts: np.ndarray
    observed: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    decoder_weight: np.ndarray | None = None

    def save(self, directory: Path) -> None:
        """Write the arrays to a file in `directory`."""
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        np.savez(directory / "arrays.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`."""
        with np.load(directory / "arrays.npz") as arrays:
            return cls(**arrays)


@dataclass(frozen=True)
class RecipeSpec:
    """What both sides need to run a recipe.

    Attributes:
        recipe: The YAML file or the shipped recipe, as the user named it.
        overrides: The user's texts such as "train.epochs=3".
        cache_directory: The user's cache, which has any downloads and embeddings.
        model_name: "scinet", "timecma" or "gpt4mts".
        model_arguments: The arguments of that model's PyTorch class.
        backbone: The pretrained GPT-2 that the model starts from, if any.
        train: The settings of training.
        seed: The seed of the initial weights, the batch order and dropout.
        step_flops: The arithmetic that one training step needs.
    """

    recipe: str
    overrides: list[str]
    cache_directory: str
    model_name: str
    model_arguments: dict[str, Any]
    backbone: str | None
    train: TrainSettings
    seed: int
    step_flops: float

    def save(self, directory: Path) -> None:
        """Write the spec to a file in `directory`."""
        (directory / "spec.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`."""
        fields = json.loads((directory / "spec.json").read_bytes())
        return cls(**fields | {"train": TrainSettings(**fields["train"])})
