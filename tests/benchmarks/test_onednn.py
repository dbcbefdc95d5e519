import pytest
import torch

from jaxts.benchmarks.torch_models.onednn import reroute_matmuls


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize(("row_count", "expected_call_count"), [(2, 0), (100, 3)])
def test_only_large_matmuls_use_onednn_and_keep_values_and_gradients(row_count, expected_call_count):
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 300)
    inputs = torch.randn(row_count, 256, requires_grad=True)

    def compute_output_and_gradients():
        output = layer(inputs)
        return output, torch.autograd.grad(output.square().sum(), [inputs, *layer.parameters()])

    expected = compute_output_and_gradients()
    library = reroute_matmuls()
    with torch.autograd.profiler.profile() as profile:
        actual = compute_output_and_gradients()
    del library

    event_names = [event.name for event in profile.function_events]
    assert event_names.count("mkldnn::_linear_pointwise") == expected_call_count
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)
