"""The loss of a module on windows."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from jaxts.data.windows import Batch, PanelArrays, Targets, WindowIndices
from jaxts.layers.output_heads import OutputHead
from jaxts.models.variables import Variables
from jaxts.training.losses import LossSum, apply_in_training, sum_forecast_loss


@dataclass(frozen=True)
class ForecastLoss:
    """The loss of `head` for the output of `module` on observed targets, or else the module's own loss."""

    module: nn.Module
    input_length: int
    horizon: int
    head: OutputHead

    def gather_batch(self, rows: PanelArrays, examples: WindowIndices, seeds: Array) -> tuple[Batch, Targets]:
        return rows.gather(examples, self.input_length, self.horizon)

    def compute_loss(self, variables: Variables, batch: Batch, targets: Targets) -> LossSum:
        output, intermediates, collections = apply_in_training(self.module, variables, batch, True)
        example_mask: Any = batch.example_mask
        return LossSum(*sum_forecast_loss(self.head, output, intermediates, targets, example_mask), collections)
