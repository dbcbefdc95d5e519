"""Every model gives the same result however a batch is sharded, and lowers for any number of accelerators."""

import json

import jax
import numpy as np
import pytest

from jaxts.models import BASELINES, CLASSIFIERS, MODELS
from jaxts.runs.check import check_trainer
from jaxts.runs.execution import run_task
from jaxts.runtime.devices import restrict_devices
from jaxts.runtime.sharding import DATA_AXIS
from jaxts.text.cache_population import skip_embedding
from tests.scale.models import FORECASTERS, NAMES, create_small_task, create_small_trainer
from tests.scale.processes import find_free_address, run_processes
from tests.scale.steps import FORECAST_COUNT, run_twenty_steps

QUICK_NAMES = ("gpt4mts", "time2vec")
LONG_NAMES = tuple(sorted({*NAMES} - {*QUICK_NAMES}))


def list_model_parameters(*quick_names):
    """Return a test parameter for each model, marked as long unless it is in `quick_names`."""
    return [pytest.param(name, marks=[] if name in quick_names else pytest.mark.long) for name in NAMES]


def compute_total_loss(trainer, step_count):
    state, _ = trainer.run_steps(trainer.create_state(1), step_count)
    return float(state.epoch_loss)


def select_test_scores(metrics):
    return {name: score for name, score in metrics["test"].items() if score is not None}


def test_names_cover_every_model():
    assert {*NAMES, *BASELINES} >= {*MODELS, *CLASSIFIERS}


@pytest.fixture(
    scope="module", params=[(*QUICK_NAMES, "batch-norm"), pytest.param(LONG_NAMES, marks=pytest.mark.long)], ids=len
)
def single_device_results(request, backbone, bert):
    with restrict_devices(jax.local_devices()[:1]):
        return {name: run_twenty_steps(name, backbone, bert) for name in request.param}


def assert_matches_single_device(path, device_count, name, expected):
    actual = np.load(path)
    assert expected["devices"] == 1
    assert actual["devices"] == device_count
    np.testing.assert_allclose(actual["losses"], expected["losses"], rtol=1e-4, err_msg=name)
    # Adam amplifies the rounding error of a zero gradient, such as that of an attention key's bias, to a full step.
    assert np.quantile(np.abs(actual["weights"] - expected["weights"]), 0.95) < 1e-4, name
    if name in FORECASTERS:
        assert len(np.unique(expected["forecasts"][:, 0, 0])) == FORECAST_COUNT
        assert len(actual["forecasts"]) == FORECAST_COUNT
        np.testing.assert_allclose(actual["forecasts"], expected["forecasts"], atol=1e-4, err_msg=name)


def test_training_on_eight_devices_matches_single_device(single_device_results, backbone, bert, tmp_path):
    run_processes(["tests.scale.steps", tmp_path, backbone, bert, ",".join(single_device_results)], devices=8)

    for name, expected in single_device_results.items():
        assert_matches_single_device(tmp_path / f"{name}-0.npz", 8, name, expected)


def test_training_on_two_processes_matches_single_device(single_device_results, backbone, bert, tmp_path):
    arguments = ["tests.scale.steps", tmp_path, backbone, bert, ",".join(single_device_results), find_free_address()]
    # With separate caches, each process must receive the embeddings that the other computed.
    environments = [{"JAXTS_CACHE": str(tmp_path / f"cache{process_index}")} for process_index in (0, 1)]

    run_processes([*arguments, 0], [*arguments, 1], devices=2, environments=environments)

    for name, expected in single_device_results.items():
        for process_index in (0, 1):
            assert_matches_single_device(tmp_path / f"{name}-{process_index}.npz", 4, name, expected)


@pytest.mark.long
def test_scores_on_two_processes_match_single_process(backbone, bert, tmp_path):
    names = "timecma", "gpt4mts", "btsf", "btsf-classify", "btsf-detect", "lstm"
    run_names = ",".join(f"{name}+run" for name in names)
    arguments = ["tests.scale.steps", tmp_path, backbone, bert, run_names, find_free_address()]

    run_processes([*arguments, 0], [*arguments, 1])

    for name in names:
        task = create_small_task(name, backbone, bert, 16, "train.epochs=1")
        expected = run_task(task, None, quiet=True).metrics
        actual = json.loads((tmp_path / f"{name}+run" / "metrics.json").read_text())
        assert actual["processes"] == 2, name
        assert select_test_scores(actual) == pytest.approx(select_test_scores(expected), rel=1e-3), name


@pytest.mark.parametrize("name", list_model_parameters(*QUICK_NAMES))
def test_trainer_step_gives_same_loss_under_pmap(name, backbone, bert):
    trainer = create_small_trainer(name, backbone, bert)
    device_count = trainer.layout.mesh.size
    batches = trainer.sample_batches(seed=1, first_step=0, step_count=1)
    shards = jax.tree.map(lambda array: array[0].reshape(device_count, -1, *array.shape[2:]), batches)
    step = jax.pmap(trainer.step, DATA_AXIS, in_axes=(None, None, 0))

    state = step(trainer.create_host_state(1), jax.device_get(trainer.data), shards)

    expected = [compute_total_loss(trainer, 1)] * device_count
    assert np.asarray(state.epoch_loss).tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_bfloat16_loss_is_close_to_float32_loss(name, backbone, bert):
    exact = compute_total_loss(create_small_trainer(name, backbone, bert, 16, "train.precision=float32"), 5)
    rounded = compute_total_loss(create_small_trainer(name, backbone, bert, 16, "train.precision=bfloat16"), 5)

    assert 0 < abs(rounded / exact - 1) < 0.02


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_bfloat16_step_lowers_for_accelerators(name, backbone, bert):
    trainer = create_small_trainer(name, backbone, bert, 16, "train.precision=bfloat16")

    assert check_trainer(trainer, 4)["flops"] > 0


@pytest.mark.parametrize("name", list_model_parameters(*QUICK_NAMES, "scinet", "btsf"))
def test_cost_per_device_is_equal_on_8_and_256_accelerators(name, backbone, bert):
    with skip_embedding():
        cost_on_8 = check_trainer(create_small_trainer(name, backbone, bert, 4 * 8), 8)
        cost_on_256 = check_trainer(create_small_trainer(name, backbone, bert, 4 * 256), 256)

    assert cost_on_8["device_batch"] == 4
    assert cost_on_256["device_batch"] == 4
    assert cost_on_8["flops"] > 0
    assert cost_on_256["flops"] == cost_on_8["flops"]
    assert cost_on_8["bytes"]["working"] == pytest.approx(cost_on_256["bytes"]["working"], rel=0.05)
    assert cost_on_256["bytes"]["exchanged"] == pytest.approx(2 * 4 * cost_on_256["parameters"], rel=0.1)


def test_check_counts_flops_of_linear_model(command):
    status, output, _ = command("check", "scinet/etth1_24", "data.source=synthetic", "model=dlinear", "--json")

    cost = json.loads(output)
    assert status == 0
    assert cost["devices"] == 8
    # Two linear maps, each with a forward and a weight-gradient matmul, on 4 windows of 3 channels.
    assert cost["flops"] == 2 * (2 * 2 * 12 * 48 * 24)
