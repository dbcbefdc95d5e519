"""BTSF's training steps and its encoding, with the defaults of `jaxts classify`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work

if TYPE_CHECKING:
    from torch import Tensor, nn

_BATCH_SIZE = 32
_CONTRASTIVE_GROUP_SIZE = 16
_WIDTH = 64
_LEARNING_RATE = 1e-4
_DROPOUT_RATE = 0.1
_TEMPERATURE = 0.2
# An accelerator encodes this many times the series.
_ACCELERATOR_SERIES_FACTOR = 32


@dataclass(frozen=True)
class BTSFWorkload:
    """The sizes of a case. One timing has `step_count` steps. On a CPU, PyTorch encodes fastest at its batch size."""

    series_count: int
    length: int
    channels: int
    blocks: int
    segment: int
    step_count: int
    torch_encoding_batch_size: int

    def create_training_case(self, name: str) -> Case:
        """Return the case whose unit is one training step."""
        return Case(name, self.build_jaxts_training, self.build_torch_training, self.count_step_flops)

    def create_encoding_case(self, name: str) -> Case:
        """Return the case whose unit is the encoding of one series."""
        return Case(name, self.build_jaxts_encoding, self.build_torch_encoding, self.count_series_flops)

    def build_jaxts_training(self) -> Work:
        model, dataset, train = self._prepare_jaxts(self.series_count)
        return jaxts_work.build_training_work(model.define_problem(dataset, None, train), train, self.step_count)

    def build_jaxts_encoding(self) -> Work:
        factor = _ACCELERATOR_SERIES_FACTOR if jaxts_work.is_jax_on_accelerator() else 1
        model, dataset, _ = self._prepare_jaxts(factor * self.series_count)
        return Work(lambda: model(dataset), len(dataset))

    def build_torch_training(self, use_compile: bool) -> Work:
        import torch

        from jaxts.benchmarks.torch_models import training
        from jaxts.benchmarks.torch_models.btsf import compute_contrastive_loss

        model, values = self._prepare_torch(self.series_count, use_compile)
        optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)

        def compute_loss(indices: "Tensor") -> "Tensor":
            views = torch.nn.functional.dropout(values[indices.repeat(2)], _DROPOUT_RATE)
            return compute_contrastive_loss(model(views), _CONTRASTIVE_GROUP_SIZE, _TEMPERATURE)

        step = training.TrainStep(compute_loss, optimizer)
        return training.build_training_work(step, len(values), _BATCH_SIZE, self.step_count)

    def build_torch_encoding(self, use_compile: bool) -> Work:
        import torch

        from jaxts.benchmarks.torch_models.training import build_prediction_work

        factor = _ACCELERATOR_SERIES_FACTOR if torch.cuda.is_available() else 1
        model, values = self._prepare_torch(factor * self.series_count, use_compile)
        batch_size = self.torch_encoding_batch_size
        return build_prediction_work(model, lambda batch: model(values[batch]), len(values), batch_size)

    def count_series_flops(self) -> float:
        """Count the convolutions of one series' forward pass."""
        temporal = self.length * _WIDTH * (7 * self.channels + 3 * _WIDTH * self.blocks)
        spectral = (self.segment // 2 + 1) * _WIDTH * 3 * (self.channels + _WIDTH)
        return 2.0 * (temporal + spectral)

    def count_step_flops(self) -> float:
        view_count = 2 * _BATCH_SIZE
        return 3 * view_count * self.count_series_flops()

    def _generate_values(self, series_count: int) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((series_count, self.length, self.channels), np.float32)

    def _prepare_jaxts(self, series_count: int) -> tuple[Any, Any, Any]:
        """Return the model, the series and the `TrainConfig`."""
        from jaxts.data.series_dataset import SeriesDataset
        from jaxts.runs.config import build_config
        from jaxts.tasks.classification.series_model import SeriesModel, resolve_defaults

        dataset = SeriesDataset.from_arrays(list(self._generate_values(series_count)))
        overrides = {"model.blocks": self.blocks, "model.segment": self.segment, "train.steps_per_epoch": 1000}
        config = resolve_defaults(build_config("classify", "btsf", overrides, {"source": "-"}), dataset)
        return SeriesModel.from_cases(config.model, dataset, class_count=0, seed=0), dataset, config.train

    def _prepare_torch(self, series_count: int, use_compile: bool) -> "tuple[nn.Module, Tensor]":
        """Return the model, and the series as [series, channels, steps], on the device."""
        from jaxts.benchmarks.torch_models.btsf import BTSF
        from jaxts.benchmarks.torch_models.training import copy_to_device, prepare_model

        model = prepare_model(BTSF(self.channels, self.segment, self.blocks), use_compile)
        return model, copy_to_device(np.ascontiguousarray(self._generate_values(series_count).mT))


_WORKLOADS = {
    "short": BTSFWorkload(2048, 100, 6, blocks=3, segment=100, step_count=30, torch_encoding_batch_size=128),
    "long": BTSFWorkload(128, 2000, 3, blocks=6, segment=512, step_count=2, torch_encoding_batch_size=4),
}
CASES = [
    *(workload.create_training_case(f"btsf/train/{name}") for name, workload in _WORKLOADS.items()),
    *(workload.create_encoding_case(f"btsf/encode/{name}") for name, workload in _WORKLOADS.items()),
]
