import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.moments import Moments


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=5), st.integers(0, 99))
def test_merged_segments_equal_the_whole(lengths, seed):
    random = np.random.default_rng(seed)
    values = 1e9 + random.normal(size=(sum(lengths) + 2, 3))
    values[2:][random.random((sum(lengths), 3)) < 0.3] = np.nan
    segments = Moments.from_segments(values, np.cumsum([0, 2, *lengths]))
    merged = segments.select(0)
    for index in range(len(lengths)):
        merged = merged.merge(segments.select(index + 1))
    np.testing.assert_allclose(merged.mean, np.nanmean(values, axis=0), rtol=1e-14)
    np.testing.assert_allclose(merged.standard_deviation, np.nanstd(values, axis=0), rtol=1e-5)
    np.testing.assert_array_equal(merged.maximum, np.nanmax(values, axis=0))


@pytest.mark.parametrize(("values", "expected"), [([0.1 + 0.2, 0.3], True), ([0, 0], True), ([1e12, 1e12 + 1], False)])
def test_only_rounding_counts_as_constant(values, expected):
    assert Moments.from_segments(np.array(values, float)[:, None], np.array([0, 2])).is_constant.item() is expected
