"""A bare module works under JAX's transformations, and has Flax's precision fields."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxts.data.windows import Batch
from jaxts.layers import Time2Vec
from jaxts.models import BTSF, GPT4MTS, EventLSTM, SCINet, TimeCMA
from jaxts.text.backbone import Architecture

DEVICE_COUNT = jax.local_device_count()
BATCH_SIZE = 2 * DEVICE_COUNT


def sample_floats(*shape):
    return np.random.default_rng(0).normal(size=(BATCH_SIZE, *shape)).astype(np.float32)


VALUES = sample_floats(8, 3)
SEEDS = np.arange(BATCH_SIZE, dtype=np.uint32)
LENGTHS = np.arange(BATCH_SIZE, dtype=np.int32) % 4 + 5
METHODS = {
    "scinet": (SCINet(4, levels=1), Batch(VALUES, seeds=SEEDS)),
    "timecma": (
        TimeCMA(4, width=8, heads=2, feedforward=8),
        Batch(VALUES, embeddings=sample_floats(3, 6), seeds=SEEDS),
    ),
    "gpt4mts": (
        GPT4MTS(4, Architecture(1, 16, 8, 2, 1), 1, patch=4, stride=2),
        Batch(VALUES, embeddings=sample_floats(8, 5), seeds=SEEDS),
    ),
    "btsf": (BTSF(width=4, blocks=1, segment=8, loops=1), Batch(VALUES, lengths=LENGTHS, seeds=SEEDS)),
    "time2vec": (
        EventLSTM(2, "tlstm1", 3, elapsed=Time2Vec(2, span=8.0)),
        Batch(VALUES, times=np.abs(VALUES), lengths=LENGTHS, seeds=SEEDS),
    ),
}


class Problem:
    """A method's loss in training mode, and its untransformed gradient."""

    def __init__(self, name):
        self.module, self.batch = METHODS[name]
        self.variables = jax.jit(self.module.init)(jax.random.key(0), self.batch)
        self.params = self.variables["params"]
        self.compute_gradient = jax.jit(jax.grad(self.compute_loss))
        self.gradient = self.compute_gradient(self.params, self.batch)
        self.shards = jax.tree.map(lambda array: array.reshape(DEVICE_COUNT, -1, *array.shape[1:]), self.batch)

    def compute_loss(self, params, batch):
        return jnp.square(self.module.apply(self.variables | {"params": params}, batch, train=True)).sum()

    def assert_is_gradient(self, actual):
        actual, _ = ravel_pytree(jax.device_get(actual))
        expected, _ = ravel_pytree(jax.device_get(self.gradient))
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


create_problem = cache(Problem)


@pytest.fixture(params=METHODS)
def problem(request):
    return create_problem(request.param)


def test_jvp_matches_gradient(problem):
    def differentiate(params, tangent):
        return jax.jvp(lambda params: problem.compute_loss(params, problem.batch), (params,), (tangent,))[1]

    derivative = jax.jit(differentiate)(problem.params, problem.gradient)

    assert derivative == pytest.approx(np.square(ravel_pytree(problem.gradient)[0]).sum(), rel=1e-3)


def test_hessian_matches_difference_of_gradients(problem):
    flat_params, unravel = ravel_pytree(problem.params)
    direction = ravel_pytree(problem.gradient)[0]
    direction /= np.linalg.norm(direction)

    def compute_loss(step):
        return problem.compute_loss(unravel(flat_params + step * direction), problem.batch)

    def compute_slope(step):
        gradient = problem.compute_gradient(unravel(flat_params + step * direction), problem.batch)
        return float(ravel_pytree(gradient)[0] @ direction)

    curvature = float(jax.jit(jax.hessian(compute_loss))(0.0))

    assert curvature == pytest.approx((compute_slope(1e-4) - compute_slope(-1e-4)) / 2e-4, rel=0.05)


def test_vmap_matches_gradient(problem):
    gradients = jax.jit(jax.vmap(jax.grad(problem.compute_loss), (None, 0)))(problem.params, problem.shards)

    problem.assert_is_gradient(jax.tree.map(lambda array: np.asarray(array).sum(0), gradients))


def test_checkpoint_matches_gradient(problem):
    problem.assert_is_gradient(jax.jit(jax.grad(jax.checkpoint(problem.compute_loss)))(problem.params, problem.batch))


def test_pmap_matches_gradient(problem):
    gradients = jax.pmap(jax.grad(problem.compute_loss), in_axes=(None, 0))(problem.params, problem.shards)

    problem.assert_is_gradient(jax.tree.map(lambda array: np.asarray(array).sum(0), gradients))


def test_shard_map_with_checks_matches_gradient(problem):
    compute_loss = jax.shard_map(
        lambda params, batch: jax.lax.psum(problem.compute_loss(params, batch), "data"),
        mesh=jax.make_mesh((DEVICE_COUNT,), ("data",), (AxisType.Auto,)),
        in_specs=(PartitionSpec(), PartitionSpec("data")),
        out_specs=PartitionSpec(),
    )

    problem.assert_is_gradient(jax.jit(jax.grad(compute_loss))(problem.params, problem.batch))


def test_explicit_mesh_matches_gradient(problem):
    mesh = jax.make_mesh((DEVICE_COUNT,), ("data",), (AxisType.Explicit,))
    params = jax.device_put(problem.params, NamedSharding(mesh, PartitionSpec()))
    batch = jax.device_put(problem.batch, NamedSharding(mesh, PartitionSpec("data")))

    with jax.set_mesh(mesh):
        gradient = problem.compute_gradient(params, batch)

    problem.assert_is_gradient(gradient)


def test_dtype_rounds_computation(problem):
    def compute_output(dtype):
        return jax.jit(problem.module.clone(dtype=dtype).apply)(problem.variables, problem.batch).astype(jnp.float32)

    exact = compute_output(jnp.float32)
    rounded = compute_output(jnp.bfloat16)

    assert 1e-5 < np.abs(rounded - exact).max() / np.abs(exact).max() < 0.05


def test_param_dtype_sets_storage(problem):
    module = problem.module.clone(param_dtype=jnp.bfloat16)

    params = jax.eval_shape(module.init, jax.random.key(0), problem.batch)["params"]

    assert {leaf.dtype.name for leaf in jax.tree.leaves(params)} == {"bfloat16"}
