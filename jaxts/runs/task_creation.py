"""From a configuration of any task to its `Task`."""

from pkgutil import resolve_name
from typing import Any

from jaxts.errors import JaxtsError
from jaxts.runs.saved_models import read_predictor
from jaxts.runtime.paths import as_path
from jaxts.runtime.user_objects import find_object_in_memory, is_in_memory, is_reference
from jaxts.tasks.protocols import Task

# Each is imported only when it is needed.
_TASK_CLASSES = {
    "forecast": "jaxts.tasks.forecasting.task:ForecastTask",
    "classify": "jaxts.tasks.classification.task:ClassificationTask",
    "detect": "jaxts.tasks.detection.task:DetectionTask",
}


def create_task(config: Any, **inputs: Any) -> Task:
    """Read the data, resolve the defaults of `config`, and record the hashes of the code and weights that it names.

    `inputs` go to the task's `from_config`, such as frames that take the place of files.
    """
    if config.task != "forecast" and is_reference(config.train.loss):
        raise JaxtsError(f"train.loss applies only to forecasting, and `{config.task}` has its own loss. Remove it.")
    task = resolve_name(_TASK_CLASSES[config.task]).from_config(config, _read_initial_model(config), **inputs)
    init_hash = task.initial_weights and task.initial_weights.compute_hash()
    pinned_settings = {"init_hash": init_hash, "train": task.config.train.pin_dependencies()}
    return task.replace_config(task.config.model_copy(update=pinned_settings))


def _read_initial_model(config: Any) -> Any:
    if config.init is None:
        return None
    predictor = (
        find_object_in_memory(config.init) if is_in_memory(config.init) else read_predictor(as_path(config.init))
    )
    if predictor is None:
        raise JaxtsError("init was a model in the memory of another process. Save it, and set init to its directory.")
    if predictor.config.task != config.task:
        raise JaxtsError(f"init is a run of `{predictor.config.task}`; expected one of `{config.task}`.")
    return predictor
