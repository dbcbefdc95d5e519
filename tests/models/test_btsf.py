import jax
import numpy as np
import pytest

import jaxts
from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.kernels import select_kernels
from jaxts.models import BTSF
from jaxts.models.btsf.contrast import compute_contrastive_loss, create_views
from jaxts.models.btsf.diagnostics import compute_alignment, compute_overlap, compute_uniformity
from jaxts.models.btsf.encoders import TemporalEncoder, compute_amplitudes
from jaxts.models.protocols import CpuHints
from jaxts.models.variables import SELF_SUPERVISED_LOSS, collect_intermediates
from jaxts.runs.config import build_config
from jaxts.runtime.sharding import BATCH_SHARDED_SPEC, REPLICATED_SPEC, create_abstract_mesh, create_mesh
from jaxts.tasks.classification.series_model import SeriesModel, resolve_defaults
from jaxts.training.batch_layout import BatchLayout
from jaxts.training.step_loop import DeviceBatch
from jaxts.training.trainer import create_trainer
from tests.cases import SMALL_BTSF_OVERRIDES, make_labeled_series
from tests.tables import make_sine_frame

VALUES = np.random.default_rng(0).normal(size=(4, 21, 2)).astype(np.float32)
SEEDS = np.arange(4, dtype=np.uint32)
# [views, instances, variables, features]: instances differ, and the variables of an instance are equal.
FEATURES_BY_INSTANCE = 0.5 + np.eye(4)[None, :, None].repeat(2, 0).repeat(4, 2) / 4
SIZES = {"width": 4, "blocks": 1, "segment": 16, "loops": 1}


def test_padding_changes_no_feature():
    module = BTSF(**SIZES, present=True)
    variables = jax.jit(module.init)(jax.random.key(0), VALUES)
    apply = jax.jit(module.apply)

    features = apply(variables, Batch(VALUES, lengths=np.int32([21, 1, 9, 9])))

    np.testing.assert_allclose(features[2:], apply(variables, VALUES[2:, :9]), atol=1e-5)
    assert np.isfinite(features).all()


def test_temporal_encoder_is_causal():
    encoder = TemporalEncoder(4, 2, 1, True)
    variables = encoder.init(jax.random.key(0), VALUES, None)
    changed_values = VALUES + (np.arange(21) >= 10)[:, None]
    apply = jax.jit(lambda values, length: encoder.apply(variables, values, np.ones(4, int) * length))

    np.testing.assert_array_equal(apply(VALUES, 10), apply(changed_values, 10))
    assert np.abs(apply(VALUES, 11) - apply(changed_values, 11)).max() > 0.1


def test_amplitudes_match_fft():
    expected = np.abs(np.fft.rfft(VALUES, axis=1)) / np.sqrt(21)

    np.testing.assert_allclose(compute_amplitudes(VALUES, 21, None), expected, atol=1e-5)


@pytest.fixture(scope="module")
def slices():
    """Two views of each of 50 series whose values are their step indices, with the view and series lengths."""
    step_indices = np.tile(np.arange(20.0)[:, None], (50, 1, 1))
    lengths = np.arange(50) % 20 + 1
    views, view_lengths = create_views("slicing", step_indices, lengths, np.arange(50, dtype=np.uint32), 0)
    return np.asarray(views)[..., 0], np.asarray(view_lengths), np.tile(lengths, 2)


def test_slice_is_contiguous_and_keeps_at_least_half_of_series(slices):
    for view, view_length, series_length in zip(*slices, strict=True):
        assert view_length >= series_length / 2
        assert view[view_length - 1] < series_length
        assert (np.diff(view[:view_length]) == 1).all()


def test_two_slices_of_series_differ(slices):
    views, _, _ = slices

    assert (views[:50] != views[50:]).any()


@pytest.mark.parametrize(
    ("fields", "feature_count"),
    [
        ({"fusion": "temporal"}, 16),
        ({"fusion": "spectral"}, 16),
        ({"fusion": "sum", "views": "slicing"}, 16),
        ({"fusion": "concatenate", "negatives": "variables"}, 64),
        ({"loops": 0, "rank": 3}, 12),
    ],
)
def test_every_ablation_weight_gets_gradient(fields, feature_count):
    module = BTSF(**SIZES | fields)

    def compute_loss(variables):
        features, collections = module.apply(variables, Batch(VALUES, seeds=SEEDS), True, mutable="intermediates")
        return collect_intermediates(collections, SELF_SUPERVISED_LOSS)[0].sum(), features

    @jax.jit
    def compute_initial_gradients():
        return jax.grad(compute_loss, has_aux=True)(module.init(jax.random.key(0), VALUES))

    gradients, features = compute_initial_gradients()

    assert features.shape == (4, feature_count)
    for gradient in jax.tree.leaves(gradients):
        assert 0 < np.abs(gradient).max() < np.inf


def test_variable_negatives_need_several_channels():
    with pytest.raises(JaxtsError, match="negatives=instances"):
        BTSF(negatives="variables").init(jax.random.key(0), VALUES[..., :1])


@pytest.mark.parametrize("negatives", ["instances", "variables"])
@pytest.mark.parametrize("separated_axis", ["instances", "variables"])
def test_negatives_select_compared_views(separated_axis, negatives):
    features = FEATURES_BY_INSTANCE if separated_axis == "instances" else FEATURES_BY_INSTANCE.swapaxes(1, 2)
    expected = np.log(1 + 6 * np.exp(-1)) if negatives == separated_axis else np.log(7)

    losses = compute_contrastive_loss(features, np.ones(4), negatives, 4, 1)

    np.testing.assert_allclose(losses.mean(), expected, rtol=1e-5)


def test_padding_examples_are_not_negatives():
    losses = compute_contrastive_loss(FEATURES_BY_INSTANCE, np.array([1, 1, 0, 0]), "instances", 4, 1)

    np.testing.assert_allclose(losses[:2], np.log(1 + 2 * np.exp(-1)), rtol=1e-5)


def test_alignment_matches_known_value():
    assert compute_alignment(np.eye(3), np.eye(3)[[1, 1, 2]]) == pytest.approx(2 / 3)


def test_uniformity_matches_known_value():
    assert compute_uniformity(np.eye(3)) == pytest.approx(-4)


def test_overlap_matches_known_value():
    assert compute_overlap(np.array([True, True, False]), np.array([False, True, True])) == pytest.approx(1 / 3)


def create_encoder_trainer(cases, *overrides):
    config = build_config("classify", "btsf", [*SMALL_BTSF_OVERRIDES, *overrides], {"source": "-"})
    config = resolve_defaults(config, cases)
    network = SeriesModel.from_cases(config.model, cases, 2, 0)
    return create_trainer(network.define_problem(cases, None, config.train), config.train)


def test_contrastive_groups_do_not_depend_on_device_count(monkeypatch):
    cases = SeriesDataset.from_arrays(make_labeled_series()[0])

    def compute_total_loss(devices):
        monkeypatch.setattr("jaxts.tasks.classification.series_model.choose_mesh", lambda *_: create_mesh(devices))
        trainer = create_encoder_trainer(cases, "model.group=4", "train.batch_size=10")
        state, _ = trainer.run_steps(trainer.create_state(0), 4)
        return float(state.epoch_loss)

    assert compute_total_loss(jax.devices()[:1]) == pytest.approx(compute_total_loss(jax.devices()), rel=1e-4)


def test_microbatch_is_whole_contrastive_group():
    layout = BatchLayout.from_mesh(create_mesh(jax.devices()[:1]), 40, CpuHints(1), contrastive_group_size=16)

    assert layout.microbatch_size == 16


def trace_step(length, mesh, platform):
    """Trace a training step on 16 series of `length` steps per device. `mesh` may be abstract."""
    cases = SeriesDataset.from_arrays(make_labeled_series(4, lengths=(length, length + 1))[0])
    trainer = create_encoder_trainer(cases, "model.segment=64")
    example_indices = np.arange(mesh.size * 16, dtype=np.int32).reshape(mesh.size, 16)
    batch = DeviceBatch(trainer.problem.examples.take(example_indices % 4), example_indices)
    step = jax.shard_map(
        trainer.step,
        mesh=mesh,
        in_specs=(REPLICATED_SPEC, REPLICATED_SPEC, BATCH_SHARDED_SPEC),
        out_specs=REPLICATED_SPEC,
        check_vma=False,
    )
    state = trainer.create_host_state(0)
    with select_kernels(platform):
        return jax.jit(step).trace(state, jax.device_get(trainer.data), batch)


def test_distributed_step_uses_only_all_reduce():
    program = trace_step(32, create_abstract_mesh(8), "tpu").lower(lowering_platforms=("tpu",)).as_text()

    assert "all_reduce" in program
    for collective in ("all_gather", "all_to_all", "collective_permute"):
        assert collective not in program


def test_memory_is_linear_in_length():
    def measure_temporary_bytes(length):
        program = trace_step(length, create_mesh(jax.devices()[:1]), "cpu").lower().compile()
        return program.memory_analysis().temp_size_in_bytes

    assert measure_temporary_bytes(4096) < 8.5 * measure_temporary_bytes(512)


@pytest.fixture(scope="module")
def forecaster():
    overrides = [
        *SMALL_BTSF_OVERRIDES,
        "data.lookback=14",
        "data.calendar=true",
        "train.epochs=6",
        "train.learning_rate=0.01",
    ]
    return jaxts.fit(make_sine_frame(), 4, model="btsf", refit=False, overrides=overrides)


def test_forecaster_keeps_regression_of_best_epoch(forecaster):
    scores = [epoch["validation/mae"] for epoch in forecaster.metrics["history"]]
    assert min(scores) < scores[-1]
    assert forecaster.metrics["validation"]["mae"] == pytest.approx(min(scores), rel=1e-5)


def test_forecaster_beats_repeat_baseline(forecaster):
    assert forecaster.metrics["test"]["mse"] < 0.15 * forecaster.metrics["baselines"]["repeat"]["test"]["mse"]


def test_forecaster_features_are_causal(forecaster):
    frame = make_sine_frame()
    changed_frame = frame.assign(c0=frame["c0"].mask(frame.index >= 100, 0))

    features = forecaster.encode(frame)
    changed_features = forecaster.encode(changed_frame)

    assert features[:100].equals(changed_features[:100])
    assert not features.loc[100].equals(changed_features.loc[100])
