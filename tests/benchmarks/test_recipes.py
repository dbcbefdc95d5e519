"""The PyTorch side of a recipe has the data and the settings of the jaxts side."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.cases import scinet_run
from jaxts.benchmarks.recipes.case import create_torch_trainer
from jaxts.benchmarks.recipes.preparation import prepare_recipe
from jaxts.benchmarks.recipes.spec import ForecastArrays, RecipeSpec
from jaxts.benchmarks.torch_models.gpt4mts import GPT4MTS
from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config
from jaxts.runs.task_creation import create_task
from tests.tables import TINY_SCINET, get_small_model_keys, make_sine_frame, write_table


@pytest.fixture
def write_recipe(tmp_path):
    def write(frame, model=TINY_SCINET, **data_settings):
        data = {"source": str(write_table(frame, tmp_path / "table.csv")), "lookback": 14, "horizon": 4}
        recipe_path = tmp_path / "recipe.yaml"
        recipe_path.write_text(yaml.safe_dump({"data": data | data_settings, "model": model}))
        return str(recipe_path)

    return write


def train_torch_side(recipe, overrides, directory):
    prepare_recipe(recipe, overrides, directory)
    history = []
    create_torch_trainer(RecipeSpec.load(directory), ForecastArrays.load(directory)).run_epochs(history)
    return [validation.loss for validation in history]


def test_both_sides_have_equal_validation_losses_from_equal_weights(write_recipe, tmp_path):
    # With zero filters, only the decoder, the norm and the filters' last layer get gradients. Without dropout and
    # shuffling, the sides then differ only through the random first layer, which a small rate keeps negligible.
    frame = pd.concat([make_sine_frame(120, seed=seed).assign(unique_id=f"s{seed}") for seed in range(2)])
    frame.loc[[30, 90], "c0"] = np.nan
    recipe = write_recipe(frame, TINY_SCINET | {"start": "linear", "dropout": 0, "independent": True})
    overrides = ["train.epochs=3", "train.batch_size=16", "train.shuffle=false", "train.loss=huber", "train.average=1"]
    overrides += ["train.optimizer=sgd", "train.learning_rate=0.001", "train.weight_decay=1", "train.warmup_steps=12"]
    overrides += ["train.schedule=cosine", "train.half_period=4", "train.steps_per_epoch=7"]

    history = []
    jaxts_work.run_training(load_config(recipe, overrides), history)
    actual_losses = train_torch_side(recipe, overrides, tmp_path)

    expected_losses = [validation.loss for validation in history]
    assert expected_losses[-1] != pytest.approx(expected_losses[0], rel=0.1)
    assert actual_losses == pytest.approx(expected_losses, rel=0.01)


def test_torch_side_stops_early(write_recipe, tmp_path):
    # At this rate no weight changes, so no epoch improves on the first.
    overrides = ["train.learning_rate=1e-30", "train.patience=2", "train.steps_per_epoch=1", "train.precision=bfloat16"]
    assert len(train_torch_side(write_recipe(make_sine_frame()), overrides, tmp_path)) == 3


@pytest.mark.parametrize("model_name", ["timecma", "gpt4mts"])
def test_torch_side_trains_on_embeddings(model_name, write_recipe, backbone, bert, tmp_path):
    frame = make_sine_frame(80, channels=3)
    model = get_small_model_keys(model_name, backbone)
    if model_name == "gpt4mts":
        recipe = write_recipe(frame.assign(news="calm"), model | {"text_encoder": bert}, text="news")
    else:
        recipe = write_recipe(frame, model)

    (loss,) = train_torch_side(recipe, ["train.epochs=1"], tmp_path)

    assert np.isfinite(loss)


def test_torch_gpt4mts_forecasts_each_channel_alone():
    model = GPT4MTS(12, 3, patch=4, stride=4, width=8, heads=2, layers=1, positions=16, channels=2).eval()
    values = torch.randn(5, 12, 2)
    texts = torch.randn(5, 12, 8)
    actual = model(values, texts)
    model.channels = 1
    torch.testing.assert_close(actual[..., 1:], model(values[..., 1:], texts))


@pytest.mark.parametrize(
    ("override", "expected_subject"),
    [
        ("model=dlinear", "model.name='dlinear'"),
        ("model.interaction=false", "model.interaction=False"),
        ("model.levels=2", "input length of 14"),
        ("train.optimizer=lion", "train.optimizer='lion'"),
        ("train.accumulate=2", "train.accumulate=2"),
        ("data.calendar=true", "The calendar"),
        ("data.past=c1", "A covariate"),
    ],
)
def test_setting_without_torch_counterpart_is_refused(override, expected_subject, write_recipe, tmp_path):
    with pytest.raises(JaxtsError, match=f"{expected_subject}.* has no PyTorch counterpart"):
        prepare_recipe(write_recipe(make_sine_frame()), [override], tmp_path)


def test_classification_recipe_is_refused(tmp_path):
    with pytest.raises(JaxtsError, match="task='classify' has no PyTorch counterpart"):
        prepare_recipe("time2vec/event_mnist_lstm", [], tmp_path)


def test_built_in_run_has_equal_data_and_settings_on_both_sides(tmp_path):
    table_path = scinet_run.write_table(tmp_path)
    task = create_task(scinet_run.load_jaxts_config(table_path))
    lookback = task.data.spec.lookback
    torch_settings = asdict(scinet_run.TORCH_SETTINGS)
    del torch_settings["steps_per_epoch"]

    arrays = scinet_run.read_torch_arrays(table_path)

    assert torch_settings == task.config.train.model_dump(include=set(torch_settings))
    np.testing.assert_allclose(arrays.values, task.data.rows.values, atol=1e-5)
    np.testing.assert_array_equal(arrays.training_starts + lookback, task.data.origins["train"])
    np.testing.assert_array_equal(arrays.validation_starts + lookback, task.data.origins["validation"])
