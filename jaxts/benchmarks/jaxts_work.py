"""The jaxts side of a case: the product's own trainer, evaluator and runs."""

import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.benchmarks.case import ACCELERATOR_STEPS, Validation, Work

if TYPE_CHECKING:
    from jaxts.tasks.forecasting.fitting import TrainingContext
    from jaxts.training.config import TrainConfig
    from jaxts.training.problem import TrainingProblem

_MAX_PROFILE_STEPS = 16


def is_jax_on_accelerator() -> bool:
    """Return whether JAX's default device is a GPU or a TPU."""
    from jaxts.runtime.platforms import get_profile

    return not get_profile().shares_host_memory


def create_context(
    model: object, train: Mapping[str, object], lookback: int, horizon: int, values: np.ndarray
) -> "TrainingContext":
    """Return the context of forecasting `values`. `model` is a `ModelConfig` or its keys, and `train` has keys."""
    import pandas as pd

    from jaxts.data.sources import load_source
    from jaxts.runs.config import parse_config
    from jaxts.tasks.forecasting.data import ForecastData
    from jaxts.tasks.forecasting.fitting import TrainingContext

    config = parse_config({"data": {"source": "synthetic"}, "model": model, "train": train})
    source = load_source(config.data, pd.DataFrame(values).add_prefix("c"))
    data = ForecastData.from_source(source, lookback, horizon)
    return TrainingContext(data, config.model, config.train, seed=0)


def build_training_work(problem: "TrainingProblem", config: "TrainConfig", step_count: int) -> Work:
    """Return the work of `step_count` training steps in one call, or of more on an accelerator."""
    from jaxts.training.trainer import Trainer

    trainer = Trainer(problem, config)
    state = trainer.create_state(0)
    if is_jax_on_accelerator():
        step_count *= ACCELERATOR_STEPS
    step_count = trainer.round_step_count(0, step_count)

    def run_steps(call_step_count: int) -> None:
        nonlocal state
        state, is_finite = trainer.run_steps(state, call_step_count)
        if not is_finite:
            raise FloatingPointError(f"The loss is not finite at train.learning_rate={config.learning_rate}.")

    profile_step_count = trainer.round_step_count(0, min(step_count, _MAX_PROFILE_STEPS))
    profile_work = Work(partial(run_steps, profile_step_count), profile_step_count)
    return Work(partial(run_steps, step_count), step_count, profile_work=profile_work)


def build_prediction_work(context: "TrainingContext") -> Work:
    """Return the work of forecasting the validation windows and copying them to the host. The unit is one window."""
    from jaxts.runtime.sharding import replicate_arrays

    variables = replicate_arrays(context.define_problem().variables, context.mesh)  # As a predictor does, once.
    windows = context.windows["validation"]
    return Work(lambda: context.evaluator.forecast(variables, context.rows, windows), len(windows))


def build_embedding_work(embed: Callable[[], object], text_count: int, directory: tempfile.TemporaryDirectory) -> Work:
    """Return the work of calling `embed` with an empty cache under `directory`, which lives as long as the work."""

    def run_embedding() -> object:
        cache_directory = Path(directory.name, "cache")
        os.environ["JAXTS_CACHE"] = str(cache_directory)
        shutil.rmtree(cache_directory, ignore_errors=True)
        return embed()

    return Work(run_embedding, text_count)


def run_training(config: Any, history: list[Validation]) -> None:
    """Run `config` as `jaxts train` does, with checkpoints, baselines and report. Append each epoch to `history`."""
    from jaxts.runs.execution import run_config

    with tempfile.TemporaryDirectory() as directory, redirect_stderr(_EpochTimestamps()) as progress_stream:
        result, _ = run_config(config, Path(directory, "run"))
    for timestamp, record in zip(progress_stream.timestamps, result.metrics["history"], strict=True):
        history.append(Validation(timestamp, record[f"validation/{config.train.monitor}"]))


class _EpochTimestamps(io.StringIO):
    """A stream that records when each line about an epoch is printed, which is when a user learns its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.timestamps: list[float] = []

    def write(self, text: str) -> int:
        if re.search(r"epoch +\d+ +train loss", text):
            self.timestamps.append(time.time())
        return len(text)
