"""GPT4MTS on batches of 16 single channels, as in the paper's recipe, with random weights and embeddings."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.flop_counts import count_gpt4mts_flops
from jaxts.benchmarks.generated_data import count_validation_windows, generate_values
from jaxts.benchmarks.mock_backbones import HEAD_COUNT, WIDTH, write_mock_gpt2

if TYPE_CHECKING:
    from torch import Tensor, nn

    from jaxts.tasks.forecasting.fitting import TrainingContext

_LOOKBACK = 15
_HORIZON = 7
_MODEL_SETTINGS: dict[str, Any] = {"patch": 8, "stride": 4, "layers": 6}
_BATCH_SIZE = 16
_TORCH_PREDICTION_BATCH_SIZE = 128
_ROW_COUNT = 3480
_LEARNING_RATE = 1e-3
_STEP_COUNT = 8


def _generate_embeddings() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_ROW_COUNT, WIDTH), np.float32)


@contextmanager
def _open_context() -> "Iterator[TrainingContext]":
    """Yield the context, whose backbone's files exist until the block ends."""
    from jaxts.models.gpt4mts import GPT4MTSConfig

    embeddings = _generate_embeddings()

    class MockEmbeddingsConfig(GPT4MTSConfig):
        def _get_bert(self) -> Any:
            return self._get_gpt2()

        def compute_embeddings(self, *_: Any, **__: Any) -> Any:
            return lambda origins: embeddings[origins[..., None] + np.arange(-_LOOKBACK, 0)]

    with tempfile.TemporaryDirectory() as backbone_directory:
        write_mock_gpt2(Path(backbone_directory))
        model = MockEmbeddingsConfig(backbone=backbone_directory, random_weights=True, **_MODEL_SETTINGS)
        train = {"batch_size": _BATCH_SIZE, "learning_rate": _LEARNING_RATE, "loss": "mse"}
        yield jaxts_work.create_context(model, train, _LOOKBACK, _HORIZON, generate_values(1, _ROW_COUNT))


def _build_jaxts_training() -> Work:
    with _open_context() as context:
        return jaxts_work.build_training_work(context.define_problem(), context.config, _STEP_COUNT)


def _build_jaxts_prediction() -> Work:
    with _open_context() as context:
        return jaxts_work.build_prediction_work(context)


def _prepare_torch(use_compile: bool) -> "tuple[nn.Module, Tensor, Tensor]":
    """Return the model, the windows and their embeddings, on the device."""
    from jaxts.benchmarks.torch_models import training
    from jaxts.benchmarks.torch_models.gpt4mts import GPT4MTS

    model = GPT4MTS(_LOOKBACK, _HORIZON, width=WIDTH, heads=HEAD_COUNT, positions=1024, **_MODEL_SETTINGS)
    windows = training.create_windows(generate_values(1, _ROW_COUNT), _LOOKBACK + _HORIZON)
    embeddings = training.create_windows(_generate_embeddings(), _LOOKBACK)
    return training.prepare_model(model, use_compile), windows, embeddings


def _build_torch_training(use_compile: bool) -> Work:
    import torch

    from jaxts.benchmarks.torch_models import training

    model, windows, embeddings = _prepare_torch(use_compile)
    optimizer = torch.optim.Adam(training.get_trained_parameters(model), _LEARNING_RATE, fused=True)

    def compute_loss(indices: "Tensor") -> "Tensor":
        inputs, targets = windows[indices].split([_LOOKBACK, _HORIZON], 1)
        return torch.nn.functional.mse_loss(model(inputs, embeddings[indices]), targets)

    step = training.TrainStep(compute_loss, optimizer)
    return training.build_training_work(step, len(windows), _BATCH_SIZE, _STEP_COUNT)


def _build_torch_prediction(use_compile: bool) -> Work:
    from jaxts.benchmarks.torch_models import training

    model, windows, embeddings = _prepare_torch(use_compile)
    window_count = count_validation_windows(_ROW_COUNT, _HORIZON)

    def predict_batch(batch: slice) -> "Tensor":
        return model(windows[batch, :_LOOKBACK], embeddings[batch])

    return training.build_prediction_work(model, predict_batch, window_count, _TORCH_PREDICTION_BATCH_SIZE)


def _count_window_flops() -> float:
    return count_gpt4mts_flops(_LOOKBACK, width=WIDTH, **_MODEL_SETTINGS)


def _count_step_flops() -> float:
    return 2 * _BATCH_SIZE * _count_window_flops()


CASES = [
    Case("gpt4mts/train/gdelt", _build_jaxts_training, _build_torch_training, _count_step_flops),
    Case("gpt4mts/predict/gdelt", _build_jaxts_prediction, _build_torch_prediction, _count_window_flops),
]
