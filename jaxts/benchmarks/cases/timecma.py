"""TimeCMA's training steps and forecasts, with the shapes of the paper's recipes and random embeddings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.flop_counts import count_timecma_flops
from jaxts.benchmarks.generated_data import count_validation_windows, generate_values

if TYPE_CHECKING:
    from torch import Tensor, nn

    from jaxts.tasks.forecasting.fitting import TrainingContext

_BATCH_SIZE = 16
_ROW_COUNT = 1000
_PROMPT_WIDTH = 768
_LEARNING_RATE = 1e-4
_WEIGHT_DECAY = 1e-3
_MAX_GRADIENT_NORM = 5


@dataclass(frozen=True)
class TimeCMAWorkload:
    """The sizes of a case. One timing has `step_count` training steps."""

    lookback: int
    horizon: int
    channels: int
    model_settings: dict[str, Any]
    step_count: int

    def create_training_case(self, name: str) -> Case:
        """Return the case whose unit is one training step."""
        return Case(name, self.build_jaxts_training, self.build_torch_training, self.count_step_flops)

    def create_prediction_case(self, name: str) -> Case:
        """Return the case whose unit is one forecast."""
        return Case(name, self.build_jaxts_prediction, self.build_torch_prediction, self.count_window_flops)

    def build_jaxts_training(self) -> Work:
        context = self._create_context()
        return jaxts_work.build_training_work(context.define_problem(), context.config, self.step_count)

    def build_jaxts_prediction(self) -> Work:
        return jaxts_work.build_prediction_work(self._create_context())

    def build_torch_training(self, use_compile: bool) -> Work:
        import torch

        from jaxts.benchmarks.torch_models import training

        model, windows, embeddings = self._prepare_torch(use_compile)
        optimizer = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)

        def compute_loss(indices: "Tensor") -> "Tensor":
            inputs, targets = windows[indices].split([self.lookback, self.horizon], 1)
            return torch.nn.functional.mse_loss(model(inputs, embeddings[indices]), targets)

        step = training.TrainStep(compute_loss, optimizer, _MAX_GRADIENT_NORM)
        return training.build_training_work(step, len(windows), _BATCH_SIZE, self.step_count)

    def build_torch_prediction(self, use_compile: bool) -> Work:
        from jaxts.benchmarks.torch_models import training

        model, windows, embeddings = self._prepare_torch(use_compile)
        window_count = count_validation_windows(_ROW_COUNT, self.horizon)

        def predict_batch(batch: slice) -> "Tensor":
            return model(windows[batch, : self.lookback], embeddings[batch])

        return training.build_prediction_work(model, predict_batch, window_count, batch_size=window_count)

    def count_window_flops(self) -> float:
        return count_timecma_flops(self.lookback, self.horizon, self.channels, **self.model_settings)

    def count_step_flops(self) -> float:
        return 3 * _BATCH_SIZE * self.count_window_flops()

    def _generate_embeddings(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((_ROW_COUNT + 1, self.channels, _PROMPT_WIDTH), np.float32)

    def _create_context(self) -> "TrainingContext":
        from jaxts.data.windows import DataSpec
        from jaxts.models.timecma import TimeCMA, TimeCMAConfig

        embeddings = self._generate_embeddings()
        model_settings = self.model_settings

        class MockEmbeddingsConfig(TimeCMAConfig):
            def build_module(self, spec: DataSpec, *_: Any, **__: Any) -> TimeCMA:
                return TimeCMA(spec.horizon, **model_settings)

            def compute_embeddings(self, *_: Any, **__: Any) -> Any:
                return embeddings.__getitem__

        train = {
            "batch_size": _BATCH_SIZE,
            "loss": "mse",
            "learning_rate": _LEARNING_RATE,
            "weight_decay": _WEIGHT_DECAY,
            "clip": _MAX_GRADIENT_NORM,
        }
        values = generate_values(self.channels, _ROW_COUNT)
        return jaxts_work.create_context(MockEmbeddingsConfig(), train, self.lookback, self.horizon, values)

    def _prepare_torch(self, use_compile: bool) -> "tuple[nn.Module, Tensor, Tensor]":
        """Return the model, the windows and their embeddings, on the device."""
        from jaxts.benchmarks.torch_models import training
        from jaxts.benchmarks.torch_models.timecma import TimeCMA

        model = TimeCMA(self.lookback, self.horizon, self.channels, **self.model_settings)
        windows = training.create_windows(generate_values(self.channels, _ROW_COUNT), self.lookback + self.horizon)
        embeddings = training.copy_to_device(self._generate_embeddings())
        return training.prepare_model(model, use_compile), windows, embeddings


_WORKLOADS = {
    "etth1": TimeCMAWorkload(96, 96, 7, {"width": 64, "decoder_layers": 2, "dropout": 0.7}, step_count=12),
    "ili": TimeCMAWorkload(36, 24, 7, {"width": 16, "decoder_layers": 1, "dropout": 0.1}, step_count=12),
    "fred": TimeCMAWorkload(36, 24, 107, {"width": 32, "decoder_layers": 1, "dropout": 0.1}, step_count=2),
}
CASES = [
    *(workload.create_training_case(f"timecma/train/{name}") for name, workload in _WORKLOADS.items()),
    _WORKLOADS["ili"].create_prediction_case("timecma/predict/ili"),
]
