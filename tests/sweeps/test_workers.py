import pytest

from jaxts.sweeps.workers import choose_vector_size
from jaxts.training.cost_estimate import StepCost


@pytest.mark.parametrize(("device_bytes", "expected_size"), [(0, 1), (1500, 1), (2300, 6), (10**6, 16)])
def test_vector_size_fits_memory_and_balances_calls(device_bytes, expected_size):
    cost = StepCost(state_bytes=10, data_bytes=1000, working_bytes=70)
    assert choose_vector_size(cost, device_bytes, run_count=16) == expected_size
