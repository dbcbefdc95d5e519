"""Comparing a port with a reference case."""

import numpy as np

TOLERANCE = 1e-4
# Some gradients are zero in exact arithmetic, such as that of a key's bias in attention. In float32 they are rounding
# errors, which are at most this fraction of the largest tensor.
ROUNDING_FRACTION = 1e-6


def section(case, name):
    return {key.removeprefix(f"{name}/"): case[key] for key in case if key.startswith(f"{name}/")}


def assert_close(actual, expected):
    """Assert that each tensor is within the tolerance of its own largest expected entry."""
    assert actual.keys() == expected.keys()
    scales = {name: np.abs(tensor).max() for name, tensor in expected.items()}
    rounding_error = ROUNDING_FRACTION * max(scales.values())
    for name, scale in scales.items():
        tolerance = TOLERANCE * scale if scale > rounding_error else rounding_error
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=tolerance, err_msg=name)
