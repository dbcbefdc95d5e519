"""Small trainers on a table of sines."""

import os
import signal
from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxts.runs.task_creation import create_task
from jaxts.runtime.sharding import create_mesh
from jaxts.training.loop import run_training
from jaxts.training.monitor import Monitor
from jaxts.training.trainer import Trainer
from tests.tables import TINY_SCINET, make_sine_frame, make_small_config

DLINEAR = {"name": "dlinear", "kernel": 3}
NORMALIZED_NETWORK = {"name": "tests.user_modules:NormalizedNetwork"}


def create_small_trainer(*overrides, model=TINY_SCINET, device_count=1, frame=None, **problem_fields):
    config = make_small_config("DataFrame", *overrides, model=model)
    task = create_task(config, frame=make_sine_frame() if frame is None else frame)
    mesh = create_mesh(jax.local_devices()[:device_count])
    return Trainer(replace(task.define_problem(), mesh=mesh, **problem_fields), task.config.train)


def run_train_steps(trainer, *step_counts):
    state = trainer.create_state(3)
    for step_count in step_counts:
        state, _ = trainer.run_steps(state, step_count)
    return jax.device_get(state)


def assert_trees_close(actual, expected, atol=1e-5):
    assert jax.tree.leaves(actual)
    jax.tree.map(lambda left, right: np.testing.assert_allclose(left, right, atol=atol, rtol=1e-5), actual, expected)


def modify_state_at(monkeypatch, step, modify_state):
    """Take one step in each call, and apply `modify_state` once `step` is reached."""
    run_steps = Trainer.run_steps

    def run_modified_steps(trainer, state, *step_counts):
        return run_steps(trainer, modify_state(state) if int(state.train.step) == step else state, *step_counts)

    monkeypatch.setattr("jaxts.training.loop._SECONDS_PER_CALL", 0)
    monkeypatch.setattr(Trainer, "run_steps", run_modified_steps)


def send_interrupt(state):
    os.kill(os.getpid(), signal.SIGINT)
    return state


def interrupt_and_resume(trainer, step, directory, monkeypatch):
    with monkeypatch.context() as patch:
        modify_state_at(patch, step, send_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_training(trainer, 0, Monitor(directory / "logs"), directory / "checkpoints")
    return run_training(trainer, 0, Monitor(directory / "logs"), directory / "checkpoints")
