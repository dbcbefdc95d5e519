"""What the metrics of a run of any task say about its training."""

from importlib.metadata import version
from typing import Any

from jaxts.data.messages import format_count, format_list
from jaxts.models.variables import flatten_by_path
from jaxts.runtime import distributed
from jaxts.training.initialization import count_parameters
from jaxts.training.loop import TrainingResult
from jaxts.training.trainer import Trainer
from jaxts.version import __version__

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "pandas")
_MAX_LISTED_PATHS = 6


def describe_training(predictor: Any, training: TrainingResult) -> dict[str, Any]:
    """Return the keys of `metrics.json` that all tasks share."""
    return {
        "model": predictor.config.model.name,
        "parameters": count_parameters(predictor.variables),
        "epochs": len(training.history),
        "best_epoch": training.best_epoch,
        "resumed_from_step": training.resumed_from_step,
        "throughput": training.throughput,
        "devices": training.mesh.size,
        "processes": distributed.get_process_count(),
        "device_kind": training.mesh.devices.flat[0].device_kind,
        "versions": {"jaxts": __version__} | {name: version(name) for name in _LIBRARIES},
        "history": training.history,
    }


def list_training_notes(trainer: Trainer) -> list[str]:
    """Return notes on the weights that were loaded and frozen, and on settings that a user's optimizer replaces."""
    notes = []
    if weights := trainer.problem.initial_weights:
        loaded = _describe_arrays(weights.variables)
        notes.append(f"Training started from the weights of {weights.description}: {loaded}.")
        if weights.submodule_path:
            notes.append("The calendar, covariates or head differ from the saved model's, so their weights are new.")
    if flatten_by_path(trainer.frozen_params):
        notes.append(f"Frozen: {_describe_arrays(trainer.frozen_params)}.")
    if trainer.step.optimizer.has_own_learning_rate:
        notes.append("The optimizer has its own learning rate, schedule and weight decay; those of `train` are unused.")
    return notes


def _describe_arrays(tree: Any) -> str:
    arrays = flatten_by_path(tree)
    value_count = sum(array.size for array in arrays.values())
    paths = format_list(arrays, len(arrays), _MAX_LISTED_PATHS)
    return f"{format_count(value_count, 'value')} in {format_count(len(arrays), 'array')} ({paths})"
