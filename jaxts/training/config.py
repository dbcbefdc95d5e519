"""The `train` section of a configuration."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from jaxts.layers.elementwise_losses import LOSSES
from jaxts.runtime.config import BaseConfig
from jaxts.runtime.module_source import is_installed_library, read_module_source
from jaxts.runtime.user_objects import is_in_memory, is_reference, normalize_reference
from jaxts.training.optimizer import OPTIMIZERS


class TrainConfig(BaseConfig):
    """The optimizer, the loss and early stopping.

    Attributes:
        patience: Stop after this many epochs without a better validation score.
        steps_per_epoch: At most this many steps between validations; a whole pass over the windows if None.
        validation_windows: Validate each epoch on a sample of this size. The final scores still use every window.
        loss: A name in `LOSSES`, or a reference to an elementwise function of the forecast and the target.
        monitor: The validation score that selects the best epoch.
        optimizer: A name in `OPTIMIZERS`, or a reference to an Optax transformation or to a function that returns one.
        warmup_steps: The learning rate rises linearly over this many steps.
        decay: With the exponential schedule, the learning rate is multiplied by this after each epoch.
        half_period: With the cosine schedule, the epochs from the highest learning rate to `least_rate`.
        clip: The largest norm of a gradient.
        average: Validate and keep a moving average of the weights, which spans about this many epochs.
        freeze: Patterns of the parameter paths that are not trained.
        accumulate: Each device sums the gradients of this many microbatches, to save memory.
        precision: The module's `dtype` in training. Weights stay float32.
        profile: Trace a few steps, after the first, into the run's logs.
        checkpoint_seconds: The time between checkpoints. It has no effect on the result.
        source_hash: The hash of the source of a user's loss and optimizer.
    """

    epochs: PositiveInt = Field(default=100, le=1_000_000)
    patience: PositiveInt = Field(default=5, le=1_000_000)
    batch_size: PositiveInt = Field(default=32, le=1_000_000)
    steps_per_epoch: PositiveInt | None = None
    validation_windows: PositiveInt | None = None
    shuffle: bool = True
    loss: str = "mae"
    monitor: Literal["mae", "mse", "loss"] = "mse"
    optimizer: str = "adamw"
    learning_rate: PositiveFloat = Field(default=1e-3, le=1e38)
    warmup_steps: int = Field(default=0, ge=0, lt=2**31)
    schedule: Literal["exponential", "cosine"] = "exponential"
    decay: float = Field(default=0.95, gt=0, le=1)
    half_period: PositiveInt = 50
    least_rate: NonNegativeFloat = 1e-6
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    average: NonNegativeFloat = 0.0
    freeze: tuple[str, ...] = ()
    accumulate: PositiveInt = 1
    precision: Literal["float32", "bfloat16"] = "float32"
    profile: bool = False
    checkpoint_seconds: NonNegativeFloat = 30.0
    source_hash: str | None = None
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("accumulate", "profile", "checkpoint_seconds")

    @field_validator("loss", "optimizer")
    @classmethod
    def _validate_name(cls, name: str, info: ValidationInfo) -> str:
        if is_reference(name):
            return normalize_reference(name)
        known_names = LOSSES if info.field_name == "loss" else OPTIMIZERS
        if name.lower() not in known_names:
            raise ValueError(f"expected {', '.join(known_names)}, file.py:name or package.module:name")
        return name.lower()

    @field_validator("freeze", mode="before")
    @classmethod
    def _split_patterns(cls, patterns: Any) -> Any:
        if not isinstance(patterns, str):
            return patterns or ()
        # On a command line, a list with a pattern that starts with * is not valid YAML, so it arrives as text.
        text = patterns[1:-1] if patterns.startswith("[") and patterns.endswith("]") else patterns
        return text.replace(",", " ").split()

    def pin_dependencies(self) -> Self:
        """Return a copy with the `source_hash` of the loss and the optimizer, where they are the user's own files."""
        references = {"train.loss": self.loss, "train.optimizer": self.optimizer}
        digests = [
            read_module_source(name, key).digest
            for key, name in references.items()
            if is_reference(name) and not is_in_memory(name) and not is_installed_library(name)
        ]
        return self.model_copy(update={"source_hash": "-".join(digests) or None})
