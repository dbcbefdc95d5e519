"""SCINet and its PyTorch implementation compute the authors' function."""

import jax
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict

from jaxts.benchmarks.torch_models.scinet import SCINet as TorchModel
from jaxts.models import SCINet
from jaxts.models.variables import EARLIER_FORECASTS
from tests.files import list_reference_cases, read_reference_settings
from tests.parity.compare import assert_close, section
from tests.parity.scinet_weights import convert_to_flax, get_torch_name


def assert_flax_matches(sizes, weights, x, target, outputs, loss, gradients):
    module = SCINet(**{name: size for name, size in sizes.items() if name not in ("lookback", "channels")})
    layout = sizes["levels"], sizes["stacks"], sizes["groups"]

    def compute_loss(params):
        forecast, sown = module.apply({"params": params}, x, mutable="intermediates")
        forecasts = [*sown.get("intermediates", {}).get(EARLIER_FORECASTS, ()), forecast]
        return sum(((output - target) ** 2).mean() for output in forecasts), forecasts

    (actual_loss, forecasts), actual_gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))(
        convert_to_flax(weights, *layout)
    )
    assert_close(name_forecasts(forecasts), outputs)
    assert actual_loss == pytest.approx(loss, rel=1e-4)
    assert_close(flatten_dict(actual_gradients, sep="/"), flatten_dict(convert_to_flax(gradients, *layout), sep="/"))


def run_torch(sizes, weights, x, target):
    torch_model = TorchModel(**sizes)
    shapes = {name: value.shape for name, value in torch_model.state_dict().items()}
    torch_model.load_state_dict(
        {get_torch_name(n): torch.tensor(w).reshape(shapes[get_torch_name(n)]) for n, w in weights.items()}
    )
    forecasts = torch_model(torch.tensor(x))
    loss = sum(torch.nn.functional.mse_loss(output, torch.tensor(target)) for output in forecasts)
    loss.backward()
    gradients = {
        n: torch_model.get_parameter(get_torch_name(n)).grad.numpy().reshape(w.shape) for n, w in weights.items()
    }
    return name_forecasts([output.detach().numpy() for output in forecasts]), loss.item(), gradients


def name_forecasts(forecasts):
    return {"forecast": forecasts[-1]} | ({"first_stack": forecasts[0]} if len(forecasts) > 1 else {})


@pytest.mark.parametrize("path", list_reference_cases("scinet"))
def test_model_and_torch_match_the_reference(path, kernel_platform):
    case, sizes = np.load(path), read_reference_settings(path)
    del sizes["model"]
    problem = sizes, section(case, "param"), case["input/x"], case["target"]
    assert_flax_matches(*problem, section(case, "output"), case["loss"], section(case, "grad"))
    outputs, loss, gradients = run_torch(*problem)
    assert_close(outputs, section(case, "output"))
    assert loss == pytest.approx(case["loss"], rel=1e-4)
    assert_close(gradients, section(case, "grad"))


@pytest.mark.parametrize(
    "changes",
    [
        {"kernel": 1, "levels": 1},
        {"kernel": 9, "lookback": 4},
        {"kernel": 2, "stacks": 3, "keep": 4, "levels": 1},
        {"channels": 1, "expansion": 20, "levels": 1},
        {"channels": 11, "groups": 11, "levels": 1},
        {"channels": 4, "groups": 2, "levels": 1},
    ],
    ids=str,
)
def test_model_matches_torch_on_shapes_without_a_reference(changes, monkeypatch, kernel_platform):
    monkeypatch.setattr("jaxts.kernels.cpu.scinet._TILE_SIZE", 100)  # Eleven groups then need a padded tile.
    sizes = {"lookback": 8, "horizon": 4, "channels": 3, "expansion": 2, "levels": 2, "stacks": 1, "groups": 1}
    sizes |= {"instance_norm": False} | changes
    torch.manual_seed(0)
    weights = {}
    for name, value in TorchModel(**sizes).state_dict().items():
        stack, *rest = name.split(".")[1:]
        node = f"node_{''.join(rest[1:-3])}/{'/'.join(rest[-3:])}"
        is_tree = rest[0] == "tree"
        weights[f"stack{stack}/{node if is_tree else 'decoder/weight'}"] = (
            value if is_tree else value[..., None]
        ).numpy()
    x, target = (torch.randn(3, sizes[length], sizes["channels"]).numpy() for length in ("lookback", "horizon"))
    assert_flax_matches(sizes, weights, x, target, *run_torch(sizes, weights, x, target))
