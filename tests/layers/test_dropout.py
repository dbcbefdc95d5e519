import jax
import numpy as np
import pytest

from jaxts.layers.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_masks_have_rate_and_are_uncorrelated(rate):
    dropout = Dropout(np.arange(64, dtype=np.uint32), rate)
    ones = np.ones((64, 50, 100), np.float32)

    masks = np.stack([dropout(ones, mask_index) for mask_index in range(2)])

    assert (masks == 0).mean() == pytest.approx(rate, abs=0.003)
    assert masks.mean() == pytest.approx(1, abs=0.005)
    for axis in range(masks.ndim):
        assert abs(np.corrcoef(masks.ravel(), np.roll(masks, 1, axis).ravel())[0, 1]) < 0.008


def test_mask_does_not_depend_on_index_in_batch():
    seeds = np.uint32([5, 6, 7])
    ones = np.ones((3, 4, 9), np.float32)

    np.testing.assert_array_equal(Dropout(seeds, 0.5)(ones, 0)[1:], Dropout(seeds[1:], 0.5)(ones[1:], 0))


def test_scanned_layers_get_uncorrelated_masks():
    dropout = Dropout(np.arange(64, dtype=np.uint32), 0.5)
    ones = np.ones((64, 20, 50), np.float32)

    masks = jax.lax.map(lambda layer_index: dropout.for_layer(layer_index)(ones, 0), np.arange(3))

    np.testing.assert_allclose(np.corrcoef(masks.reshape(3, -1)), np.eye(3), atol=0.015)
    np.testing.assert_array_equal(masks[1], dropout.for_layer(1)(ones, 0))
