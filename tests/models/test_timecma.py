from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxts.data.sources import load_source
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.models import TimeCMA
from jaxts.runs.execution import run_config
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.fitting import TrainingContext
from tests.scale.processes import run_command
from tests.tables import assert_trees_equal, make_sine_frame, make_small_config, write_table
from tests.text.tiny_backbone import write_tiny_backbone

SIZES = {"width": 8, "heads": 2, "feedforward": 16}
ALL_SUBMODULES = {"embed", "series_encoder0", "prompt_encoder0", "align", "decoder0", "head"}


def create_config(backbone, *overrides, source="DataFrame"):
    return make_small_config(source, *overrides, model={"name": "timecma", **SIZES, "prompt": {"backbone": backbone}})


def sample_inputs(channels):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(2, 10, channels)).astype(np.float32)
    prompts = generator.normal(size=(2, channels, 6)).astype(np.float32)
    return values, prompts


@pytest.mark.parametrize(
    ("fields", "submodules", "reads_prompts"),
    [
        ({}, ALL_SUBMODULES, True),
        ({"fusion": "concatenate"}, ALL_SUBMODULES - {"align"} | {"merge"}, True),
        ({"fusion": "residual"}, ALL_SUBMODULES - {"prompt_encoder0"}, False),
        ({"fusion": "none"}, ALL_SUBMODULES - {"prompt_encoder0", "align"}, False),
        ({"series_encoder": False, "prompt_encoder": False, "decoder_layers": 0}, {"embed", "align", "head"}, True),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_ablation_removes_its_submodule(fields, submodules, reads_prompts):
    module = TimeCMA(4, **SIZES, **fields)
    values, prompts = sample_inputs(3)
    initialize = jax.jit(lambda prompts: module.init_with_output(jax.random.key(0), Batch(values, embeddings=prompts)))
    forecast, variables = initialize(prompts)
    assert set(variables["params"]) == submodules
    assert np.allclose(forecast, initialize(prompts[::-1])[0]) != reads_prompts


@pytest.mark.parametrize("channels", [1, 2])
def test_small_input_change_reaches_forecast_with_few_channels(channels):
    module = TimeCMA(4, **SIZES)
    values, prompts = sample_inputs(channels)
    values[:, 1] = values[:, 0] + 0.05
    # Swapping two steps preserves the window's mean and standard deviation, which reach the forecast directly.
    swapped_values = values[:, [1, 0, *range(2, 10)]]

    @jax.jit
    def compute_forecast(values):
        return module.init_with_output(jax.random.key(0), Batch(values, embeddings=prompts))[0]

    assert np.abs(compute_forecast(values) - compute_forecast(swapped_values)).max(1).min() > 1e-4


def initialize_model(backbone, frame, *overrides):
    """Return the training context on `frame`, and the initial variables."""
    config = create_config(backbone, "data.disruptions=keep", *overrides)
    data = ForecastData.from_source(load_source(config.data, frame), 14, 4)
    context = TrainingContext(data, config.model, config.train, 0)
    return context, context.define_problem().variables


def forecast_validation_windows(context, variables):
    return context.evaluator.forecast(variables, context.rows, context.windows["validation"])


@pytest.fixture(scope="module", params=["model.control=constant", "model.control=shuffled", "model.standardise=true"])
def control(request):
    return request.param


@pytest.fixture(scope="module")
def control_model(control, backbone):
    return initialize_model(backbone, make_sine_frame(100, 3), control)


def test_control_uses_only_training_windows(control, control_model, backbone):
    _, variables = control_model
    changed_frame = make_sine_frame(100, 3)
    changed_frame.iloc[70:, 1:] *= 3

    _, changed_variables = initialize_model(backbone, changed_frame, control)

    assert_trees_equal(changed_variables["frozen"], variables["frozen"])


def test_windows_have_embeddings_only_without_prompt_control(control, control_model):
    context, _ = control_model

    assert (context.windows["train"].embeddings is None) == control.startswith("model.control=")


def test_control_changes_forecast(control_model, backbone):
    default_forecast = forecast_validation_windows(*initialize_model(backbone, make_sine_frame(100, 3)))

    assert not np.allclose(forecast_validation_windows(*control_model), default_forecast, atol=1e-4)


class EmbeddedRun(NamedTuple):
    """A run of `jaxts embed` and then `jaxts train`, with the standard error of each."""

    backbone_directory: Path
    run_directory: Path
    embed_log: str
    train_log: str


@pytest.fixture(scope="module")
def embedded_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("timecma")
    backbone_directory = write_tiny_backbone(directory / "gpt2", seed=5)
    table_path = write_table(make_sine_frame(100, 3), directory / "table.csv")
    config_path = directory / "config.yaml"
    config_path.write_text(create_config(str(backbone_directory), "train.epochs=1", source=table_path).to_yaml())
    embed_log = run_command("embed", config_path)
    train_log = run_command("train", config_path, "--out", directory / "run")
    return EmbeddedRun(backbone_directory, directory / "run", embed_log, train_log)


def test_embed_fills_cache_for_training(embedded_run):
    assert "Embedding" in embedded_run.embed_log
    assert "Embedding" not in embedded_run.train_log


@pytest.mark.parametrize("title", ["The series encoder", "The prompt encoder", "The alignment", "last token"])
def test_report_has_attention_heatmap(title, embedded_run):
    assert title in (embedded_run.run_directory / "report.html").read_text()


def test_predict_rejects_changed_backbone(embedded_run, command):
    write_tiny_backbone(embedded_run.backbone_directory, seed=6)

    status, _, errors = command("predict", embedded_run.run_directory)

    assert status == 2
    assert "not the GPT-2 that this model was trained with" in errors


def test_long_prompt_is_rejected_before_output_directory_is_created(tmp_path):
    config = create_config(str(write_tiny_backbone(tmp_path / "gpt2", positions=32)))
    with pytest.raises(JaxtsError, match="32"):
        run_config(config, tmp_path / "run", frame=make_sine_frame(100))
    assert not (tmp_path / "run").exists()
