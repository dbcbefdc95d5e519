"""The two cases of a prepared recipe: its training step, and its whole run. As a program, it is their worker."""

import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Validation, Work
from jaxts.benchmarks.recipes.spec import ForecastArrays, RecipeSpec
from jaxts.benchmarks.worker import serve_requests
from jaxts.benchmarks.worker_process import WorkerProcess
from jaxts.errors import JaxtsError
from jaxts.runtime.paths import get_cache_directory

if TYPE_CHECKING:
    from jaxts.benchmarks.torch_models.forecasting import ForecastTrainer

_WORKER_MODULE = "jaxts.benchmarks.recipes.case"
# One timing has about this much arithmetic, within each side's limit on the steps.
_FLOPS_PER_TIMING = 2e10
_MAX_JAXTS_STEPS = 300
_MAX_TORCH_STEPS = 20


def run_preparation(recipe: str, overrides: list[str], directory: Path) -> None:
    """Apply `prepare_recipe` in a child process, with the user's cache.

    Raises:
        JaxtsError: If the recipe is invalid, or has a model or a setting without a PyTorch counterpart.
        WorkerError: If the process fails for another reason.
    """
    request = {"recipe": recipe, "overrides": overrides, "directory": str(directory)}
    with closing(WorkerProcess(["jaxts.benchmarks.recipes.preparation"], str(get_cache_directory()))) as worker:
        response = worker.send_request(request)
    if response["error"]:
        raise JaxtsError(response["error"])


def create_recipe_case(directory: Path, is_cold: bool) -> Case:
    """Return the case of the recipe prepared in `directory`: one training step or, if `is_cold`, the whole run."""
    spec = RecipeSpec.load(directory)
    return Case(
        " ".join([spec.recipe, *spec.overrides]),
        partial(_build_jaxts_run if is_cold else _build_jaxts_steps, spec),
        partial(_build_torch_run if is_cold else _build_torch_steps, spec, directory),
        lambda: spec.step_flops,
        is_cold=is_cold,
        worker_arguments=(_WORKER_MODULE, str(directory), "run" if is_cold else "step"),
    )


def create_torch_trainer(
    spec: RecipeSpec, arrays: ForecastArrays, use_compile: bool = False, load_backbone: bool = True
) -> "ForecastTrainer":
    """Return the PyTorch side's trainer. Without `load_backbone` GPT-2's weights are random, which costs the same."""
    import torch

    from jaxts.benchmarks.torch_models.forecasting import ForecastTrainer
    from jaxts.benchmarks.torch_models.training import prepare_model

    torch.manual_seed(spec.seed)
    arguments = spec.model_arguments
    model = _import_model_class(spec.model_name)(**arguments)
    if arrays.decoder_weight is not None:
        model.load_linear_start(torch.from_numpy(arrays.decoder_weight))
    if spec.backbone and load_backbone:
        model.load_backbone(spec.backbone)
    model = prepare_model(model, use_compile)
    return ForecastTrainer(model, arrays, arguments["lookback"], arguments["horizon"], spec.train)


def _import_model_class(model_name: str) -> Any:
    """Import only the model that is timed, since Transformers takes seconds to import."""
    class_name = {"scinet": "SCINet", "timecma": "TimeCMA", "gpt4mts": "GPT4MTS"}[model_name]
    return resolve_name(f"jaxts.benchmarks.torch_models.{model_name}:{class_name}")


def _count_steps(spec: RecipeSpec, max_step_count: int) -> int:
    return max(1, min(max_step_count, round(_FLOPS_PER_TIMING / spec.step_flops)))


def _load_jaxts_config(spec: RecipeSpec) -> Any:
    from jaxts.runs.config import load_config

    # Downloads and embeddings are in the user's cache. JAX is already configured with an empty compilation cache.
    os.environ["JAXTS_CACHE"] = spec.cache_directory
    return load_config(spec.recipe, [*spec.overrides, "refit=false"])


def _build_jaxts_steps(spec: RecipeSpec) -> Work:
    from jaxts.runs.task_creation import create_task

    task = create_task(_load_jaxts_config(spec))
    step_count = _count_steps(spec, _MAX_JAXTS_STEPS)
    return jaxts_work.build_training_work(task.define_problem(), task.config.train, step_count)


def _build_jaxts_run(spec: RecipeSpec) -> Work:
    history: list[Validation] = []
    return Work(partial(jaxts_work.run_training, _load_jaxts_config(spec), history), 1, history=history)


def _build_torch_steps(spec: RecipeSpec, directory: Path, use_compile: bool) -> Work:
    trainer = create_torch_trainer(spec, ForecastArrays.load(directory), use_compile, load_backbone=False)
    return trainer.build_step_work(_count_steps(spec, _MAX_TORCH_STEPS))


def _build_torch_run(spec: RecipeSpec, directory: Path, use_compile: bool) -> Work:
    from jaxts.benchmarks.torch_models.training import build_run_work

    return build_run_work(create_torch_trainer(spec, ForecastArrays.load(directory), use_compile).run_epochs)


def main(directory: str, unit: str, side: str) -> None:
    """Serve `side` of the recipe prepared in `directory`. `unit` is "step" or "run"."""
    serve_requests(create_recipe_case(Path(directory), is_cold=unit == "run"), side)


if __name__ == "__main__":
    main(*sys.argv[1:])
