"""Resolves a recipe, and stores its settings and data for the PyTorch side.

It runs in a process of its own, so that the harness holds no device. It answers one JSON request, whose keys are the
arguments of `prepare_recipe`, with {"error": message or null}.
"""

import json
import sys
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from jaxts.benchmarks import flop_counts
from jaxts.benchmarks.recipes.counterparts import MODULE_FIELDS, validate_config, validate_data
from jaxts.benchmarks.recipes.spec import ForecastArrays, RecipeSpec, TrainSettings
from jaxts.benchmarks.worker_process import open_response_stream
from jaxts.errors import JaxtsError, format_error
from jaxts.runs.config import load_config
from jaxts.runs.task_creation import create_task
from jaxts.runtime.devices import configure_jax
from jaxts.runtime.paths import get_cache_directory
from jaxts.tasks.forecasting.fitting import TrainingContext


def prepare_recipe(recipe: str, overrides: list[str], directory: str | Path) -> None:
    """Write the `RecipeSpec` and the `ForecastArrays` of `recipe` with `overrides` to `directory`.

    Embeddings that the cache lacks are computed here, so that neither side is timed for them.

    Raises:
        JaxtsError: If the recipe is invalid, or has a model or a setting without a PyTorch counterpart.
    """
    config = load_config(recipe, overrides)
    validate_config(config)
    task: Any = create_task(config)
    # Resolving the defaults can select further settings.
    validate_config(task.config)
    validate_data(task.config.model, task.data)

    context = task.context
    model = task.config.model
    model_arguments = _collect_model_arguments(model.name, context)
    train = _resolve_train_settings(context)
    spec = RecipeSpec(
        recipe=recipe,
        overrides=overrides,
        cache_directory=str(get_cache_directory()),
        model_name=model.name,
        model_arguments=model_arguments,
        backbone=model.backbone if model.name == "gpt4mts" and not model.random_weights else None,
        train=train,
        seed=config.seed,
        step_flops=train.batch_size * _count_training_flops(model.name, model_arguments),
    )
    spec.save(Path(directory))
    _collect_arrays(context).save(Path(directory))


def _collect_model_arguments(model_name: str, context: TrainingContext) -> dict[str, Any]:
    spec = context.data.spec
    module: Any = context.module
    arguments = {"lookback": spec.lookback, "horizon": spec.horizon, "channels": spec.channels}
    arguments |= {name: getattr(module, name) for name in MODULE_FIELDS[model_name]}
    if model_name == "gpt4mts":
        arguments |= {name: getattr(module.architecture, name) for name in ("width", "heads", "positions")}
    return arguments


def _resolve_train_settings(context: TrainingContext) -> TrainSettings:
    config = context.config
    settings = {field.name: getattr(config, field.name) for field in fields(TrainSettings)}
    batches_per_pass = len(context.windows["train"]) // config.batch_size
    settings["steps_per_epoch"] = min(config.steps_per_epoch or batches_per_pass, batches_per_pass)
    return TrainSettings(**settings)


def _count_training_flops(model_name: str, model_arguments: dict[str, Any]) -> float:
    """Count the forward and the backward pass of one window."""
    if model_name == "gpt4mts":
        return 2 * flop_counts.count_gpt4mts_flops(**model_arguments)
    if model_name == "timecma":
        return 3 * flop_counts.count_timecma_flops(**model_arguments)
    return 3 * flop_counts.count_scinet_flops(**model_arguments)


def _collect_arrays(context: TrainingContext) -> ForecastArrays:
    rows = context.data.rows
    lookback = context.data.spec.lookback
    bounds = context.data.table.bounds
    # A lookback that reaches past the start of its series repeats the first row, so each series is padded with it.
    row_indices = np.concatenate([np.arange(start - lookback, end).clip(start) for start, end in pairwise(bounds)])

    validation_windows = context.windows["validation"]
    validation_windows = validation_windows.sample_windows(context.config.validation_windows or len(validation_windows))
    parts = [context.windows["train"], validation_windows]
    part_starts = [windows.origins + lookback * windows.series for windows in parts]

    embeddings = None
    for windows, starts in zip(parts, part_starts, strict=True):
        if windows.embeddings:
            part_embeddings = windows.embeddings(windows.origins)
            if embeddings is None:
                start_count = np.concatenate(part_starts).max() + 1
                embeddings = np.zeros((start_count, *part_embeddings.shape[1:]), np.float32)
            embeddings[starts] = part_embeddings

    decoder_weight = None
    if getattr(context.model, "start", None) == "linear":
        decoder_weight = np.asarray(context.define_problem().variables["params"]["decoder0"])
    return ForecastArrays(
        values=rows.values[row_indices],
        training_starts=part_starts[0],
        validation_starts=part_starts[1],
        observed=None if rows.observed is None else rows.observed[row_indices],
        embeddings=embeddings,
        decoder_weight=decoder_weight,
    )


def main() -> None:
    """Answer the request on the standard input."""
    responses = open_response_stream()
    configure_jax()
    message = None
    try:
        prepare_recipe(**json.loads(sys.stdin.readline()))
    except (JaxtsError, OSError) as error:
        message = format_error(error)
    print(json.dumps({"error": message}), file=responses)


if __name__ == "__main__":
    main()
