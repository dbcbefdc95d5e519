import io
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.windows import Batch
from jaxts.models import GPT4MTS
from jaxts.models.gpt4mts.shortcut import fit_text_effects
from jaxts.runs.storage import read_stored_model
from jaxts.text.backbone import Architecture
from tests.scale.processes import run_command
from tests.tables import write_table
from tests.text.tiny_backbone import write_tiny_backbone

LEVELS = np.random.default_rng(0).integers(3, size=301)
TABLE = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=300), "y": 10.0 * LEVELS[:-1]})
NEWS = pd.DataFrame({"date": TABLE["date"], "news": np.array(["low next", "usual next", "high next"])[LEVELS[1:]]})


@pytest.fixture(scope="module")
def overrides(backbone, bert):
    return [
        f"model.backbone={backbone}",
        f"model.text_encoder={bert}",
        "model.layers=1",
        "data.lookback=8",
        "train.epochs=1",
    ]


@pytest.fixture(scope="module")
def model(overrides):
    frame = TABLE.merge(NEWS)
    return jaxts.fit(frame, 1, model="gpt4mts", text="news", refit=False, calendar=False, overrides=overrides)


def compute_control_mse(control, overrides):
    overrides = [*overrides, f"model.text={control}"]
    fitted = jaxts.fit(TABLE, 1, model="gpt4mts", text=NEWS, refit=False, calendar=False, overrides=overrides)
    return fitted.metrics["test"]["mse"]


@pytest.fixture(scope="module")
def mse_without_text(overrides):
    return compute_control_mse("none", overrides)


def test_informative_text_lowers_error(model, mse_without_text):
    assert model.metrics["test"]["mse"] < 0.1 * mse_without_text


@pytest.mark.parametrize("control", ["shuffled", "constant"])
def test_control_text_does_not_lower_error(control, overrides, mse_without_text):
    assert compute_control_mse(control, overrides) > 0.9 * mse_without_text


def forecast_row_200(model, first_changed_row):
    """Return the forecasts with text in a column and in a separate table, made wrong from `first_changed_row` on."""
    wrong_text = "high next" if LEVELS[200] < 2 else "low next"
    news = NEWS["news"].mask(NEWS.index >= first_changed_row, wrong_text)
    frame = TABLE.assign(y=TABLE["y"].mask(TABLE.index >= 200), news=news)
    from_column = model.predict(frame)
    from_table = model.predict(frame[:200].assign(news=""), text=NEWS.assign(news=news))
    return [from_column["forecast"][0], from_table["forecast"][0]]


def test_text_after_origin_is_ignored(model):
    assert forecast_row_200(model, first_changed_row=200) == forecast_row_200(model, first_changed_row=300)


def test_text_before_origin_determines_forecast(model):
    forecasts = forecast_row_200(model, first_changed_row=300)
    changed_forecasts = forecast_row_200(model, first_changed_row=199)

    assert forecasts == pytest.approx([10 * LEVELS[200]] * 2, abs=2)
    assert np.abs(np.subtract(changed_forecasts, forecasts)).min() > 5


@pytest.fixture(scope="module")
def input_directory(backbone, tmp_path_factory):
    """A table, a copy of the backbone, and unsorted texts of which one is long, one is Japanese and one is blank."""
    directory = tmp_path_factory.mktemp("inputs")
    unusual_texts = pd.DataFrame({"date": TABLE["date"][[3, 4, 5]], "news": ["a b " * 50_000, "東京 大阪 " * 3, " "]})
    write_table(pd.concat([NEWS[6:-1], unusual_texts]).sample(frac=1, random_state=0), directory / "texts.csv")
    write_table(TABLE, directory / "table.csv")
    shutil.copytree(backbone, directory / "gpt2")
    return directory


def build_forecast_arguments(input_directory):
    return "forecast", input_directory / "table.csv", "--horizon", 1, "--text", input_directory / "texts.csv"


@pytest.fixture(scope="module")
def run_directory(input_directory, overrides, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    overrides = [*overrides, f"model.backbone={input_directory / 'gpt2'}", "data.time2vec=1"]
    run_command(*build_forecast_arguments(input_directory), "--model", "gpt4mts", *overrides, "--out", directory)
    return directory


def test_default_model_rejects_text(input_directory, command):
    _, _, errors = command(*build_forecast_arguments(input_directory))

    assert "reads no text" in errors


@pytest.mark.parametrize("note", ["1 was cut at 512 tokens", "1 of the texts are mostly unknown"])
def test_report_mentions_unusual_texts(note, run_directory):
    assert note in (run_directory / "report.html").read_text()


def test_saved_model_omits_pretrained_weights(run_directory):
    assert "pretrained" not in read_stored_model(run_directory).arrays["variables"]


def test_checkpoints_omit_pretrained_weights(run_directory):
    metadata_paths = list((run_directory / "checkpoints").rglob("_METADATA"))

    assert metadata_paths
    for path in metadata_paths:
        assert b"kernel" not in path.read_bytes()


def test_saved_config_has_text_encoder_fingerprint(run_directory):
    metadata = json.loads((run_directory / "model" / "model.json").read_text())

    assert metadata["config"]["model"]["text_fingerprint"]


def test_predict_reproduces_stored_forecast(run_directory, input_directory, command):
    expected = (run_directory / "forecast.csv").read_text()

    assert command("predict", run_directory)[1] == expected
    assert command("predict", run_directory, input_directory / "table.csv")[1] == expected


@pytest.mark.parametrize(("text", "expected"), [("low next", 0), ("high next", 20)])
def test_predict_reads_new_text(text, expected, run_directory, command, tmp_path):
    text_path = write_table(NEWS[-1:].assign(news=text), tmp_path / "latest.csv")

    _, output, _ = command("predict", run_directory, "--text", text_path)

    assert pd.read_csv(io.StringIO(output))["forecast"][0] == pytest.approx(expected, abs=4)


def test_predict_rejects_changed_backbone(run_directory, input_directory, command):
    write_tiny_backbone(input_directory / "gpt2", seed=1)
    try:
        _, _, errors = command("predict", run_directory)
    finally:
        write_tiny_backbone(input_directory / "gpt2")

    assert "is not the GPT-2 that this model was trained with" in errors


def test_channels_with_shared_prompt_are_forecast_separately():
    module = GPT4MTS(2, Architecture(1, 16, 8, 2, 2), 2)
    generator = np.random.default_rng(0)
    values = generator.normal(size=(2, 15, 3)).astype(np.float32)
    embeddings = generator.normal(size=(2, 15, 5)).astype(np.float32)

    forecast, variables = jax.jit(module.init_with_output)(jax.random.key(0), Batch(values, embeddings=embeddings))
    last_channel_forecast = jax.jit(module.apply)(variables, Batch(values[..., 2:], embeddings=embeddings))

    np.testing.assert_allclose(forecast[..., 2:], last_channel_forecast, atol=1e-5)


def test_shortcut_uses_text_only_at_predictive_steps():
    generator = np.random.default_rng(0)
    embeddings = generator.normal(size=(400, 30))
    forecast = generator.normal(size=(400, 2, 1))
    noise = generator.normal(size=(400, 2, 1))
    targets = np.stack([2 + embeddings[:, :1], forecast[:, 1] + noise[:, 1]], 1)

    effects = fit_text_effects(embeddings, forecast, targets)

    assert effects["share"][0, 0] == pytest.approx(0, abs=0.01)
    assert effects["weight"][0, 0, 0] == pytest.approx(1, abs=0.01)
    assert effects["share"][1, 0] == 1
    assert not effects["weight"][:, 1].any()
