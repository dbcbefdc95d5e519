"""Windows that are too many to list. Each is identified by its index, and is read on demand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
from jaxtyping import Int64

from jaxts.data.streaming.rescaling import Rescaler
from jaxts.data.windows import PanelArrays, WindowIndices, sample_indices

# A slot of the batch stays in one segment of rows for this many steps, and takes windows `_WINDOW_STRIDE` rows apart.
_STEPS_PER_SEGMENT = 32
_WINDOW_STRIDE = 32


@dataclass(frozen=True, eq=False)
class StreamedWindows:
    """The windows of each series with origins from `origin_starts` up to `origin_ends`, or only the `selected` ones.

    `read_ranges` returns rows that cover some ranges, and where each range starts in them.
    """

    read_ranges: Callable[[np.ndarray, np.ndarray], tuple[PanelArrays, np.ndarray]]
    rescale: Rescaler
    bounds: Int64[np.ndarray, " series_and_one"]
    origin_starts: Int64[np.ndarray, " series"]
    origin_ends: Int64[np.ndarray, " series"]
    input_length: int
    horizon: int
    selected: Int64[np.ndarray, " windows"] | None = None

    def __len__(self) -> int:
        return int((self.origin_ends - self.origin_starts).sum()) if self.selected is None else len(self.selected)

    def sample_windows(self, max_count: int) -> Self:
        """Return at most `max_count` of the windows, evenly distributed."""
        return self if len(self) <= max_count else replace(self, selected=sample_indices(len(self), max_count))

    def take(self, indices: np.ndarray) -> WindowIndices:
        """Read the windows at `indices`."""
        window_indices = indices.ravel() if self.selected is None else self.selected[indices.ravel()]
        cumulative_counts = (self.origin_ends - self.origin_starts).cumsum()
        series = np.searchsorted(cumulative_counts, window_indices, "right")
        origins = self.origin_ends[series] - (cumulative_counts[series] - window_indices)
        starts = np.maximum(origins - self.input_length, self.bounds[series])
        arrays, offsets = self.read_ranges(starts, origins + self.horizon)
        local_indices = WindowIndices((offsets + origins - starts).astype(np.int32), offsets.astype(np.int32))
        gathered = self.rescale(*arrays.gather(local_indices, self.input_length, self.horizon), series)
        gathered = jax.tree.map(lambda array: array.reshape(*indices.shape, *array.shape[1:]), gathered)
        return WindowIndices(None, None, gathered=gathered)

    def get_shuffled_indices(self, seed: int, pass_index: int, batch_size: int, positions: np.ndarray) -> np.ndarray:
        """Return the windows at some `positions` of a pass, which takes each window once.

        A batch holds windows of unrelated segments, and each segment that is read serves several steps. The windows of
        a slot in the batch do not depend on the devices, so each process reads only those of its own slots.
        """
        window_count = len(self)
        tiled_count = window_count - window_count % (_STEPS_PER_SEGMENT * math.lcm(_WINDOW_STRIDE, batch_size))
        rotation, tile_seed, remainder_seed = np.random.default_rng([seed, pass_index]).integers(2**31, size=3).tolist()
        is_tiled = positions < tiled_count
        steps, slots = np.divmod(positions[is_tiled].astype(np.int64), batch_size)
        segments = _permute_indices(
            steps // _STEPS_PER_SEGMENT * batch_size + slots, tiled_count // _STEPS_PER_SEGMENT, tile_seed
        )
        tiles, offsets = np.divmod(segments, _WINDOW_STRIDE)
        indices = np.empty(positions.shape, np.int64)
        indices[is_tiled] = (
            tiles * _STEPS_PER_SEGMENT + (7 * steps + offsets) % _STEPS_PER_SEGMENT
        ) * _WINDOW_STRIDE + offsets
        remainder = _permute_indices(positions[~is_tiled] - tiled_count, window_count - tiled_count, remainder_seed)
        indices[~is_tiled] = tiled_count + remainder
        return (indices + rotation) % window_count


def _permute_indices(indices: np.ndarray, length: int, seed: int) -> np.ndarray:
    """Return some entries of a random permutation that is never built."""
    from grain.experimental import index_shuffle

    distinct_indices, inverse = np.unique(indices, return_inverse=True)
    return np.array([index_shuffle(index, length - 1, seed, 4) for index in distinct_indices.tolist()], np.int64)[
        inverse
    ]
