"""The programs of a GPU are plain JAX, so a CPU can run them."""

import numpy as np

import jaxts
from jaxts.training.loop import run_training
from tests.tables import assert_trees_equal, make_sine_frame, make_small_config, write_table
from tests.training.trainers import DLINEAR, assert_trees_close, create_small_trainer, interrupt_and_resume


def select_gpu_programs(monkeypatch):
    monkeypatch.setattr("jaxts.training.batch_layout.get_platform", lambda mesh: "gpu")
    monkeypatch.setattr("jaxts.training.trainer._MAX_STATIC_STEP_COUNT", 5)


def test_static_loop_with_gpu_kernels_trains_like_the_dynamic_one(monkeypatch):
    expected = run_training(create_small_trainer(), 0)
    select_gpu_programs(monkeypatch)
    trainer = create_small_trainer()
    actual = run_training(trainer, 0)
    assert trainer.static_step_count == 4
    assert [record["step"] for record in actual.history] == [12, 24, 36]
    assert_trees_close(actual.variables, expected.variables, atol=1e-4)


def test_static_loop_resumes_bit_identically(monkeypatch, tmp_path):
    select_gpu_programs(monkeypatch)
    trainer = create_small_trainer(model=DLINEAR)
    actual = interrupt_and_resume(trainer, 16, tmp_path, monkeypatch)
    assert actual.resumed_from_step == 20
    assert_trees_equal(actual.variables, run_training(trainer, 0).variables)


def test_static_loop_resumes_a_checkpoint_between_its_trip_counts(monkeypatch, tmp_path):
    trainer = create_small_trainer(model=DLINEAR)
    expected = run_training(trainer, 0)
    with monkeypatch.context() as patch:
        patch.setattr("jaxts.training.loop._TrainingLoop._last_step", 1)
        run_training(trainer, 0, checkpoint_directory=tmp_path)
    select_gpu_programs(monkeypatch)
    actual = run_training(create_small_trainer(model=DLINEAR), 0, checkpoint_directory=tmp_path)
    assert actual.resumed_from_step == 1
    assert_trees_close(actual.variables, expected.variables)


def test_vectorized_runs_with_a_static_loop_equal_separate_ones(monkeypatch, tmp_path):
    config = make_small_config(write_table(make_sine_frame(), tmp_path / "table.csv"), model=DLINEAR)
    (tmp_path / "base.yaml").write_text(config.to_yaml())
    sweep = {"base": str(tmp_path / "base.yaml"), "seeds": [0], "grid": {"train.epochs": [1, 3], "train.decay": [0.5]}}
    expected = jaxts.sweep(sweep | {"group": 1}, tmp_path / "separate").results
    select_gpu_programs(monkeypatch)
    actual = jaxts.sweep(sweep | {"group": 3}, tmp_path / "vectorized").results
    assert actual["epochs"].tolist() == [1, 3]
    np.testing.assert_allclose(actual["test_mse"], expected["test_mse"], rtol=1e-4)
