import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxts.models.variables import flatten_by_path
from jaxts.runs.config import load_config
from jaxts.runs.task_creation import create_task
from jaxts.runtime.array_storage import load_arrays
from jaxts.training.checkpoints import Checkpoints
from jaxts.training.progress import BestEpoch, TrainingProgress
from jaxts.training.trainer import Trainer
from tests.tables import assert_trees_equal
from tests.training.trainers import NORMALIZED_NETWORK, create_small_trainer

STORED = Path(__file__).parents[1] / "stored" / "format-1"
MUON_PATHS = [
    *(f"adam/inner_state/{path}" for path in ("0/count", "0/mu", "0/nu", "2/count")),
    *(f"muon/inner_state/{path}" for path in ("0/count", "0/mu", "0/ns_coeffs", "3/count")),
]


@pytest.mark.parametrize("run_name", ["scinet", "auto"])
def test_format_1_checkpoint_restores_with_its_moments(run_name, tmp_path, monkeypatch):
    shutil.copytree(STORED / run_name, tmp_path / run_name)
    shutil.copy(STORED / "table.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    directory = Path(run_name, "checkpoints")
    step = max(int(path.name) for path in directory.iterdir())
    expected = load_arrays(directory / str(step) / "state")
    task = create_task(load_config(f"{run_name}/config.yaml"))
    trainer = Trainer(task.define_problem(), task.config.train)
    template = TrainingProgress(trainer.create_host_state(0), BestEpoch(0, math.inf, trainer.variables))

    progress = Checkpoints(directory, trainer.flattener).restore(template)
    state = trainer.flattener.unflatten_all(progress.state.train)
    adam_state = state.optimizer_state.inner_state["update"][0]
    counts = {int(leaf) for path, leaf in flatten_by_path(state.optimizer_state).items() if path.endswith("count")}
    assert counts == {step}
    assert_trees_equal(adam_state.mu, expected["momentum"])
    assert_trees_equal(adam_state.nu, expected["variance"])
    assert_trees_equal(state.params, expected["params"])
    validated_params = trainer.get_trained_variables(progress.state)["params"]
    assert_trees_equal(validated_params, expected.get("average", expected["params"]))
    assert progress.best[:2] == (expected["best_epoch"], expected["best_score"])
    assert_trees_equal(progress.best.variables["params"], expected["best"])


@pytest.mark.parametrize(
    ("optimizer", "expected_paths"),
    [
        ("adamw", ["0/count", "0/mu", "0/nu", "2/count"]),
        ("adam", ["1/0/count", "1/0/mu", "1/0/nu", "1/1/count"]),
        ("sgd", ["1/0/trace", "1/1/count"]),
        ("lion", ["0/count", "0/mu", "2/count"]),
        ("adafactor", ["0/count", "0/v", "0/v_col", "0/v_row", "2/count", "3/count"]),
        ("muon", [f"inner_states/{path}" for path in MUON_PATHS]),
    ],
)
def test_optax_state_has_the_paths_that_format_2_stores(optimizer, expected_paths):
    """If a new release of Optax fails this, stored checkpoints need a migration."""
    trainer = create_small_trainer(f"train.optimizer={optimizer}", model=NORMALIZED_NETWORK)
    state = trainer.flattener.unflatten_all(trainer.create_host_state(0).train.optimizer_state)
    paths = flatten_by_path(state.inner_state["update"])
    assert np.unique([path.partition("/weights")[0] for path in paths]).tolist() == expected_paths
