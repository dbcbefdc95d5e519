"""SCINet's training steps and forecasts, with the shapes of the paper's recipes and with some far from them."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.flop_counts import count_scinet_flops
from jaxts.benchmarks.generated_data import ROW_COUNT, count_validation_windows, generate_values

if TYPE_CHECKING:
    from torch import Tensor, nn

    from jaxts.tasks.forecasting.fitting import TrainingContext

_LEARNING_RATE = 1e-4


@dataclass(frozen=True)
class SCINetWorkload:
    """The sizes of a case. One timing has `jaxts_step_count` or `torch_step_count` training steps."""

    lookback: int
    horizon: int
    channels: int
    batch_size: int
    model_settings: dict[str, Any]
    jaxts_step_count: int
    torch_step_count: int

    def create_training_case(self, name: str) -> Case:
        """Return the case whose unit is one training step."""
        return Case(name, self.build_jaxts_training, self.build_torch_training, self.count_step_flops)

    def create_prediction_case(self, name: str, torch_batch_size: int) -> Case:
        """Return the case whose unit is one forecast. On a CPU, PyTorch is fastest at `torch_batch_size`."""
        build_torch_work = partial(self.build_torch_prediction, torch_batch_size)
        return Case(name, self.build_jaxts_prediction, build_torch_work, self.count_window_flops)

    def build_jaxts_training(self) -> Work:
        context = self._create_context()
        return jaxts_work.build_training_work(context.define_problem(), context.config, self.jaxts_step_count)

    def build_jaxts_prediction(self) -> Work:
        return jaxts_work.build_prediction_work(self._create_context())

    def build_torch_training(self, use_compile: bool) -> Work:
        import torch

        from jaxts.benchmarks.torch_models import training

        model = self._create_torch_model(use_compile)
        windows = training.create_windows(generate_values(self.channels), self.lookback + self.horizon)
        optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)

        def compute_loss(indices: "Tensor") -> "Tensor":
            inputs, targets = windows[indices].split([self.lookback, self.horizon], 1)
            losses = [torch.nn.functional.l1_loss(forecast, targets) for forecast in model(inputs)]
            return sum(losses[1:], losses[0])

        step = training.TrainStep(compute_loss, optimizer)
        return training.build_training_work(step, len(windows), self.batch_size, self.torch_step_count)

    def build_torch_prediction(self, batch_size: int, use_compile: bool) -> Work:
        from jaxts.benchmarks.torch_models import training

        model = self._create_torch_model(use_compile)
        windows = training.create_windows(generate_values(self.channels), self.lookback)
        window_count = count_validation_windows(ROW_COUNT, self.horizon)
        return training.build_prediction_work(model, lambda batch: model(windows[batch])[-1], window_count, batch_size)

    def count_window_flops(self) -> float:
        return count_scinet_flops(self.lookback, self.horizon, self.channels, **self.model_settings)

    def count_step_flops(self) -> float:
        return 3 * self.batch_size * self.count_window_flops()

    def _create_context(self) -> "TrainingContext":
        model = {"name": "scinet", **self.model_settings}
        train = {"batch_size": self.batch_size, "learning_rate": _LEARNING_RATE}
        return jaxts_work.create_context(model, train, self.lookback, self.horizon, generate_values(self.channels))

    def _create_torch_model(self, use_compile: bool) -> "nn.Module":
        from jaxts.benchmarks.torch_models.scinet import SCINet
        from jaxts.benchmarks.torch_models.training import prepare_model

        model = SCINet(self.lookback, self.horizon, self.channels, instance_norm=True, **self.model_settings)
        return prepare_model(model, use_compile)


_DEFAULTS = {"expansion": 4, "levels": 3, "dropout": 0.5}
_ELECTRICITY_SETTINGS = {"expansion": 8, "levels": 3, "stacks": 2, "groups": 321, "dropout": 0}
RECIPE_WORKLOADS = {
    "etth1_24": SCINetWorkload(48, 24, 7, 8, _DEFAULTS, 600, 20),
    "etth1_48": SCINetWorkload(96, 48, 7, 16, _DEFAULTS | {"dropout": 0.25}, 300, 20),
    "etth1_168": SCINetWorkload(336, 168, 7, 32, _DEFAULTS, 50, 8),
    "etth1_720": SCINetWorkload(736, 720, 7, 256, _DEFAULTS | {"expansion": 1, "levels": 5}, 6, 2),
    "sensors": SCINetWorkload(12, 12, 170, 8, _DEFAULTS | {"expansion": 1, "levels": 2}, 50, 20),
    "electricity": SCINetWorkload(96, 96, 321, 32, _ELECTRICITY_SETTINGS, 4, 1),
}
_EXTREME_WORKLOADS = {
    "one_channel": SCINetWorkload(104, 13, 1, 32, _DEFAULTS, 300, 20),
    "500_channels": SCINetWorkload(40, 7, 500, 8, _DEFAULTS | {"groups": 500}, 8, 2),
    "batch_1": SCINetWorkload(56, 5, 3, 1, _DEFAULTS, 1000, 20),
    "batch_1024": SCINetWorkload(72, 11, 5, 1024, _DEFAULTS, 8, 3),
}
CASES = [
    *(workload.create_training_case(f"scinet/train/{name}") for name, workload in RECIPE_WORKLOADS.items()),
    *(workload.create_training_case(f"scinet/shapes/{name}") for name, workload in _EXTREME_WORKLOADS.items()),
    RECIPE_WORKLOADS["etth1_24"].create_prediction_case("scinet/predict/etth1_24", torch_batch_size=512),
    RECIPE_WORKLOADS["etth1_168"].create_prediction_case("scinet/predict/etth1_168", torch_batch_size=128),
]
