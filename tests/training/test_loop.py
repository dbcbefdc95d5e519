import optax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jaxts.errors import JaxtsError
from jaxts.runtime.user_objects import create_reference
from jaxts.training.cost_estimate import estimate_step_cost
from jaxts.training.loop import run_training
from jaxts.training.monitor import Monitor
from jaxts.training.optimizer import OPTIMIZERS
from tests.tables import TINY_SCINET, assert_trees_equal
from tests.training.trainers import (
    DLINEAR,
    NORMALIZED_NETWORK,
    create_small_trainer,
    interrupt_and_resume,
    modify_state_at,
)

USER_OPTIMIZER = create_reference(optax.chain(optax.add_noise(0.01, 0.5, key=0), optax.radam(0.01)))


@pytest.mark.parametrize(
    ("model", "optimizer", "step"),
    [
        pytest.param(TINY_SCINET, "adamw", 16, id="within-an-epoch"),
        pytest.param(TINY_SCINET, "adamw", 23, id="at-the-end-of-an-epoch"),
        *(pytest.param(NORMALIZED_NETWORK, name, 16, id=name) for name in OPTIMIZERS),
        pytest.param(NORMALIZED_NETWORK, USER_OPTIMIZER, 16, id="user-optimizer"),
    ],
)
def test_resumed_run_is_bit_identical_to_an_uninterrupted_one(model, optimizer, step, tmp_path, monkeypatch):
    overrides = f"train.optimizer={optimizer}", "train.average=1", "train.warmup_steps=20", "train.freeze=*bias"
    trainer = create_small_trainer(*overrides, model=model)
    expected = run_training(trainer, 0)
    actual = interrupt_and_resume(trainer, step, tmp_path, monkeypatch)
    assert actual.resumed_from_step == step + 1
    assert actual.history == expected.history
    assert actual.history[-1]["train/loss"] < actual.history[0]["train/loss"]
    assert_trees_equal(actual.variables, expected.variables)


def test_logs_of_a_resumed_run_have_each_epoch_once(tmp_path, monkeypatch):
    history = interrupt_and_resume(create_small_trainer(model=DLINEAR), 16, tmp_path, monkeypatch).history
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    expected = [(record["step"], pytest.approx(record["validation/mse"])) for record in history]
    assert [(event.step, event.value) for event in logs.Scalars("validation/mse")] == expected
    assert len(logs.Scalars("throughput/steps_per_second")) == len(history)


def create_scripted_trainer(validated_variables):
    scores = iter([3, 4, 1, 2, 1, 0])

    def validate(variables):
        validated_variables.append(variables)
        return {"mse": next(scores)}

    def add_output_layer(variables):
        return variables | {"frozen": {"copy": variables["params"]["weights"]["head"]["bias"]}}

    overrides = "train.epochs=9", "train.patience=2"
    return create_small_trainer(
        *overrides, model=NORMALIZED_NETWORK, validate=validate, complete_variables=add_output_layer
    )


def test_training_stops_early_and_returns_the_complete_variables_of_the_best_epoch():
    validated_variables = []
    result = run_training(create_scripted_trainer(validated_variables), 0)
    assert result.best_epoch == 3
    assert len(result.history) == 5
    assert_trees_equal(result.variables, validated_variables[2])


def test_best_epoch_before_a_resume_is_returned_complete(tmp_path, monkeypatch):
    validated_variables = []
    trainer = create_scripted_trainer(validated_variables)
    result = interrupt_and_resume(trainer, 4 * trainer.steps_per_epoch + 1, tmp_path, monkeypatch)
    assert_trees_equal(result.variables, validated_variables[2])


def test_divergence_leaves_the_earlier_checkpoint_intact(tmp_path, monkeypatch):
    trainer = create_small_trainer("train.checkpoint_seconds=0", "train.epochs=1", model=DLINEAR)
    with monkeypatch.context() as patch:
        modify_state_at(patch, 2, lambda state: state._replace(epoch_loss=state.epoch_loss * float("inf")))
        with pytest.raises(JaxtsError, match="diverged by step 3"):
            run_training(trainer, 0, checkpoint_directory=tmp_path)
    trainer = create_small_trainer("train.epochs=1", model=DLINEAR)
    result = run_training(trainer, 0, checkpoint_directory=tmp_path)
    assert result.resumed_from_step == 2
    assert_trees_equal(result.variables, run_training(trainer, 0).variables)


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    trainer = create_small_trainer("train.checkpoint_seconds=0", "train.weight_decay=1e38", "train.learning_rate=1e38")
    with pytest.raises(JaxtsError, match="diverged by step 1:"):
        run_training(trainer, 0, checkpoint_directory=tmp_path)
    assert not list(tmp_path.iterdir())


def test_finite_loss_that_explodes_counts_as_divergence():
    with pytest.raises(JaxtsError, match="the loss grew from"):
        run_training(create_small_trainer("train.learning_rate=1e4", model=DLINEAR), 0)


def test_checkpoint_of_another_optimizer_is_refused_and_kept(tmp_path):
    run_training(create_small_trainer("train.epochs=1", model=DLINEAR), 0, checkpoint_directory=tmp_path)
    with pytest.raises(JaxtsError, match="another model or optimizer"):
        run_training(create_small_trainer("train.optimizer=sgd", model=DLINEAR), 0, checkpoint_directory=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["12"]


def test_profiler_traces_some_steps_and_changes_no_weight(tmp_path):
    result = run_training(create_small_trainer("train.profile=true", model=DLINEAR), 0, Monitor(tmp_path, quiet=True))
    assert len(list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))) == 1
    assert_trees_equal(result.variables, run_training(create_small_trainer(model=DLINEAR), 0).variables)


def test_throughput_relates_steps_windows_and_the_peak(monkeypatch):
    monkeypatch.setattr("jaxts.training.loop.get_peak_flops", lambda device_kind: 1e9)
    trainer = create_small_trainer(model=DLINEAR)
    throughput = run_training(trainer, 0).throughput
    flops = estimate_step_cost(trainer, trainer.layout.abstract).flops
    assert throughput["windows_per_second"] == pytest.approx(16 * throughput["steps_per_second"])
    assert throughput["flop_utilization"] == pytest.approx(throughput["steps_per_second"] * flops / 1e9)
    assert throughput["compile_seconds"] > 0


def test_finished_run_keeps_its_throughput_when_repeated(tmp_path):
    trainer = create_small_trainer(model=DLINEAR)
    expected = run_training(trainer, 0, checkpoint_directory=tmp_path).throughput
    assert expected["flop_utilization"] is None
    assert run_training(trainer, 0, checkpoint_directory=tmp_path).throughput == expected
