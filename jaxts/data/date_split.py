"""Splitting several series at common dates, so that none is trained on a date on which another is tested."""

from bisect import bisect_left
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int64

from jaxts.data.splits import SHORTEST_LOOKBACK, Split, compute_min_holdout

SplitBy = Literal["auto", "date", "series"]
Steps = Int64[np.ndarray, " series"]

# Series share a period if this fraction of them has a row on one date.
_SHARED_FRACTION = 0.95
# They also do if most of the series that ever ran together are matched in number in this last fraction of the dates.
_FINAL_FRACTION = 0.02


class SplitRule(NamedTuple):
    """The fractions of all rows before the validation and the test part, and any horizon that both must hold."""

    validation_start: float
    test_start: float
    horizon: int | None = None


def align_split(
    split: Split, first_steps: Steps, rule: SplitRule, split_by: SplitBy, is_dated: bool
) -> tuple[Split, list[str]]:
    """Move the edges of a split that was made for each series alone to common dates.

    Args:
        split: The split of each series by itself.
        first_steps: The time of each series' first row, in steps.
        rule: Where the common dates lie.
        split_by: "auto" aligns the series that share a period, "date" aligns all, and "series" aligns none.
        is_dated: Whether the times are dates. Step numbers that all start alike may count from different dates.

    Returns:
        The split, and notes for the user.
    """
    starts, ends = split.edges[:, 0], split.edges[:, 3]
    end_steps = first_steps + ends - starts
    is_member = find_aligned_series(first_steps, end_steps, split_by, is_dated)
    if is_member is None:
        return split, []
    if not is_member.any():
        return split, [
            "The series share no period, so each is split by itself. If they are related, set data.split_by=date."
        ]
    if not (np.ptp(first_steps[is_member]) or np.ptp(end_steps[is_member])):
        return split, []
    cut_steps = _find_cut_steps(first_steps[is_member], end_steps[is_member], rule)
    edges = split.edges.copy()
    cut_rows = ((starts - first_steps)[:, None] + cut_steps).clip(starts[:, None], ends[:, None])
    edges[is_member, 1:3] = cut_rows[is_member]
    untested_count = int((edges[:, 3] - edges[:, 2] < (rule.horizon or 1)).sum())
    note = f"The series are split at common dates. {untested_count:,} of them end too early to be backtested."
    return Split(edges), [note] if untested_count else []


def find_aligned_series(
    first_steps: Steps, end_steps: Steps, split_by: SplitBy, is_dated: bool
) -> Bool[np.ndarray, " series"] | None:
    """Return a mask of the series that are cut at common dates, or None if there is no need to decide."""
    has_own_clocks = split_by == "auto" and not is_dated and not np.ptp(first_steps)
    if split_by == "series" or has_own_clocks or not (np.ptp(first_steps) or np.ptp(end_steps)):
        return None
    return _find_shared_series(first_steps, end_steps) if split_by == "auto" else np.ones(len(first_steps), bool)


def _find_shared_series(first_steps: Steps, end_steps: Steps) -> Bool[np.ndarray, " series"]:
    """Select the largest chain of overlapping series, if it is most of the table and follows one calendar.

    It does if nearly all of its series share a date, or if it runs up to a common present, as a catalog of products
    that come and go does. A collection of unrelated series, such as that of an M competition, does neither.
    """
    order = np.argsort(first_steps, kind="stable")
    starts_chain = first_steps[order][1:] >= np.maximum.accumulate(end_steps[order])[:-1]
    chain_indices = np.empty(len(order), np.int64)
    chain_indices[order] = np.r_[0, starts_chain.cumsum()]
    is_member = chain_indices == np.bincount(chain_indices).argmax()
    first_steps = np.sort(first_steps[is_member])
    end_steps = np.sort(end_steps[is_member])
    peak_count = (np.arange(1, len(first_steps) + 1) - np.searchsorted(end_steps, first_steps, "right")).max()
    final_count = (end_steps >= end_steps[-1] - _FINAL_FRACTION * (end_steps[-1] - first_steps[0])).sum()
    has_one_calendar = peak_count >= _SHARED_FRACTION * len(first_steps) or 2 * final_count > peak_count
    return is_member & (has_one_calendar and is_member.mean() > 0.5)


def _find_cut_steps(first_steps: Steps, end_steps: Steps, rule: SplitRule) -> Int64[np.ndarray, " 2"]:
    """Return the first step of the validation part and of the test part."""
    lengths = end_steps - first_steps
    steps = range(first_steps.min(), end_steps.max())

    def count_rows_before(step: int) -> int:
        return (step - first_steps).clip(0, lengths).sum()

    validation_step, test_step = (
        steps.start + bisect_left(steps, int(fraction * lengths.sum()), key=count_rows_before)
        for fraction in (rule.validation_start, rule.test_start)
    )
    if rule.horizon:
        holdout = compute_min_holdout(len(steps), rule.horizon)
        earliest_step = steps.start + SHORTEST_LOOKBACK + rule.horizon
        validation_step = np.clip(validation_step, earliest_step, steps.stop - 2 * holdout)
        test_step = np.clip(test_step, validation_step + holdout, steps.stop - holdout)
    return np.array([validation_step, test_step])
