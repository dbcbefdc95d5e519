"""What a detector fits after its encoder has trained: its decoder, and the factors for a series' first rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxts.data.windows import PanelArrays, WindowIndices, Windows
from jaxts.models.variables import Variables
from jaxts.tasks.detection.predictor import DetectionPredictor

_WARMUP_WINDOW_COUNT = 32
_WARMUP_LENGTH_COUNT = 32
_MAX_DECODER_WINDOWS = 2**14
_MAX_DECODER_VALUES = 2**25
_TRUNCATION_INTERVAL = 16


@dataclass(frozen=True, eq=False)
class _TruncatedWindows(Windows):
    """Windows as if their last rows had the `row_indices` in their series. -1 leaves a window whole."""

    row_indices: Any = None

    def take(self, indices: np.ndarray) -> WindowIndices:
        examples = super().take(indices)
        row_indices = self.row_indices[indices]
        truncated_starts = (examples.origins - 1 - row_indices).clip(examples.starts)
        return examples._replace(starts=np.where(row_indices < 0, examples.starts, truncated_starts).astype(np.int32))


def fit_decoder(detector: DetectionPredictor, rows: PanelArrays, windows: Windows) -> Variables:
    """Return the variables of `detector` with a decoder fitted to a sample of `windows`."""
    lookback = detector.config.data.lookback
    sample = windows.sample_windows(
        min(_MAX_DECODER_WINDOWS, _MAX_DECODER_VALUES // (lookback * len(detector.channels)))
    )
    indices = np.arange(len(sample))
    # Some windows are truncated, as the first ones of a new file are. The prime scatters their lengths.
    row_indices = np.where(indices % _TRUNCATION_INTERVAL, -1, indices // _TRUNCATION_INTERVAL * 7919 % lookback)
    sample = _TruncatedWindows(sample.origins, sample.bounds, row_indices=row_indices)
    values = np.asarray(rows._replace(observed=None).gather(sample.take(indices), lookback, 0)[0].values)
    features = detector.encoder(detector.variables, rows, sample)
    return detector.config.model.fit_decoder(detector.variables, features, values)


def compute_warmup_factors(detector: DetectionPredictor, rows: PanelArrays, holdout_windows: Windows) -> np.ndarray:
    """Return, for each of a file's first rows, how far normal windows exceed the threshold if they are as short."""
    lookback = detector.config.data.lookback
    origins = holdout_windows.sample_windows(_WARMUP_WINDOW_COUNT).origins
    row_indices = np.unique(np.linspace(0, lookback - 1, _WARMUP_LENGTH_COUNT).astype(int))
    windows = _TruncatedWindows(
        np.tile(origins, len(row_indices)), holdout_windows.bounds, row_indices=row_indices.repeat(len(origins))
    )
    max_scores = detector.compute_scores(rows, windows).reshape(len(row_indices), -1).max(1)
    factors = np.interp(np.arange(lookback - 1), row_indices, max_scores / (detector.threshold + 1e-30))
    return np.r_[factors.clip(1), 1]
