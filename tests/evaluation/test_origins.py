import numpy as np

from jaxts.evaluation.origins import OriginErrors


def test_merging_origins_preserves_error_sums(monkeypatch):
    monkeypatch.setattr("jaxts.evaluation.origins._MAX_ROWS", 8)
    errors = OriginErrors()
    for origins in np.tile(np.arange(-4, 26), 2).reshape(6, 10):
        errors.add(origins, np.stack([origins, origins, np.ones(10)], 1))
    frame = errors.to_frame()
    assert frame["origin"].tolist() == list(range(-4, 26, 4))
    assert frame.iloc[1].tolist() == [0, 12, 12, 8]
    assert frame["count"].sum() == 60
