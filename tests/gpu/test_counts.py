"""Every model's training and prediction, compiled for an H100. `make test-counts` runs these."""

import json
from importlib.util import find_spec

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from jaxts.benchmarks.cases import CASES
from jaxts.kernels import select_kernels
from jaxts.runs.check import count_train_step
from jaxts.runtime.offline_compilation import compile_offline, create_offline_mesh
from jaxts.runtime.program_counts import count_program
from jaxts.training.trainer import Trainer

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not find_spec("jax_cuda13_plugin"), reason="needs the cuda extra; run `make test-counts`"),
]

# The kernels and the megabytes written by a training step, and by the prediction of its batch.
EXPECTED_COUNTS = {
    "scinet/train/etth1_24": (87, 5, 22, 1),
    "scinet/train/etth1_168": (124, 92, 44, 44),
    "scinet/train/etth1_720": (220, 1328, 71, 634),
    "scinet/train/electricity": (235, 1977, 71, 1182),
    "timecma/train/ili": (343, 151, 72, 23),
    "timecma/train/etth1": (451, 188, 88, 34),
    "timecma/train/fred": (374, 674, 66, 192),
    "gpt4mts/train/gdelt": (278, 243, 92, 112),
    "btsf/train/short": (253, 85, 75, 18),
    "btsf/train/long": (310, 2097, 92, 436),
    "time2vec/train/event_mnist": (1329, 494, 530, 130),
}


@pytest.fixture(autouse=True)
def default_precision():
    with jax.default_matmul_precision(None):
        yield


def create_case_trainer(case_name, monkeypatch):
    trainers = []
    monkeypatch.setattr(Trainer, "create_state", lambda trainer, seed: trainers.append(trainer))
    next(case for case in CASES if case.name == case_name).build_jaxts_work()
    return trainers[0]


def count_prediction(trainer, mesh):
    problem = trainer.problem

    def predict(variables, rows, examples):
        with select_kernels("gpu"):
            return problem.loss.module.apply(variables, problem.loss.gather_batch(rows, examples, None)[0])

    arguments = trainer.variables, problem.rows, problem.examples.take(np.arange(trainer.batch_size))
    sharding = NamedSharding(mesh, PartitionSpec())
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), arguments)
    return count_program(compile_offline(jax.jit(predict).trace(*shapes)))


@pytest.mark.parametrize("case_name", EXPECTED_COUNTS)
def test_counts_do_not_rise(case_name, monkeypatch):
    trainer = create_case_trainer(case_name, monkeypatch)
    mesh = create_offline_mesh("h100")
    training = count_train_step(trainer, mesh)
    prediction = count_prediction(trainer, mesh)
    actual = (
        training.kernel_count,
        training.bytes_written / 1e6,
        prediction.kernel_count,
        prediction.bytes_written / 1e6,
    )
    assert training.dynamic_loop_count == 0
    assert prediction.dynamic_loop_count == 0
    assert all(count <= limit for count, limit in zip(actual, EXPECTED_COUNTS[case_name], strict=True)), actual


def test_check_command_counts_the_all_reduce_of_the_gradients(command):
    arguments = "scinet/etth1_24", "data.source=synthetic", "model=dlinear", "--devices=8", "--compile=h100", "--json"
    report = json.loads(command("check", *arguments)[1])
    assert report["dynamic_loop_count"] == 0
    assert report["collective_bytes"] == pytest.approx(4 * report["parameters"], rel=0.01)
