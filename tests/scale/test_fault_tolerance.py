"""Training resumes after a killed process, a signal, a full disk or a corrupt checkpoint."""

import copy
import json
import math
import random
import resource
import shutil
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config
from jaxts.runs.execution import run_config
from jaxts.runs.storage import read_stored_model
from jaxts.runs.task_creation import create_task
from jaxts.training.checkpoints import Checkpoints
from jaxts.training.flattening import ParameterFlattener
from jaxts.training.progress import BestEpoch, TrainingProgress
from jaxts.training.trainer import create_trainer
from tests.scale.processes import (
    build_two_process_commands,
    find_free_address,
    run_processes,
    start_processes,
    wait_until,
)
from tests.tables import assert_trees_equal, make_sine_frame, make_small_config, write_table

EXIT_TIMEOUT_SECONDS = 30


def prepare_train_arguments(directory, epochs):
    """Write a table and `config.yaml` to `directory`, and return the arguments that train with frequent checkpoints."""
    table_path = write_table(make_sine_frame(), directory / "table.csv")
    config = make_small_config(table_path, f"train.epochs={epochs}", f"train.patience={epochs}")
    (directory / "config.yaml").write_text(config.to_yaml())
    return "train", directory / "config.yaml", "train.checkpoint_seconds=0"


def get_latest_step(run_directory):
    return max((int(path.name) for path in run_directory.glob("checkpoints/*") if path.name.isdigit()), default=0)


def has_partial_checkpoint(run_directory):
    return any(run_directory.glob("checkpoints/*tmp*"))


def wait_for_new_checkpoint(run_directory, processes):
    previous_step = get_latest_step(run_directory)
    wait_until(lambda: get_latest_step(run_directory) > previous_step, processes)


def read_metrics(run_directory):
    return json.loads((run_directory / "metrics.json").read_text())


@pytest.mark.long
def test_run_killed_twenty_times_equals_uninterrupted_run(tmp_path):
    kill_count = 20
    command = ["jaxts", *prepare_train_arguments(tmp_path, 6 * kill_count)]
    run_directory = tmp_path / "run"
    uninterrupted_directory = tmp_path / "uninterrupted"
    delays = random.Random(0)
    run_processes([*command, "train.checkpoint_seconds=30", "--out", uninterrupted_directory], devices=2)

    interrupted_save_count = 0
    for kill_index in range(kill_count):
        with start_processes([*command, "--out", run_directory], devices=2) as processes:
            wait_for_new_checkpoint(run_directory, processes)
            if kill_index % 2:
                time.sleep(delays.uniform(0, 0.2))
            else:
                wait_until(lambda: has_partial_checkpoint(run_directory), processes)
                time.sleep(delays.uniform(0, 0.01))
        assert processes[0].returncode == -signal.SIGKILL
        interrupted_save_count += has_partial_checkpoint(run_directory)
    run_processes([*command, "train.checkpoint_seconds=30", "--out", run_directory], devices=2)

    metrics = read_metrics(run_directory)
    assert interrupted_save_count > 0
    assert metrics["resumed_from_step"] > 0
    assert metrics["history"] == read_metrics(uninterrupted_directory)["history"]
    assert_trees_equal(
        read_stored_model(run_directory).arrays["variables"],
        read_stored_model(uninterrupted_directory).arrays["variables"],
    )


class InterruptedRun(NamedTuple):
    """A run on two processes, whose process 1 received SIGKILL in a first attempt and SIGTERM in a second.

    Attributes:
        primary_status_after_kill: The exit status of process 0 in the first attempt, or None after a timeout.
        statuses: The exit status of each process in the second attempt.
        outputs: The output of each process in the second attempt.
    """

    config_path: Path
    run_directory: Path
    primary_status_after_kill: int | None
    statuses: list[int]
    outputs: list[str]
    last_step: int


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("interrupted")
    run_directory = directory / "run"
    arguments = *prepare_train_arguments(directory, 30), "--out", run_directory
    with start_processes(*build_two_process_commands(*arguments)) as (primary, peer):
        wait_for_new_checkpoint(run_directory, [primary, peer])
        peer.kill()
        with suppress(TimeoutExpired):
            primary.wait(EXIT_TIMEOUT_SECONDS)
        primary_status_after_kill = primary.returncode
    with start_processes(*build_two_process_commands(*arguments)) as processes:
        wait_for_new_checkpoint(run_directory, processes)
        processes[1].terminate()
        outputs = [process.communicate()[0] for process in processes]
    return InterruptedRun(
        config_path=directory / "config.yaml",
        run_directory=run_directory,
        primary_status_after_kill=primary_status_after_kill,
        statuses=[process.returncode for process in processes],
        outputs=outputs,
        last_step=get_latest_step(run_directory),
    )


def test_primary_process_fails_when_peer_is_killed(interrupted_run):
    assert interrupted_run.primary_status_after_kill not in (None, 0)


def test_two_processes_resume_after_peer_is_killed(interrupted_run):
    assert "Resuming" in interrupted_run.outputs[0]


def test_sigterm_to_peer_stops_both_processes_at_checkpoint(interrupted_run):
    assert interrupted_run.statuses == [130, 130]
    assert f"Stopped at step {interrupted_run.last_step}." in interrupted_run.outputs[0]


def test_peer_prints_no_progress(interrupted_run):
    assert "epoch" not in interrupted_run.outputs[1]


def test_run_of_two_processes_resumes_on_one(interrupted_run):
    config = load_config(interrupted_run.config_path)

    resumed, _ = run_config(config, interrupted_run.run_directory, quiet=True)

    uninterrupted, _ = run_config(config, None, quiet=True)
    assert resumed.metrics["resumed_from_step"] == interrupted_run.last_step
    assert resumed.metrics["test"] == pytest.approx(uninterrupted.metrics["test"], rel=1e-3)


@pytest.mark.long
def test_peer_fails_when_primary_process_is_killed(tmp_path):
    commands = build_two_process_commands(*prepare_train_arguments(tmp_path, 1000), "--out", tmp_path / "run")

    with start_processes(*commands) as (primary, peer):
        wait_for_new_checkpoint(tmp_path / "run", [primary, peer])
        primary.kill()

        assert peer.wait(EXIT_TIMEOUT_SECONDS) != 0


@pytest.mark.long
def test_slurm_tasks_connect_and_only_primary_process_writes(tmp_path):
    address = find_free_address()
    command = ["jaxts", *prepare_train_arguments(tmp_path, 2)]
    step_environment = {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_NODELIST": "localhost",
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_TASKS": "2",
        "JAX_COORDINATOR_PORT": address.split(":")[1],
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    environments = [step_environment | {"SLURM_PROCID": index, "SLURM_LOCALID": index} for index in ("0", "1")]
    commands = [[*command, "--out", tmp_path / name / "run"] for name in ("primary", "peer")]

    primary_output, peer_output = run_processes(*commands, environments=environments)

    metrics = read_metrics(tmp_path / "primary" / "run")
    assert metrics["devices"] == 2
    assert metrics["processes"] == 2
    assert metrics["test"]["windows"] == 57
    assert "test MSE" in primary_output
    assert "MSE" not in peer_output
    assert not (tmp_path / "peer").exists()


@pytest.mark.long
def test_processes_with_different_settings_are_rejected(tmp_path):
    arguments = prepare_train_arguments(tmp_path, 2)
    primary_command, peer_command = build_two_process_commands(*arguments, "--out", tmp_path / "run")

    with start_processes(primary_command, [*peer_command, "seed=1"]) as processes:
        for process in processes:
            assert "differ in their data or settings" in process.communicate()[0]
            assert process.returncode == 2


class SavedCheckpoints(NamedTuple):
    """A directory in which steps 2, 4 and 6 were saved, with the progress at each step."""

    directory: Path
    flattener: ParameterFlattener
    progress_by_step: dict[int, TrainingProgress]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoints")
    task = create_task(make_small_config("DataFrame"), frame=make_sine_frame())
    trainer = create_trainer(task.define_problem(), task.config.train)
    checkpoints = Checkpoints(directory, trainer.flattener)
    state = trainer.create_state(0)
    best = BestEpoch(0, math.inf, trainer.get_trained_variables(state))
    progress_by_step = {}
    for step in (2, 4, 6):
        state, _ = trainer.run_steps(state, 2)
        progress_by_step[step] = TrainingProgress(jax.tree.map(np.array, state), best)
        checkpoints.save(progress_by_step[step])
    return SavedCheckpoints(directory, trainer.flattener, progress_by_step)


@pytest.fixture
def checkpoint_directory(saved, tmp_path):
    """A copy of the saved checkpoints, which a test may modify."""
    return shutil.copytree(saved.directory, tmp_path / "checkpoints")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def assert_restores_step(checkpoints, saved, step):
    restored = checkpoints.restore(saved.progress_by_step[6])
    assert_trees_equal(restored.state, saved.progress_by_step[step].state)


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate_file(path):
    path.write_bytes(b"")


@contextmanager
def limit_file_size(max_bytes):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_only_two_newest_checkpoints_are_kept(saved):
    assert list_names(saved.directory) == ["4", "6"]


@pytest.mark.parametrize("corrupt_file", [flip_bit, truncate_file, Path.unlink])
def test_corrupt_newest_checkpoint_is_skipped_and_replaced(corrupt_file, saved, checkpoint_directory):
    for path in list((checkpoint_directory / "6").rglob("d/*")):
        corrupt_file(path)
    checkpoints = Checkpoints(checkpoint_directory, saved.flattener)

    assert_restores_step(checkpoints, saved, 4)
    checkpoints.save(saved.progress_by_step[6])
    assert_restores_step(checkpoints, saved, 6)


def test_restore_fails_and_deletes_nothing_if_every_checkpoint_is_corrupt(saved, checkpoint_directory):
    for path in list(checkpoint_directory.rglob("d/*")):
        path.unlink()

    with pytest.raises(JaxtsError, match="No checkpoint in"):
        Checkpoints(checkpoint_directory, saved.flattener).restore(saved.progress_by_step[6])

    assert list_names(checkpoint_directory) == ["4", "6"]


def test_save_on_full_disk_preserves_previous_checkpoints(saved, checkpoint_directory):
    latest = saved.progress_by_step[6]
    next_state = latest.state._replace(train=latest.state.train._replace(step=np.int32(8)))

    with pytest.raises(JaxtsError, match="free space"), limit_file_size(2000):
        Checkpoints(checkpoint_directory, saved.flattener).save(TrainingProgress(next_state, latest.best))

    assert_restores_step(Checkpoints(checkpoint_directory, saved.flattener), saved, 6)
    assert list_names(checkpoint_directory) == ["4", "6"]


def test_background_save_returns_before_the_write_and_keeps_its_snapshot(saved, tmp_path, monkeypatch):
    may_write = threading.Event()
    write = Checkpoints._write
    monkeypatch.setattr(Checkpoints, "_write", lambda *arguments: may_write.wait(30) and write(*arguments))
    checkpoints = Checkpoints(tmp_path, saved.flattener)
    progress = copy.deepcopy(saved.progress_by_step[4])

    checkpoints.save(progress, waits=False)
    progress.state.train.params.vector[:] = 0
    assert list_names(tmp_path) == []
    may_write.set()
    checkpoints.wait_for_write()

    assert_restores_step(checkpoints, saved, 4)


def test_failed_background_save_is_raised_by_the_next_save(saved, tmp_path):
    checkpoints = Checkpoints(tmp_path, saved.flattener)
    with limit_file_size(2000):
        checkpoints.save(saved.progress_by_step[2], waits=False)
        with pytest.raises(JaxtsError, match="step 2 cannot be written"):
            checkpoints.save(saved.progress_by_step[4], waits=False)
