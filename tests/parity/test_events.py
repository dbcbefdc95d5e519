"""The event networks against the equations, and the LSTM against its PyTorch implementation on shared weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from jaxts.benchmarks.torch_models.events import Time2VecLSTM
from jaxts.data.windows import Batch
from jaxts.layers import Time2Vec
from jaxts.models import EventLSTM
from tests.parity.compare import assert_close

WIDTH, LENGTHS, RANDOM = 3, np.array([40, 1, 17, 16]), np.random.default_rng(0)
TIMES, X = RANDOM.exponential(size=(4, 40, 3)).cumsum(1).astype("f"), RANDOM.normal(size=(4, 40, 2)).astype("f")
LAYER = Time2Vec(2, span=40.0)


def sample_params(module, batch):
    shapes = jax.eval_shape(module.init, jax.random.key(0), batch)["params"]
    return jax.tree.map(lambda leaf: np.random.default_rng(leaf.size).normal(0, 0.5, leaf.shape).astype("f"), shapes)


def compute_reference_logits(cell, params, times, x, length):
    input_params, s = params["inputs"], jax.nn.sigmoid

    def step(carry, event):
        (h, c), (t, x) = carry, event
        v, gates = (
            LAYER.apply({"params": input_params["elapsed"]}, t),
            x @ input_params["features"] + h @ params["recurrent"] + input_params["bias"],
        )
        from_time = v @ input_params["time"]
        i, g, o, *f = (gates + from_time if cell == "lstm" else gates).reshape(-1, WIDTH)
        i, g, o = s(i), jnp.tanh(g), s(o if cell == "lstm" else o + from_time[-WIDTH:])
        t = (
            1
            if cell == "lstm"
            else s(x @ input_params["time_features"] + s(from_time[:-WIDTH]) + input_params["time_bias"])
        )
        if cell == "tlstm3":
            t1, t2 = t.reshape(2, WIDTH)
            h, c = o * jnp.tanh((1 - i * t1) * c + i * t1 * g), (1 - i) * c + i * t2 * g
        else:
            c = s(f[0]) * c + i * t * g
            h = o * jnp.tanh(c)
        return (h, c), h

    states = jax.lax.scan(step, (jnp.zeros(WIDTH),) * 2, (times[:, 0], x))[1]
    return params["head"]["weight"] @ states[length - 1] + params["head"]["bias"]


@pytest.mark.parametrize("cell", ["lstm", "tlstm1", "tlstm3"])
def test_logits_and_gradients_follow_equations_with_padding(cell, kernel_platform):
    module, is_valid = EventLSTM(2, cell, WIDTH, elapsed=LAYER), np.arange(40)[:, None] < LENGTHS[:, None, None]
    batch = Batch(np.where(is_valid, X, 99), times=np.where(is_valid, TIMES, -5), lengths=LENGTHS)
    params = sample_params(module, batch)

    def compute_logits_and_gradients(logits):
        def compute_loss(params):
            return jnp.sin(outputs := logits(params)).sum(), outputs

        return dict(enumerate(jax.tree.leaves(jax.jit(jax.grad(compute_loss, has_aux=True))(params))))

    actual = compute_logits_and_gradients(lambda params: module.apply({"params": params}, batch))
    expected = compute_logits_and_gradients(
        lambda params: jax.vmap(lambda *case: compute_reference_logits(cell, params, *case))(TIMES, X, LENGTHS)
    )
    assert_close(actual, expected)


def test_lstm_matches_torch(kernel_platform):
    module, batch = EventLSTM(2, "lstm", WIDTH, elapsed=LAYER), Batch(X[..., :0], times=TIMES, lengths=LENGTHS)
    params, torch_model = sample_params(module, batch), Time2VecLSTM(2, WIDTH, 2)
    input_params, in_torch_order = params["inputs"], np.arange(4 * WIDTH).reshape(4, -1)[[0, 3, 1, 2]].ravel()
    (slope, shift), (frequency, phase) = (
        input_params["elapsed"]["line"],
        2 * np.pi * np.array(LAYER.compute_waves(input_params["elapsed"])),
    )
    weights = {
        "time.weight": np.r_[slope / 40, frequency][:, None],
        "time.bias": np.r_[shift, phase],
        "lstm.weight_ih_l0": input_params["time"].T[in_torch_order],
        "lstm.weight_hh_l0": params["recurrent"].T[in_torch_order],
        "lstm.bias_ih_l0": input_params["bias"][in_torch_order],
        "lstm.bias_hh_l0": np.zeros(4 * WIDTH),
        **{f"head.{name}": array for name, array in params["head"].items()},
    }
    torch_model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    expected = torch_model(torch.tensor(TIMES[..., 0]), torch.tensor(LENGTHS)).detach().numpy()
    assert_close({"logits": jax.jit(module.apply)({"params": params}, batch)}, {"logits": expected})
