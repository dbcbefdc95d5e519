import numpy as np
import pytest

from tests.parity.compare import assert_close


def test_error_in_a_small_tensor_is_found_beside_a_large_one():
    expected = {"large": np.array([100.0]), "small": np.array([1e-3])}
    with pytest.raises(AssertionError, match="small"):
        assert_close(expected | {"small": np.array([1.01e-3])}, expected)
