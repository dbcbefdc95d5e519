"""The loss of a module on whole series."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxts.data.series_dataset import SeriesArrays, SeriesSlices
from jaxts.data.windows import Batch
from jaxts.models.variables import PENALTY, SELF_SUPERVISED_LOSS, Variables, collect_intermediates
from jaxts.training.losses import LossSum, apply_in_training


@dataclass(frozen=True)
class ClassificationLoss:
    """The cross-entropy of the logits of `module`, or else its own loss, on series cut or padded to `length`."""

    module: nn.Module
    length: int

    def gather_batch(self, rows: SeriesArrays, examples: SeriesSlices, seeds: Array) -> tuple[Batch, Array]:
        return rows.gather(examples, self.length, seeds), examples.classes

    def compute_loss(self, variables: Variables, batch: Batch, targets: Array) -> LossSum:
        logits, intermediates, collections = apply_in_training(self.module, variables, batch, True)
        example_mask: Any = batch.example_mask
        if self_supervised_losses := collect_intermediates(intermediates, SELF_SUPERVISED_LOSS):
            losses = self_supervised_losses[0]
        else:
            losses = optax.softmax_cross_entropy(logits.astype(jnp.float32), jax.nn.one_hot(targets, logits.shape[1]))
            losses += sum(collect_intermediates(intermediates, PENALTY))
        return LossSum(losses @ example_mask, example_mask.sum(), collections)
