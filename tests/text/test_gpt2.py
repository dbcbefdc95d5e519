"""The plain GPT-2 module."""

import jax
import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.text.backbone import Architecture, Backbone
from jaxts.text.gpt2 import GPT2
from jaxts.text.weights import load_params

IDS = np.random.default_rng(0).integers(2048, size=(2, 9))


@pytest.fixture
def gpt2(backbone):
    return Backbone(backbone)


@pytest.mark.parametrize("tokens", [True, False])
@pytest.mark.parametrize("layers", [None, 1])
def test_loaded_parameters_have_declared_shapes(gpt2, layers, tokens):
    inputs = IDS if tokens else np.zeros((2, 9, 16), np.float32)
    expected = jax.eval_shape(GPT2(gpt2.architecture, layers).init, jax.random.key(0), inputs)["params"]

    actual = load_params(gpt2, layers, tokens=tokens)

    assert jax.tree.map(np.shape, actual) == jax.tree.map(np.shape, expected)


def test_input_embeddings_match_token_ids(gpt2):
    apply = jax.jit(GPT2(gpt2.architecture).apply)
    params = load_params(gpt2)
    expected = apply({"params": params}, IDS)
    token_table = params.pop("tokens")["embedding"]

    np.testing.assert_allclose(apply({"params": params}, token_table[IDS]), expected, atol=1e-5)


def test_states_change_only_from_first_changed_token(gpt2):
    ids = np.stack([IDS[0], np.concatenate([IDS[0, :5], IDS[1, 5:]])])

    original, changed = jax.jit(GPT2(gpt2.architecture).apply)({"params": load_params(gpt2)}, ids)

    np.testing.assert_allclose(changed[:5], original[:5], atol=1e-6)
    assert np.abs(changed[5:] - original[5:]).max(axis=1).min() > 0.01


def compute_training_loss(params, architecture, seed):
    rngs = {"dropout": jax.random.key(seed)}
    return (GPT2(architecture, layers=1).apply({"params": params}, IDS, train=True, rngs=rngs) ** 2).mean()


def test_training_applies_dropout(gpt2):
    compute_loss = jax.jit(compute_training_loss, static_argnums=1)
    params = load_params(gpt2, 1)

    assert compute_loss(params, gpt2.architecture, 0) != compute_loss(params, gpt2.architecture, 1)


def test_norms_and_positions_get_gradients(gpt2):
    gradients = jax.jit(jax.grad(compute_training_loss), static_argnums=1)(load_params(gpt2, 1), gpt2.architecture, 0)

    leaves = jax.tree.leaves([gradients["blocks_0"]["attention_norm"], gradients["final_norm"], gradients["positions"]])
    assert all(0 < np.abs(leaf).max() < np.inf for leaf in leaves)


@pytest.mark.parametrize(
    ("positions", "layers", "message"), [(8, 1, "has 9 tokens, but .* 8 positions"), (9, 3, "layers=3 is out of range")]
)
def test_size_beyond_architecture_is_rejected(positions, layers, message):
    model = GPT2(Architecture(2048, positions, 16, 2, 2), layers)

    with pytest.raises(JaxtsError, match=message):
        jax.eval_shape(model.init, jax.random.key(0), IDS)
