"""TimeCMA and its PyTorch implementation compute the authors' function."""

import re

import jax
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxts.benchmarks.torch_models.timecma import TimeCMA as TorchModel
from jaxts.data.windows import Batch
from jaxts.models import TimeCMA
from tests.files import list_reference_cases, read_reference_settings
from tests.parity.compare import assert_close, section


def convert_to_flax_names(weights):
    renamed = {}
    for name, array in weights.items():
        for old, new in {"self_attn": "self_attention", "multihead_attn": "cross_attention", "out_proj": "out"}.items():
            name = name.replace(old, new)
        name = re.sub(r"(norm\d)/weight", r"\1/scale", name)
        if not name.startswith("align"):
            norms = ("self_norm", "cross_norm", "norm") if name.startswith("decoder") else ("self_norm", "norm")
            name = re.sub(r"norm(\d)", lambda match, norms=norms: norms[int(match[1]) - 1], name)
        if "in_proj_" in name:
            for part, third in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                renamed[name.replace("in_proj_", f"{part}/")] = third
        else:
            renamed[name] = array
    return renamed


def get_torch_name(name):
    return re.sub(r"coder(\d+)", r"coder/\1", name).replace("/", ".")


@pytest.mark.parametrize("path", list_reference_cases("timecma"))
def test_model_and_torch_match_the_reference(path, kernel_platform):
    case, sizes = np.load(path), read_reference_settings(path)
    del sizes["model"]
    weights, x, prompt, target = section(case, "param"), case["input/x"], case["input/prompt"], case["target"]
    module = TimeCMA(**{name: size for name, size in sizes.items() if name not in ("lookback", "channels")})

    def compute_loss(params):
        forecast = module.apply({"params": params}, Batch(x, embeddings=prompt))
        return ((forecast - target) ** 2).mean(), forecast

    params = unflatten_dict(convert_to_flax_names(weights), sep="/")
    (loss, forecast), gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))(params)
    assert_close({"forecast": forecast}, section(case, "output"))
    assert loss == pytest.approx(case["loss"], rel=1e-4)
    assert_close(flatten_dict(gradients, sep="/"), convert_to_flax_names(section(case, "grad")))

    torch_model = TorchModel(**sizes)
    torch_model.load_state_dict({get_torch_name(name): torch.tensor(array) for name, array in weights.items()})
    forecast = torch_model(torch.tensor(x), torch.tensor(prompt))
    torch.nn.functional.mse_loss(forecast, torch.tensor(target)).backward()
    assert_close({"forecast": forecast.detach().numpy()}, section(case, "output"))
    assert_close(
        {name: torch_model.get_parameter(get_torch_name(name)).grad.numpy() for name in weights}, section(case, "grad")
    )
