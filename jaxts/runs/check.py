"""Before paying for accelerators: whether a run's step lowers for them, and what it would cost each."""

from typing import Any

from jax.sharding import Mesh

from jaxts.errors import JaxtsError
from jaxts.runs.task_creation import create_task
from jaxts.runtime.offline_compilation import compile_offline, create_offline_mesh
from jaxts.runtime.program_counts import ProgramCounts, count_program
from jaxts.runtime.sharding import create_abstract_mesh
from jaxts.tasks.config import RunConfig
from jaxts.text.cache_population import skip_embedding
from jaxts.training.cost_estimate import estimate_step_cost, trace_train_steps
from jaxts.training.initialization import count_parameters
from jaxts.training.trainer import Trainer, create_trainer

# JAX's names for lowering, and for a mesh's platform.
PLATFORMS = {"tpu": "tpu", "cuda": "gpu"}


def check_config(config: RunConfig, device_count: int, target: str | None = None) -> dict[str, Any]:
    """Apply `check_trainer` to the run of `config`, and with a `target` GPU `count_train_step` too.

    The data is read, but nothing is embedded or trained.
    """
    mesh = create_offline_mesh(target, device_count) if target else None
    task = create_task(config)
    with skip_embedding():
        trainer = create_trainer(task.define_problem(), task.config.train)
    if trainer is None:
        raise JaxtsError(f"{task.config.model.name} is fitted in closed form, so it has no step to check.")
    report = {"model": task.config.model.name} | check_trainer(trainer, device_count)
    return report if mesh is None else report | {"compiled_for": target} | count_train_step(trainer, mesh)._asdict()


def count_train_step(trainer: Trainer, mesh: Mesh) -> ProgramCounts:
    """Compile the program of `trainer` for the GPUs of `mesh`, and return its counts for one device and step."""
    layout = trainer.create_layout(mesh)
    step_count = trainer.get_static_step_count(layout)
    compiled = compile_offline(trace_train_steps(trainer, layout, step_count))
    return count_program(compiled, step_count or 1)


def check_trainer(trainer: Trainer, device_count: int) -> dict[str, Any]:
    """Lower the step of `trainer` for `device_count` devices of each platform, and return the estimated costs."""
    for lowering_platform, platform in PLATFORMS.items():
        layout = trainer.create_layout(create_abstract_mesh(device_count), platform)
        trace_train_steps(trainer, layout).lower(lowering_platforms=(lowering_platform,))
    cost = estimate_step_cost(trainer, layout)
    return {
        "platforms": list(PLATFORMS),
        "devices": device_count,
        "parameters": count_parameters(trainer.variables),
        "batch_size": trainer.batch_size,
        "device_batch": layout.device_batch_size,
        "padding": 1 - trainer.batch_size / layout.size,
        "flops": cost.flops,
        "bytes": {
            "memory": cost.memory_bytes,
            "state": cost.state_bytes,
            "data": cost.data_bytes,
            "working": cost.working_bytes,
            "exchanged": cost.collective_bytes,
            "fed": cost.input_bytes,
        },
    }
