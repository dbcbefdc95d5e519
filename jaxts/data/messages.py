"""Formatting counts, names and row numbers for notes and error messages."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

MAX_LISTED_ITEMS = 50
UNSEEN_NOTE_PREFIX = "Not seen in training"
_MAX_CELL_LENGTH = 60


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which gets a plural "s" if it needs one."""
    return f"{count:,} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def quote_cell(cell: object) -> str:
    """Return a name or a cell in quotes, shortened and with control characters escaped."""
    text = str(cell)
    return repr(text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 3] + "...")


def format_list(items: Iterable[str], item_count: int, max_count: int = MAX_LISTED_ITEMS) -> str:
    """Join the first `max_count` of `item_count` `items`, and say how many more there are."""
    remainder = f" and {item_count - max_count:,} more" if item_count > max_count else ""
    return ", ".join(islice(items, max_count)) + remainder


def format_names(names: Sequence[str], max_count: int = MAX_LISTED_ITEMS) -> str:
    """Apply `format_list` to the quoted `names`."""
    return format_list(map(quote_cell, names), len(names), max_count)


def format_rows(row_numbers: Iterable[int]) -> str:
    """Return `row_numbers` as ranges, such as "rows 1-4, 9"."""
    numbers = np.unique(np.fromiter(row_numbers, np.int64))
    breaks = np.flatnonzero(np.diff(numbers) > 1)
    starts = numbers[np.r_[0, breaks + 1]]
    ends = numbers[np.r_[breaks, -1]]
    ranges = (f"{start}" if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))
    return ("row " if len(numbers) == 1 else "rows ") + format_list(ranges, len(starts))
