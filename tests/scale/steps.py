"""Train each model in NAMES for 20 steps on this process's devices, or together with a second process.

A name of the form NAME+run executes a complete run instead.

python -m tests.scale.steps OUTPUT_DIRECTORY BACKBONE BERT NAMES [COORDINATOR PROCESS_INDEX]
"""

import sys
from pathlib import Path

import jax
import numpy as np

from jaxts.runs.execution import run_task
from jaxts.runtime import distributed
from jaxts.runtime.devices import configure_jax
from jaxts.training.trainer import create_trainer
from tests.scale.models import FORECASTERS, create_small_task

FORECAST_COUNT = 13


def run_twenty_steps(name, backbone, bert):
    """Return the device count, each step's loss, the final weights and, for a forecaster, some test forecasts."""
    # With 13 examples, the statistics must leave out the padding on any number of devices.
    task = create_small_task(name, backbone, bert, 13 if name == "batch-norm" else 16)
    trainer = create_trainer(task.define_problem(), task.config.train)
    state = trainer.create_state(1)
    cumulative_losses = []
    for _ in range(20):
        state, _ = trainer.run_steps(state, 1)
        cumulative_losses.append(float(state.epoch_loss))
    variables = trainer.variables | trainer.get_trained_variables(state)
    result = {
        "devices": trainer.layout.mesh.size,
        "losses": np.diff(cumulative_losses, prepend=0),
        "weights": np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(variables["params"])]),
    }
    if name in FORECASTERS:
        context = task.context
        windows = context.windows["test"].select(slice(FORECAST_COUNT))
        result["forecasts"] = context.evaluator.forecast(variables, context.rows, windows)
    return result


def run_models(output_directory, backbone, bert, names, coordinator=None, process_index=None):
    """Write the result of each of the comma-separated `names` to `output_directory`."""
    configure_jax()
    if coordinator:
        distributed.connect_processes(coordinator, 2, int(process_index))
    with distributed.enable_collectives():
        for name in names.split(","):
            if name.endswith("+run"):
                task = create_small_task(name.removesuffix("+run"), backbone, bert, 16, "train.epochs=1")
                run_task(task, Path(output_directory, name))
            else:
                path = Path(output_directory, f"{name}-{distributed.get_process_index()}.npz")
                np.savez(path, **run_twenty_steps(name, backbone, bert))


if __name__ == "__main__":
    run_models(*sys.argv[1:])
