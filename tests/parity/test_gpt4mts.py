"""GPT4MTS and its PyTorch implementation compute the authors' function."""

import jax
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxts.benchmarks.torch_models.gpt4mts import GPT4MTS as TorchModel
from jaxts.data.windows import Batch
from jaxts.models import GPT4MTS
from jaxts.models.gpt4mts.backbone import convert_gpt2_params
from jaxts.models.gpt4mts.model import get_patch_steps
from jaxts.models.variables import set_submodule_variables
from jaxts.text.backbone import Architecture
from jaxts.text.weights import convert_gpt2_tensors
from tests.files import list_reference_cases, read_reference_settings
from tests.parity.compare import assert_close, section


def convert_to_flax_variables(arrays, module, lookback):
    """Tensors that `arrays` lacks are zero, so that gradients convert as weights do."""
    tokens = 2 * len(get_patch_steps(lookback, module.patch, module.stride))
    gpt2 = convert_gpt2_tensors(
        lambda name, shape: arrays.get(f"gpt2/{name}", np.zeros(shape)), module.architecture, tokens=False
    )
    trained_params = unflatten_dict(
        {name: array for name, array in arrays.items() if not name.startswith("gpt2/")}, sep="/"
    )
    return set_submodule_variables({"params": trained_params}, "gpt2", convert_gpt2_params(gpt2, tokens))


@pytest.mark.parametrize("path", list_reference_cases("gpt4mts"))
def test_model_and_torch_match_the_reference(path, kernel_platform):
    case, sizes = np.load(path), read_reference_settings(path)
    del sizes["model"]
    weights, x, text, target = section(case, "param"), case["input/x"], case["input/text"], case["target"]
    architecture = Architecture(1, sizes["positions"], sizes["width"], sizes["heads"], sizes["layers"])
    module = GPT4MTS(sizes["horizon"], architecture, sizes["layers"], sizes["patch"], sizes["stride"])
    variables = convert_to_flax_variables(weights, module, sizes["lookback"])

    def compute_loss(params):
        forecast = module.apply(variables | {"params": params}, Batch(x, embeddings=text))
        return ((forecast - target) ** 2).mean(), forecast

    (loss, forecast), gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))(variables["params"])
    assert_close({"forecast": forecast}, section(case, "output"))
    assert loss == pytest.approx(case["loss"], rel=1e-4)
    expected = convert_to_flax_variables(section(case, "grad"), module, sizes["lookback"])["params"]
    assert_close(flatten_dict(gradients, sep="/"), flatten_dict(expected, sep="/"))
    # The position embeddings that we leave out get no gradient.
    assert not case["grad/gpt2/wpe.weight"][len(gradients["gpt2"]["positions"]) :].any()

    torch_model = TorchModel(**sizes).eval()
    state = {name.replace("/", "."): torch.tensor(array) for name, array in weights.items()}
    torch_model.load_state_dict(state | {"gpt2.wte.weight": torch_model.gpt2.wte.weight})
    forecast = torch_model(torch.tensor(x), torch.tensor(text))
    torch.nn.functional.mse_loss(forecast, torch.tensor(target)).backward()
    assert_close({"forecast": forecast.detach().numpy()}, section(case, "output"))
    actual = {name: array.grad.numpy() for name, array in torch_model.named_parameters() if array.requires_grad}
    assert_close(actual, {name.replace("/", "."): array for name, array in section(case, "grad").items()})
