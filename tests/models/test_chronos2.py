import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.benchmarks.mock_chronos import write_mock_chronos
from jaxts.data.windows import Batch, DataSpec
from jaxts.models.chronos2 import Architecture, Chronos2Config
from jaxts.models.chronos2.config import PUBLISHED_NAME, PUBLISHED_REVISION
from jaxts.tasks.forecasting.inference import choose_padded_lengths
from tests.tables import make_long_frame, make_sine_frame

TINY = Architecture(width=16, layers=2, heads=2, head_width=8, feedforward=24, context=256, time_scale=256)
CASES = {
    "one_row": (DataSpec(100, 24, 1), 0),
    "short": (DataSpec(5, 3, 1), 0),
    "gaps": (DataSpec(150, 16, 1), 0.3),
    "group_with_gaps": (DataSpec(90, 7, 3), 0.3),
    "covariates": (DataSpec(70, 20, 2, past=1, future=2), 0),
    "long": (DataSpec(300, 120, 1, future=1), 0),
}


@pytest.fixture(scope="module")
def tiny_checkpoint(tmp_path_factory):
    return str(write_mock_chronos(tmp_path_factory.mktemp("chronos"), TINY))


@pytest.fixture(scope="module", params=["tiny", pytest.param("published", marks=pytest.mark.long)])
def checkpoint(request, tiny_checkpoint):
    return tiny_checkpoint if request.param == "tiny" else PUBLISHED_NAME


@pytest.fixture(scope="module")
def pipeline(checkpoint):
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(
        checkpoint, revision=PUBLISHED_REVISION if checkpoint == PUBLISHED_NAME else None
    )


def fit_model(frame, checkpoint, **settings):
    overrides = {f"model.{key}": value for key, value in settings.pop("model", {}).items()}
    overrides |= {"model.checkpoint": checkpoint, "data.scored_windows": 8} | settings.pop("overrides", {})
    return jaxts.fit(frame, 6, model="chronos2", lookback=14, calendar=False, overrides=overrides, **settings)


@pytest.mark.parametrize(("spec", "gap_fraction"), CASES.values(), ids=CASES)
def test_quantiles_match_the_reference_package(spec, gap_fraction, checkpoint, pipeline):
    random = np.random.default_rng(0)
    steps = np.arange(spec.lookback + spec.horizon)[:, None]
    row_count = spec.channels + spec.past + spec.future
    rows = 50 + 10 * np.sin(steps / random.uniform(1, 4, row_count)) + random.normal(size=(len(steps), row_count))
    targets, past, future = np.split(rows.astype(np.float32), [spec.channels, spec.channels + spec.past], 1)
    targets = np.where(random.random(targets.shape) < gap_fraction, np.nan, targets)[: spec.lookback]
    if gap_fraction:
        targets[20:60, 0] = np.nan
    past = past[: spec.lookback]
    config = Chronos2Config(checkpoint=checkpoint)
    batch = Batch(targets[None], past=past[None], covariates=future[None] if spec.future else None)
    head = config.get_output_head()

    parameters = jax.jit(config.build_module(spec).apply)(config.load_pretrained_variables(spec), batch)
    actual = head.compute_quantiles(parameters, np.float32(head.levels))[0]

    known = {f"known{index}": column for index, column in enumerate(future.T)}
    inputs = {
        "target": targets.T,
        "past_covariates": {f"past{index}": column for index, column in enumerate(past.T)}
        | {name: column[: spec.lookback] for name, column in known.items()},
        "future_covariates": {name: column[spec.lookback :] for name, column in known.items()},
    }
    expected = pipeline.predict([inputs], prediction_length=spec.horizon)[0].numpy().transpose(2, 0, 1)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.nanstd(targets))


def test_saved_model_forecasts_series_of_mixed_lengths_as_the_reference(
    checkpoint, pipeline, command, tmp_path, monkeypatch
):
    monkeypatch.setattr("jaxts.tasks.forecasting.inference._MIN_SPARED_STEPS", 70)
    values = 100 + np.random.default_rng(0).normal(size=(3, 90)).cumsum(1)
    values[1, :57] = values[2, :86] = np.nan
    fit_model(make_long_frame(values).dropna(), checkpoint).save(tmp_path)
    forecast = jaxts.load(tmp_path).predict(quantiles=[0.1, 0.5, 0.9])

    expected = pipeline.predict([np.float32(row[~np.isnan(row)]) for row in values], prediction_length=6)
    medians = np.concatenate([quantiles[0, quantiles.shape[1] // 2] for quantiles in expected])
    np.testing.assert_allclose(forecast.forecast, medians, atol=2e-4)
    assert (np.diff(forecast[["q-0.1", "q-0.5", "q-0.9"]]) >= 0).all()
    assert sum(path.stat().st_size for path in (tmp_path / "model").rglob("*")) < 200_000

    assert command("export", tmp_path)[0] == 0
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jaxexport").read_bytes()))
    padded = np.pad(values, ((0, 0), (6, 0)), constant_values=np.nan).astype(np.float32)
    np.testing.assert_allclose(exported.call(padded[..., None], series=np.int32([0, 1, 2])).ravel(), medians, atol=5e-4)


def test_lengths_are_padded_to_a_few_values_that_hold_them():
    lengths = np.random.default_rng(0).integers(1, 4000, 200)
    padded_lengths = choose_padded_lengths(lengths)
    assert (padded_lengths >= lengths).all()
    assert 2 < len(set(padded_lengths)) < 10
    assert padded_lengths.sum() < 1.25 * lengths.sum()


def test_replaced_weights_are_refused(tmp_path):
    fit_model(make_sine_frame(90, 1), str(write_mock_chronos(tmp_path, TINY))).save(tmp_path / "run")
    write_mock_chronos(tmp_path, TINY, seed=1)
    with pytest.raises(jaxts.JaxtsError, match="not the Chronos-2"):
        jaxts.load(tmp_path / "run").predict()


@pytest.mark.parametrize("lora_rank", [4, pytest.param(0, marks=pytest.mark.long)])
def test_finetuning_lowers_the_validation_error(lora_rank, tiny_checkpoint):
    frame = make_sine_frame(600, 1)
    options = {
        "refit": False,
        "overrides": {
            "train.learning_rate": 0.02,
            "train.epochs": 3,
            "train.steps_per_epoch": 200,
            "train.batch_size": 4,
        },
    }
    model = fit_model(
        frame, tiny_checkpoint, model={"finetune": True, "lora_rank": lora_rank, "context": 16}, **options
    )
    assert model.metrics["validation"]["mae"] < 0.5 * fit_model(frame, tiny_checkpoint).metrics["validation"]["mae"]


@pytest.mark.long
def test_finetuning_that_only_harms_keeps_the_pretrained_weights():
    frame = make_sine_frame(120, 1)
    overrides = {"train.learning_rate": 0.01, "train.epochs": 1, "train.steps_per_epoch": 2, "train.batch_size": 2}
    model = fit_model(frame, PUBLISHED_NAME, model={"finetune": True}, overrides=overrides)
    assert model.metrics["best_epoch"] == 0
    pd.testing.assert_frame_equal(model.predict(), fit_model(frame, PUBLISHED_NAME).predict(), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"head": "quantile"}, "its own quantiles"), ({"model": {"width": 48}}, "needs random_weights")],
)
def test_unsuitable_setting_is_refused(options, message, tiny_checkpoint):
    with pytest.raises(jaxts.JaxtsError, match=message):
        fit_model(make_sine_frame(90, 1), tiny_checkpoint, **options)
