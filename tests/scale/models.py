"""A small task for every model that takes gradient steps, with dropout if the model has it."""

import numpy as np
import pandas as pd

from jaxts.runs.config import build_config
from jaxts.runs.task_creation import create_task
from jaxts.training.trainer import create_trainer
from tests.tables import TINY_CHRONOS, TINY_SCINET, make_sine_frame, make_small_config

BUILT_IN_FORECASTERS = ("scinet", "timecma", "gpt4mts", "btsf", "dlinear", "mlp", "chronos2")
FORECASTERS = (*BUILT_IN_FORECASTERS, "batch-norm")
NAMES = (*BUILT_IN_FORECASTERS, "btsf-classify", "btsf-detect", "lstm", "tlstm1", "tlstm3", "time2vec")

_BTSF_SIZES = {"width": 8, "blocks": 1, "loops": 1, "group": 2}
_BTSF_OVERRIDES = [f"model.{key}={value}" for key, value in _BTSF_SIZES.items()]
_FRAME_SOURCES = {"source": "DataFrame", "test": "DataFrame"}


def make_event_frame():
    """Return 300 labeled series of 8 irregularly spaced events."""
    generator = np.random.default_rng(0)
    ids = np.arange(2400) // 8
    times = np.arange(2400) + generator.integers(2, size=2400) / 2
    labels = np.where(ids % 2, "a", "b")
    return pd.DataFrame({"id": ids, "time": times, "x": generator.normal(ids % 2), "label": labels})


def create_small_task(name, backbone, bert, batch_size=16, *overrides):
    """Return the task of one of `NAMES`, with at least `batch_size` training examples."""
    overrides = [f"train.batch_size={batch_size}", "train.learning_rate=1e-3", "train.steps_per_epoch=20", *overrides]
    if name in FORECASTERS:
        return _create_forecast_task(name, backbone, bert, batch_size, overrides)
    if name == "btsf-detect":
        return _create_detection_task(batch_size, overrides)
    return _create_classification_task(name.removesuffix("-classify"), batch_size, overrides)


def create_small_trainer(name, backbone, bert, batch_size=16, *overrides):
    """Return the trainer of `create_small_task`."""
    task = create_small_task(name, backbone, bert, batch_size, *overrides)
    return create_trainer(task.define_problem(), task.config.train)


def _create_forecast_task(name, backbone, bert, batch_size, overrides):
    sizes = {
        "scinet": TINY_SCINET,
        "chronos2": TINY_CHRONOS,
        "timecma": {"width": 8, "heads": 2, "feedforward": 8, "prompt": {"backbone": backbone, "style": "rolling"}},
        "gpt4mts": {"backbone": backbone, "text_encoder": bert, "layers": 1},
        "btsf": _BTSF_SIZES,
        "mlp": {"width": 8},
    }
    frame = make_sine_frame(max(500, 2 * batch_size), 3)
    if name == "gpt4mts":
        frame["note"] = [f"day {day % 7} was calm" for day in range(len(frame))]
        overrides = [*overrides, "data.text=note"]
    if name == "dlinear":
        overrides = [*overrides, "data.time2vec=2"]
    if name == "batch-norm":
        name = "tests.user_modules:NormalizedNetwork"
    config = make_small_config("DataFrame", *overrides, model=sizes.get(name, {}) | {"name": name})
    return create_task(config, frame=frame)


def _create_detection_task(batch_size, overrides):
    config = build_config("detect", "btsf", [*overrides, *_BTSF_OVERRIDES], _FRAME_SOURCES | {"lookback": 8})
    return create_task(config, frames=(make_sine_frame(max(500, batch_size)), make_sine_frame(50)))


def _create_classification_task(name, batch_size, overrides):
    frame = make_event_frame()
    if name == "btsf":
        frame["time"] = np.arange(len(frame)) % 8
        model_overrides = _BTSF_OVERRIDES
    elif name == "time2vec":
        model_overrides = ["model.periodic=4"]
    else:
        model_overrides = ["model.periodic=4", "model.width=8"]
    copy_count = 1 + batch_size // 250
    frame = pd.concat([frame.assign(id=frame["id"] + 300 * copy_index) for copy_index in range(copy_count)])
    config = build_config("classify", name, [*overrides, *model_overrides], _FRAME_SOURCES)
    return create_task(config, frames=(frame, frame[:80]))
