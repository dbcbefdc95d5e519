import jax
import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.runtime.sharding import create_abstract_mesh
from jaxts.training.cost_estimate import estimate_step_cost, trace_train_steps
from jaxts.training.flattening import ParameterFlattener
from jaxts.training.step_loop import StepRange, compile_train_steps
from tests.tables import assert_trees_equal, make_sine_frame
from tests.training.trainers import (
    DLINEAR,
    NORMALIZED_NETWORK,
    assert_trees_close,
    create_small_trainer,
    run_train_steps,
)


def make_frame_with_gaps():
    frame = make_sine_frame()
    frame.loc[5:150:4, "c0"] = np.nan
    return frame


def create_odd_batch_trainer(*overrides, **options):
    frame = make_frame_with_gaps()
    return create_small_trainer("train.batch_size=7", "train.loss=mse", *overrides, frame=frame, **options)


@pytest.fixture(scope="module")
def trainer():
    return create_odd_batch_trainer()


def test_steps_change_the_parameters(trainer):
    change = run_train_steps(trainer, 5).train.params.vector - trainer.create_host_state(3).train.params.vector
    assert np.abs(change).max() > 0.01


@pytest.mark.parametrize(("device_count", "accumulate"), [(1, 3), (2, 2)])
def test_training_with_dropout_does_not_depend_on_how_a_batch_is_split(trainer, device_count, accumulate):
    split_trainer = create_odd_batch_trainer(f"train.accumulate={accumulate}", device_count=device_count)
    assert split_trainer.layout.microbatch_count == accumulate
    assert_trees_close(run_train_steps(split_trainer, 5), run_train_steps(trainer, 5))


def test_training_does_not_depend_on_how_many_steps_share_a_call(trainer):
    assert_trees_equal(run_train_steps(trainer, 25, 15), run_train_steps(trainer, 0, 1, 22, 17))


def test_bfloat16_rounds_the_products_and_keeps_the_state_in_float32(trainer):
    rounded_trainer = create_odd_batch_trainer("train.precision=bfloat16")
    state = run_train_steps(rounded_trainer, 5)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state)} == {"float32", "int32", "uint32"}
    assert 1e-6 < abs(state.epoch_loss / run_train_steps(trainer, 5).epoch_loss - 1) < 1e-2
    layout = rounded_trainer.create_layout(create_abstract_mesh(4), "tpu")
    program = trace_train_steps(rounded_trainer, layout).lower(lowering_platforms=("tpu",)).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert sum("xbf16>) ->" in line for line in products) == len(products) > 9


def test_other_hyperparameters_share_the_program():
    first = create_small_trainer("train.clip=1", "train.warmup_steps=2", model=DLINEAR)
    second = create_small_trainer("train.clip=0.01", "train.warmup_steps=9", "train.weight_decay=0.5", model=DLINEAR)
    program = compile_train_steps(first.step, first.layout.abstract)
    assert compile_train_steps(second.step, second.layout.abstract) is program
    assert run_train_steps(first, 5).epoch_loss != run_train_steps(second, 5).epoch_loss


def test_each_pass_takes_distinct_windows_in_a_new_order(trainer):
    step_count = trainer.steps_per_epoch
    first_pass = trainer.sample_batches(0, 0, step_count).examples.origins.ravel()
    second_pass = trainer.sample_batches(0, step_count, step_count).examples.origins.ravel()
    assert len(set(first_pass)) == len(first_pass) > len(trainer.problem.examples) - 7
    assert set(first_pass) <= set(trainer.problem.examples.origins)
    assert (first_pass != second_pass).mean() > 0.9


def test_loss_is_the_mean_over_observed_targets():
    trainer = create_odd_batch_trainer("train.loss=mae", model=DLINEAR)
    loss = trainer.problem.loss
    batch, targets = loss.gather_batch(trainer.problem.rows, trainer.problem.examples.take(np.arange(6)), None)
    loss_sum = loss.compute_loss(trainer.variables, batch._replace(example_mask=np.ones(6)), targets)
    errors = np.abs(loss.module.apply(trainer.variables, batch) - targets.values)
    assert loss_sum.count == 42
    assert loss_sum.total / loss_sum.count == pytest.approx(errors[targets.mask].mean(), rel=1e-5)


def test_flattening_round_trips_small_and_large_parameters():
    params = {"a": np.float32([[1, 2]]), "b": np.arange(40_000, dtype=np.float32), "c": {"d": np.float32(3)}}
    flattener = ParameterFlattener.from_params(params)
    assert [array.size for array in jax.tree.leaves(flattener.flatten(params))] == [3, 40_000]
    assert_trees_equal(flattener.unflatten(flattener.flatten(params)), params)


def test_batch_norm_trains_alike_on_one_device_and_on_two_with_padding():
    expected = run_train_steps(create_odd_batch_trainer(model=NORMALIZED_NETWORK), 6)
    actual = run_train_steps(create_odd_batch_trainer(model=NORMALIZED_NETWORK, device_count=2), 6)
    assert np.abs(expected.train.collections["batch_stats"]["weights"]["norm"]["mean"]).max() > 1e-3
    assert_trees_close(actual, expected)


def test_mutable_collection_sees_the_whole_batch_without_padding():
    trainer = create_odd_batch_trainer(model={"name": "tests.user_modules:InputRecorder"}, device_count=2)
    statistics = run_train_steps(trainer, 1).train.collections["statistics"]["weights"]
    examples = jax.tree.map(lambda array: array.ravel()[:7], trainer.sample_batches(3, 0, 1).examples)
    batch, _ = trainer.problem.loss.gather_batch(trainer.problem.rows, examples, None)
    assert trainer.layout.size == 8
    assert statistics["batch_size"] == 7
    assert statistics["total"] == pytest.approx(float(batch.values.sum()), abs=1e-4)


def test_step_with_mutable_collections_is_divided_among_devices():
    trainer = create_small_trainer("train.batch_size=64", model=NORMALIZED_NETWORK, device_count=2)
    batches = trainer.sample_batches(0, 0, 1)
    program = compile_train_steps(trainer.step, trainer.layout.abstract)
    text = program.lower(trainer.create_state(0), trainer.data, batches, StepRange(0, 1)).compile().as_text()
    assert "f32[32,14,2]" in text
    assert "f32[64,14,2]" not in text


def test_cost_of_a_step_with_mutable_collections_is_per_device():
    trainer = create_small_trainer("train.batch_size=64", model=NORMALIZED_NETWORK)
    costs = [estimate_step_cost(trainer, trainer.create_layout(create_abstract_mesh(count), "tpu")) for count in (1, 8)]
    assert costs[1].flops == costs[0].flops // 8


def test_accumulation_is_refused_with_mutable_collections():
    with pytest.raises(JaxtsError, match=r"train\.accumulate=2 would split the batch .* batch_stats"):
        create_small_trainer("train.accumulate=2", model=NORMALIZED_NETWORK)


@pytest.mark.parametrize(
    ("patterns", "frozen_names"),
    [("encoder", {"encoder"}), ("[*/norm,head/*]", {"norm", "head"}), ("[enc*, norm]", {"encoder", "norm"})],
)
def test_only_the_frozen_parameters_keep_their_values(patterns, frozen_names):
    trainer = create_small_trainer(f"train.freeze={patterns}", "train.weight_decay=0.1", model=NORMALIZED_NETWORK)
    initial = trainer.variables["params"]["weights"]
    trained = trainer.get_trained_variables(run_train_steps(trainer, 3))["params"]["weights"]
    is_unchanged = jax.tree.map(np.array_equal, trained, initial)
    assert {name for name, leaves in is_unchanged.items() if any(leaves.values())} == frozen_names
    assert all(all(is_unchanged[name].values()) for name in frozen_names)


@pytest.mark.parametrize(
    ("pattern", "message"), [("code", "matches no parameter.*weights/encoder/kernel"), ("*", "every parameter")]
)
def test_freeze_pattern_that_matches_nothing_or_everything_is_refused(pattern, message):
    with pytest.raises(JaxtsError, match=message):
        create_small_trainer(f"train.freeze={pattern}", model=NORMALIZED_NETWORK)
