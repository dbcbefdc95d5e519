"""Deciding what a step without a row means."""

import numpy as np

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.conventions import Absent
from jaxts.data.messages import format_count, quote_cell
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.data.readers.vocabulary import is_time_name, split_tokens
from jaxts.errors import JaxtsError

# Beyond this many steps, a calendar may have `_MAX_STEPS_PER_ROW` steps for each row.
_MAX_UNCHECKED_STEPS = 100_000
_MAX_STEPS_PER_ROW = 100
_MIN_GAP_COUNT = 3
_MIN_ABSENT_FRACTION_FOR_COUNTS = 0.02
_MIN_ABSENT_FRACTION_FOR_AMOUNTS = 0.1
# The mean change from one row to the next, over the mean value, above which a zero would be an ordinary value.
_MIN_RELATIVE_CHANGE = 0.35
_AMOUNT_WORDS = frozenset({"amount", "revenue", "turnover", "spend", "payment", "payments", "umsatz", "betrag"})


def check_gap_lengths(records: Records, step_gaps: np.ndarray, step_indices: np.ndarray, calendar: Calendar) -> None:
    """Raise `JaxtsError` if the `step_gaps` after the rows of `records` look like a mistyped time."""
    row = int(step_gaps.argmax())
    step_count = len(records) + int(step_gaps.sum())
    outlier_count = min((step_indices <= step_indices[row]).sum(), (step_indices >= step_indices[row + 1]).sum())
    is_longer_than_rest = step_gaps[row] > max(100, 2 * (np.ptp(step_indices) - step_gaps[row]))
    is_isolated = outlier_count <= 2 and len(records) >= 10 and is_longer_than_rest
    if is_isolated or step_count > max(_MAX_UNCHECKED_STEPS, _MAX_STEPS_PER_ROW * len(records)):
        before, after = calendar.format_times(records.times[row : row + 2])
        raise JaxtsError(
            f"With a row every {calendar.description}, {step_gaps[row]:,} of {step_count:,} would be one gap, between "
            f"{before} (row {records.row_numbers[row]}) and {after} (row {records.row_numbers[row + 1]}). "
            "Correct or remove a mistyped time, or set a longer frequency."
        )


def infer_absent_meaning(records: Records, step_gaps: np.ndarray, calendar: Calendar, context: ReadContext) -> Absent:
    """Return "missing", given the number of steps without a row after each of `records`.

    Raises:
        JaxtsError: If a target never is zero although it comes close, so that rows with a zero may have been left out.
    """
    absent_count = int(step_gaps.sum())
    absent_fraction = absent_count / (len(records) + absent_count)
    if np.count_nonzero(step_gaps) < _MIN_GAP_COUNT or absent_fraction < _MIN_ABSENT_FRACTION_FOR_COUNTS:
        return "missing"
    targets = {
        name: values for name, values in records.channels.items() if context.options.get_column_role(name) == "target"
    }
    for name, values in targets.items():
        values = values[~np.isnan(values)]
        is_informative = len(values) > 1 and (np.ptp(values) > 0 or len(targets) == 1)
        if is_informative and not is_time_name(name) and _may_omit_zeros(name, values, absent_fraction):
            raise JaxtsError(
                f"{format_count(absent_count, 'step')} of {len(records) + absent_count:,} have no row, with one every "
                f"{calendar.description}, and column {quote_cell(name)} is never 0. Set absent to zero if such a step "
                "had nothing to record, as a day without a sale, or to missing if its value is unknown."
            )
    return "missing"


def describe_gaps(records: Records, step_gaps: np.ndarray, calendar: Calendar) -> str:
    """Return a note on the steps that have no row."""
    row = int(step_gaps.argmax())
    before, after = calendar.format_times(records.times[row : row + 2])
    example = ", such as holidays," if calendar.unit == "B" and not calendar.holidays else ""
    return (
        f"{len(records):,} of {len(records) + step_gaps.sum():,} steps have values. The rest{example} are masked as "
        f"missing; the longest gap is {format_count(int(step_gaps[row]), 'step')}, between {before} and {after}."
    )


def _may_omit_zeros(name: str, values: np.ndarray, absent_fraction: float) -> bool:
    cents = np.rint(values * 100)
    if (
        (values == 0).any()
        or np.mean(values < 0) > 0.05
        or np.abs(values * 100 - cents).max() > 1e-4
        or cents.max() > 2**53
    ):
        return False
    # Counts, perhaps of packs, reach down to a single one.
    unit_count = np.count_nonzero(cents == np.gcd.reduce(cents.astype(np.int64)))
    if unit_count >= max(_MIN_GAP_COUNT, _MIN_ABSENT_FRACTION_FOR_COUNTS * len(values)) and (
        np.ptp(values) or values[0] == 1
    ):
        return True
    is_volatile = np.abs(np.diff(values)).mean() > _MIN_RELATIVE_CHANGE * values.mean()
    is_amount = not _AMOUNT_WORDS.isdisjoint(split_tokens(name))
    return absent_fraction >= _MIN_ABSENT_FRACTION_FOR_AMOUNTS and bool(is_volatile or is_amount)
