"""A whole run of `scinet/paper/etth1_24` in a new process, on a file whose training part is as long as ETTh1's."""

import tempfile
from pathlib import Path

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Validation, Work
from jaxts.benchmarks.cases.scinet import RECIPE_WORKLOADS
from jaxts.benchmarks.generated_data import generate_values
from jaxts.benchmarks.recipes.spec import ForecastArrays, TrainSettings

_WORKLOAD = RECIPE_WORKLOADS["etth1_24"]
_ROW_COUNT = 12_343
_FIRST_VALIDATION_ROW = 8640
_FIRST_TEST_ROW = _ROW_COUNT - _ROW_COUNT // 5
_EPOCH_COUNT = 10
_TRAINING_WINDOW_COUNT = _FIRST_VALIDATION_ROW - _WORKLOAD.lookback - _WORKLOAD.horizon + 1

TORCH_SETTINGS = TrainSettings(
    epochs=_EPOCH_COUNT,
    patience=_EPOCH_COUNT,
    batch_size=_WORKLOAD.batch_size,
    steps_per_epoch=_TRAINING_WINDOW_COUNT // _WORKLOAD.batch_size,
    loss="mae",
    monitor="mae",
    learning_rate=3e-3,
    decay=0.95,
)


def write_table(directory: str) -> Path:
    """Write the generated table to a CSV file in `directory`, and return its path."""
    times = np.datetime64("2016-07-01T00:00") + np.arange(_ROW_COUNT) * np.timedelta64(1, "h")
    rows = generate_values(_WORKLOAD.channels, _ROW_COUNT).tolist()
    lines = (f"{time},{','.join(map(str, row))}" for time, row in zip(times, rows, strict=True))
    path = Path(directory, "generated.csv")
    path.write_text("\n".join(["date,a,b,c,d,e,f,g", *lines]))
    return path


def load_jaxts_config(table_path: Path) -> object:
    """Return the configuration of the jaxts side, on the file that `write_table` wrote."""
    from jaxts.runs.config import load_config

    overrides = {
        "data.source": str(table_path),
        "model.instance_norm": True,
        "train.epochs": _EPOCH_COUNT,
        "train.patience": _EPOCH_COUNT,
    }
    return load_config("scinet/paper/etth1_24", overrides)


def read_torch_arrays(table_path: Path) -> ForecastArrays:
    """Read, standardize and split the file that `write_table` wrote, as a PyTorch user would."""
    import pandas as pd

    values = pd.read_csv(table_path, index_col=0).to_numpy()
    training_values = values[:_FIRST_VALIDATION_ROW]
    values = (values - training_values.mean(0)) / training_values.std(0)
    return ForecastArrays(
        values.astype(np.float32),
        training_starts=np.arange(_TRAINING_WINDOW_COUNT),
        validation_starts=_compute_window_starts(_FIRST_VALIDATION_ROW, _FIRST_TEST_ROW),
    )


def _compute_window_starts(first_row: int, end_row: int) -> np.ndarray:
    """Return the first row of each window whose targets lie from `first_row` up to `end_row`."""
    return np.arange(first_row, end_row - _WORKLOAD.horizon + 1) - _WORKLOAD.lookback


def _build_jaxts_work() -> Work:
    from jaxts.runtime.process import configure_command_process

    configure_command_process()
    history: list[Validation] = []

    def run_training() -> None:
        with tempfile.TemporaryDirectory() as directory:
            jaxts_work.run_training(load_jaxts_config(write_table(directory)), history)

    return Work(run_training, 1, history=history)


def _build_torch_work(use_compile: bool) -> Work:
    import torch

    from jaxts.benchmarks.torch_models import forecasting, training
    from jaxts.benchmarks.torch_models.scinet import SCINet

    def run_training(history: list[Validation], use_graph: bool) -> None:
        with tempfile.TemporaryDirectory() as directory:
            arrays = read_torch_arrays(write_table(directory))
        torch.manual_seed(0)
        sizes = _WORKLOAD.lookback, _WORKLOAD.horizon
        model = SCINet(*sizes, _WORKLOAD.channels, instance_norm=True, **_WORKLOAD.model_settings)
        trainer = forecasting.ForecastTrainer(
            training.prepare_model(model, use_compile), arrays, *sizes, TORCH_SETTINGS
        )
        trainer.run_epochs(history, use_graph)
        trainer.compute_score(_compute_window_starts(_FIRST_TEST_ROW, _ROW_COUNT))

    return training.build_run_work(run_training)


def _count_flops() -> float:
    return _EPOCH_COUNT * TORCH_SETTINGS.steps_per_epoch * _WORKLOAD.count_step_flops()


# No product of this run is large enough to be rerouted to oneDNN, so that form would repeat the eager one.
CASES = [
    Case(
        "scinet/run/etth1_24",
        _build_jaxts_work,
        _build_torch_work,
        _count_flops,
        is_cold=True,
        excluded_forms=("onednn",),
    )
]
