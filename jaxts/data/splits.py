"""Dividing rows and windows into a training, a validation and a test part."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Bool, Int64

from jaxts.data.panel import Panel, concatenate_ranges
from jaxts.errors import JaxtsError

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")
SHORTEST_LOOKBACK = 2
TRAIN_FRACTION = 0.7
TEST_FRACTION = 0.2
HOLDOUT_FRACTION = 0.15

SeriesRows = Int64[np.ndarray, " series"]


def compute_min_holdout(row_count: Any, horizon: int) -> Any:
    """Return the fewest rows of the validation part and of the test part: one to two horizons, as the rows allow."""
    return horizon + np.minimum(horizon, (row_count - 3 * horizon - SHORTEST_LOOKBACK) // 6)


@dataclass(frozen=True, eq=False)
class Split:
    """For each series, the panel rows at which training, validation and test start, and at which the test ends."""

    edges: Int64[np.ndarray, "series 4"]

    @classmethod
    def from_panel(
        cls, panel: Panel, train_fraction: float = TRAIN_FRACTION, test_fraction: float = TEST_FRACTION
    ) -> Self:
        """Apply `from_fractions` to each series of `panel`, up to its last value."""
        return cls.from_fractions(panel.bounds[:-1], panel.find_series_ends(), train_fraction, test_fraction)

    @classmethod
    def from_fractions(
        cls,
        starts: SeriesRows,
        ends: SeriesRows,
        train_fraction: float = TRAIN_FRACTION,
        test_fraction: float = TEST_FRACTION,
    ) -> Self:
        """Split the rows from `starts` to `ends`. The lengths of the training and the test part are rounded down."""
        train_lengths = (train_fraction * (ends - starts)).astype(int)
        test_lengths = (test_fraction * (ends - starts)).astype(int)
        return cls(np.stack([starts, starts + train_lengths, ends - test_lengths, ends], 1))

    @classmethod
    def from_horizon(cls, panel: Panel, horizon: int) -> Self:
        """Split 70/15/15, with the later parts widened to hold a few windows in each series that is long enough.

        Raises:
            JaxtsError: If no series has a window in each part.
        """
        starts = panel.bounds[:-1]
        ends = panel.find_series_ends()
        lengths = ends - starts
        min_length = 3 * horizon + SHORTEST_LOOKBACK
        if lengths.max() < min_length:
            max_horizon = (lengths.max() - SHORTEST_LOOKBACK) // 3
            alternative = f", or a horizon up to {max_horizon:,}" if max_horizon > 0 else ""
            raise JaxtsError(
                f"The series is too short: fitting, choosing and backtesting with horizon {horizon} takes "
                f"{min_length:,} steps, and it has {lengths.max():,}. Give more rows{alternative}."
            )
        holdouts = (HOLDOUT_FRACTION * lengths).astype(int)
        holdouts = np.where(lengths < min_length, holdouts, np.maximum(holdouts, compute_min_holdout(lengths, horizon)))
        return cls(np.stack([starts, ends - 2 * holdouts, ends - holdouts, ends], 1))

    @classmethod
    def from_end_rows(cls, bounds: np.ndarray, end_rows: tuple[int, int, int]) -> Self:
        """Split each series so that its parts end at `end_rows`, counted from its first row."""
        return cls(np.minimum(bounds[:-1, None] + np.array([0, *end_rows]), bounds[1:, None]))

    def merge_parts(self) -> "Split":
        """Return the split with every row in the training part."""
        return Split(self.edges[:, [0, 3, 3, 3]])

    def get_row_range(self, part: Part) -> tuple[SeriesRows, SeriesRows]:
        """Return the start and the end of `part` in each series."""
        return self.edges[:, PARTS.index(part)], self.edges[:, PARTS.index(part) + 1]

    def get_origin_ranges(self, part: Part, lookback: int, horizon: int) -> tuple[SeriesRows, SeriesRows]:
        """Return the start and the end of each series' `list_origins`, regardless of missing values.

        Raises:
            JaxtsError: If every range is empty.
        """
        starts, ends = self.get_row_range(part)
        origin_starts = np.maximum(starts, self.edges[:, 0] + lookback)
        origin_ends = np.maximum(origin_starts, ends - horizon + 1)
        if not (origin_ends > origin_starts).any():
            lengths = self.edges[:, 3] - self.edges[:, 0]
            part_length = (ends - starts)[lengths.argmax()]
            requirement = f"lookback {lookback} plus horizon {horizon}" if part == "train" else f"horizon {horizon}"
            raise JaxtsError(
                f"The series is too short: its {part} part has {part_length:,} of {lengths.max():,} rows, too few for "
                f"{requirement}. Give more rows, or a shorter {'lookback or ' * (part == 'train')}horizon."
            )
        return origin_starts, origin_ends

    def list_origins(
        self, part: Part, is_present: Bool[np.ndarray, " rows"], lookback: int, horizon: int
    ) -> Int64[np.ndarray, " windows"]:
        """Return the first target row of each window whose targets all lie in `part`, and are not all missing.

        A lookback may extend into the previous part, but not past the start of its series.
        """
        origins = concatenate_ranges(*self.get_origin_ranges(part, lookback, horizon))
        if not is_present.all():
            present_counts = np.pad(is_present, (1, 0)).cumsum(dtype=np.int32)
            origins = origins[(present_counts[horizon:] > present_counts[:-horizon])[origins]]
        if not len(origins):
            raise JaxtsError(f"Every value to forecast in the {part} part is missing. Choose other columns or rows.")
        return origins
