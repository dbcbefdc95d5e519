"""A training step of the LSTM on Time2Vec, with the shapes of Event-MNIST's recipe and generated events."""

from dataclasses import replace

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work

_SERIES_COUNT = 6800
_CLASS_COUNT = 10
_BATCH_SIZE = 128
_PERIOD_COUNT = 64
_WIDTH = 100
_LEARNING_RATE = 5e-3
_MAX_GRADIENT_NORM = 1.0
_STEP_COUNT = 20


def _generate_events() -> tuple[list[np.ndarray], np.ndarray]:
    """Return each series' event times and its class. The lengths have the mean and the variance of Event-MNIST's."""
    generator = np.random.default_rng(0)
    lengths = generator.gamma(5.2, 13.7, _SERIES_COUNT).clip(2, 227).astype(int)
    event_times = [np.sort(generator.choice(550, length, replace=False)) for length in lengths]
    return event_times, generator.integers(_CLASS_COUNT, size=_SERIES_COUNT)


def _build_jaxts_work() -> Work:
    from jaxts.data.series_dataset import SeriesDataset
    from jaxts.runs.config import load_config
    from jaxts.tasks.classification.series_model import SeriesModel, resolve_defaults

    event_times, classes = _generate_events()
    dataset = SeriesDataset.from_arrays([np.zeros((len(times), 0)) for times in event_times])
    dataset = replace(dataset, times=np.concatenate(event_times, dtype=float))
    config = resolve_defaults(load_config("time2vec/event_mnist_lstm", ["train.steps_per_epoch=1000"]), dataset)
    model = SeriesModel.from_cases(config.model, dataset, _CLASS_COUNT, seed=0)
    problem = model.define_problem(dataset, classes, config.train)
    return jaxts_work.build_training_work(problem, config.train, _STEP_COUNT)


def _build_torch_work(use_compile: bool) -> Work:
    import torch

    from jaxts.benchmarks.torch_models import training
    from jaxts.benchmarks.torch_models.events import Time2VecLSTM

    event_times, classes = _generate_events()
    device = training.configure_device()
    model = training.prepare_model(Time2VecLSTM(_PERIOD_COUNT, _WIDTH, _CLASS_COUNT), use_compile)
    elapsed_times = [torch.tensor(times - times[0]).float() for times in event_times]
    padded_times = torch.nn.utils.rnn.pad_sequence(elapsed_times, batch_first=True).to(device)
    lengths = torch.tensor([len(times) for times in event_times])
    targets = training.copy_to_device(classes)
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)

    def compute_loss(host_indices: torch.Tensor) -> torch.Tensor:
        device_indices = host_indices.to(device, non_blocking=True)
        logits = model(padded_times[device_indices], lengths[host_indices])
        return torch.nn.functional.cross_entropy(logits, targets[device_indices])

    step = training.TrainStep(compute_loss, optimizer, _MAX_GRADIENT_NORM)
    return Work(lambda: training.run_steps(step, torch.randint(_SERIES_COUNT, (_STEP_COUNT, _BATCH_SIZE))), _STEP_COUNT)


def _count_flops() -> float:
    event_times, _ = _generate_events()
    mean_length = sum(map(len, event_times)) / _SERIES_COUNT
    gate_weight_count = 4 * _WIDTH * (1 + _PERIOD_COUNT + _WIDTH)
    return 6 * _BATCH_SIZE * mean_length * gate_weight_count


# Packing reads the lengths on the host and changes the shapes in each batch, which a CUDA graph cannot replay.
CASES = [
    Case("time2vec/train/event_mnist", _build_jaxts_work, _build_torch_work, _count_flops, excluded_forms=("captured",))
]
