"""BTSF against a loop-by-loop transcription of its equations, and against PyTorch on shared weights."""

import itertools

import jax
import numpy as np
import pytest
import torch

from jaxts.benchmarks.torch_models import btsf as torch_btsf
from jaxts.models import BTSF
from jaxts.models.btsf.contrast import compute_contrastive_loss
from jaxts.models.btsf.fusion import JointFeature, Refinement
from tests.parity.compare import assert_close


def sample_params(module, *inputs):
    random, shapes = np.random.default_rng(0), jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
    return jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)


def apply_bicausal(sequence, weights):
    """A causal convolution of [positions, channels], run forwards and backwards."""
    result = np.zeros_like(sequence)
    for position, delay in itertools.product(range(len(sequence)), range(2)):
        if position - delay >= 0:
            result[position] += sequence[position - delay] @ weights[0, delay]
        if position + delay < len(sequence):
            result[position] += sequence[position + delay] @ weights[1, delay]
    return result


def apply_pointwise_conv(sequence, weight, bias):
    """Pointwise over [positions, channels], with the output channels as the new positions."""
    return np.array([[row @ filter + shift[0] for row in sequence] for filter, shift in zip(weight, bias, strict=True)])


def normalize(x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5)


def test_fusion_follows_equations():
    m, n, width, rank = 3, 2, 5, 4
    first = np.random.default_rng(1).normal(size=(1, m + n, width)).astype(np.float32)
    ours = first[:, :m], first[:, m:]
    loop, joint = sample_params(Refinement(), *ours), sample_params(JointFeature(rank), first, *ours)
    temporal, spectral = (array[0].astype(float) for array in ours)
    for _ in range(3):
        bilinear = np.zeros((width, width))
        for time, frequency in itertools.product(range(m), range(n)):
            bilinear += loop["pairing"][time, frequency] * np.outer(temporal[time], spectral[frequency])
        s2t = apply_bicausal(
            apply_pointwise_conv(bilinear, loop["s2t_conv"], loop["s2t_conv_bias"]).clip(0), loop["s2t_bicausal"]
        )
        t2s = apply_pointwise_conv(
            apply_bicausal(bilinear.T, loop["t2s_bicausal"]), loop["t2s_conv"], loop["t2s_conv_bias"]
        )
        temporal, spectral = normalize(temporal + s2t / width**0.5), normalize(spectral + t2s / width**0.5)
        ours = Refinement().apply({"params": loop}, *ours)
        assert_close({"Ft": ours[0][0], "Fs": ours[1][0]}, {"Ft": temporal, "Fs": spectral})
    w_t, w_s = joint["linear"][:m], joint["linear"][m:]
    expected = w_t.T @ first[0, :m] + w_s.T @ first[0, m:] + (joint["u"].T @ temporal) * (joint["v"].T @ spectral)
    assert_close({"f": JointFeature(rank).apply({"params": joint}, first, *ours)[0]}, {"f": expected})


def convert_to_torch_weights(params):
    """Linear in `params`. Gradients are compared by sending PyTorch's back through it."""
    weights, loop = {"refinement.pairing": params["refinement"]["pairing"]}, params["refinement"]
    for encoder in ("temporal", "spectral"):
        for index, name in enumerate(sorted(params[encoder], key=lambda name: (name != "first", name))):
            weights[f"{encoder}.{index}.weight"] = params[encoder][name]["weight"][::-1].T
            weights[f"{encoder}.{index}.bias"] = params[encoder][name]["bias"]
    for direction in ("s2t", "t2s"):
        forward, back = loop[f"{direction}_bicausal"]
        weights[f"refinement.{direction}_bicausal.weight"] = jax.numpy.stack(
            [forward[1], forward[0] + back[0], back[1]]
        ).T
        weights[f"refinement.{direction}_conv.weight"] = loop[f"{direction}_conv"][..., None]
        weights[f"refinement.{direction}_conv.bias"] = loop[f"{direction}_conv_bias"][:, 0]
    return weights | {f"{name}.weight": array.T for name, array in params["joint"].items()}


@pytest.mark.parametrize(("steps", "segment"), [(37, 37), (400, 64), (600, 64)])
def test_features_loss_and_gradients_match_torch(steps, segment, kernel_platform):
    x = np.random.default_rng(2).normal(size=(12, steps, 3)).astype(np.float32)
    module, torch_model = BTSF(width=8, blocks=2, segment=segment), torch_btsf.BTSF(3, segment, 2, width=8)
    params = sample_params(module, x)
    weights, back = jax.vjp(jax.jit(convert_to_torch_weights), params)
    torch_model.load_state_dict({name: torch.tensor(np.array(array)) for name, array in weights.items()})
    expected = torch_model(torch.tensor(x).mT)
    expected_loss = torch_btsf.compute_contrastive_loss(expected, 3, 0.2)
    expected_loss.backward()

    def compute_loss(params):
        features = module.apply({"params": params}, x)
        return compute_contrastive_loss(features.reshape(2, 6, 1, -1), np.ones(6), "instances", 3, 0.2).mean(), features

    (loss, features), gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))(params)
    assert_close({"f": features}, {"f": expected.detach().numpy()})
    assert loss == pytest.approx(expected_loss.item(), rel=1e-4)
    (expected_gradients,) = back({name: torch_model.get_parameter(name).grad.numpy() for name in weights})
    assert_close(*(dict(enumerate(jax.tree.leaves(array))) for array in (gradients, expected_gradients)))
