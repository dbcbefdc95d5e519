"""Errors in time order, for comparing two models' forecasts from the same origins."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

_MAX_ROWS = 2**16


class OriginErrors:
    """Error sums over the windows of all series that share an origin or, if those are too many, `stride` origins."""

    def __init__(self) -> None:
        self.stride = 1
        self._origins = [np.zeros(0, np.int64)]
        self._sums = [np.zeros((0, 3))]
        self._unmerged_count = 0

    def add(self, origins: Int[np.ndarray, " windows"], sums: Float[np.ndarray, "windows 3"]) -> None:
        """Add the squared errors, the absolute errors and the count in `sums`, of windows with these `origins`."""
        is_scored = sums[:, 2] > 0
        self._origins.append(origins[is_scored])
        self._sums.append(sums[is_scored])
        self._unmerged_count += len(origins)
        if self._unmerged_count > 4 * _MAX_ROWS:
            self._merge_rows()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each origin, counted in steps from the data's first row."""
        self._merge_rows()
        sums = dict(zip(("squared", "absolute", "count"), self._sums[0].T, strict=True))
        return pd.DataFrame({"origin": self._origins[0]} | sums)

    def _merge_rows(self) -> None:
        origins = np.concatenate(self._origins)
        while len(np.unique(origins // self.stride)) > _MAX_ROWS:
            self.stride *= 2
        origins, row_indices = np.unique(origins // self.stride * self.stride, return_inverse=True)
        self._origins = [origins]
        self._sums = [np.stack([np.bincount(row_indices, column) for column in np.concatenate(self._sums).T], 1)]
        self._unmerged_count = 0
