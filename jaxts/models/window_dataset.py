"""Windows on the host, for closed-form fits and diagnostics."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxts.data.panel import Panel
from jaxts.data.windows import Batch, DataSpec, PanelArrays, Targets, Windows

_VALUES_PER_BATCH = 2**20
# The number of known features that a step is assumed to have, in sizing a batch.
_KNOWN_FEATURE_COUNT = 32


class WindowDataset(NamedTuple):
    """Some windows, with the data that they lie in.

    Attributes:
        panel: The targets, in the data's units.
        rows: The standardized data.
        windows: The windows.
        spec: Their sizes.
        transform: What a wrapper does to the windows before its inner model sees them.
    """

    panel: Panel
    rows: PanelArrays
    windows: Windows
    spec: DataSpec
    transform: Callable[[Batch, Targets], tuple[Batch, Targets]] | None = None

    def sample_windows(self, max_count: int) -> "WindowDataset":
        """Return a data set of at most `max_count` windows, spread evenly."""
        return self._replace(windows=self.windows.sample_windows(max_count))

    def sample_batch(self, max_count: int) -> Batch:
        """Return at most `max_count` windows as one batch, with their embeddings."""
        windows = self.windows.sample_windows(max_count)
        return self.rows.gather(windows.take(np.arange(len(windows))), self.spec.lookback, self.spec.horizon)[0]

    def iterate_batches(self) -> Iterator[tuple[Batch, Targets]]:
        """Yield all windows in NumPy batches of bounded size, without embeddings."""
        spec = self.spec
        windows = Windows(self.windows.origins, self.windows.bounds)
        window_size = (spec.lookback + spec.horizon) * (spec.channels + _KNOWN_FEATURE_COUNT * spec.has_future_inputs)
        batch_size = max(1, _VALUES_PER_BATCH // window_size)
        for start in range(0, len(windows), batch_size):
            indices = np.arange(start, min(start + batch_size, len(windows)))
            batch, targets = self.rows.gather(windows.take(indices), spec.lookback, spec.horizon)
            yield self.transform(batch, targets) if self.transform else (batch, targets)
