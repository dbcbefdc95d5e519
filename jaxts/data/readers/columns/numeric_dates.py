"""Numbers that stand for dates: years, compact dates, a spreadsheet's serial numbers and Unix times."""

from enum import StrEnum

import numpy as np
import pandas as pd

from jaxts.data.readers.columns.days import FIELD_INDICES, combine_fields, parse_days
from jaxts.data.readers.columns.weeks import convert_weeks
from jaxts.data.readers.context import ReadContext

_SERIAL_EPOCH = np.datetime64("1899-12-30")


class DateEncoding(StrEnum):
    """How numbers stand for dates, as a note names it."""

    YEARS = "years"
    COMPACT = "dates without separators"
    SERIAL = "spreadsheet dates"
    UNIX = "Unix times, in UTC"


def decode_numeric_dates(
    numbers: np.ndarray, time_column: str | None, context: ReadContext
) -> tuple[pd.DatetimeIndex, DateEncoding] | None:
    """Return the dates that `numbers` stand for, with NaT for NaN, and their encoding; or None if there is none.

    Encodings that measurements could easily fit are tried only if the numbers are known to be the `time_column`.
    """
    is_finite = np.isfinite(numbers)
    low = numbers[is_finite].min()
    high = numbers[is_finite].max()
    numbers = np.where(is_finite, numbers, low)
    are_integers = bool((numbers % 1 == 0).all())
    times = None
    encoding = DateEncoding.COMPACT
    if low >= 1000 and high < 2300 and (low >= 1500 or not are_integers):
        times = _decode_years(numbers)
        encoding = DateEncoding.YEARS
    elif are_integers and low > 0 and high < 1e14:
        is_weekly = context.previous.week_system and high < 1e6
        times = None if is_weekly else _decode_year_first(numbers)
        if times is None and time_column is not None:
            times = _decode_other_compact_dates(numbers.astype(np.int64), time_column, context)
    if times is None and time_column is not None and low >= 10_000 and high < 80_000:
        times = _decode_serial_numbers(numbers)
        encoding = DateEncoding.SERIAL
    elif times is None and (unit := next((unit for unit in (1, 1e3, 1e6, 1e9) if 3e8 <= high / unit < 5e9), None)):
        # Float64 holds nanoseconds since 1970 to within a microsecond.
        times = np.rint(numbers * (1e6 / unit)).astype(np.int64).astype("datetime64[us]")
        encoding = DateEncoding.UNIX
    if times is None:
        return None
    return pd.DatetimeIndex(np.where(is_finite, times.astype("datetime64[us]"), np.datetime64("NaT", "us"))), encoding


def _decode_serial_numbers(numbers: np.ndarray) -> np.ndarray:
    seconds = np.rint(numbers * 86_400).astype(np.int64)
    # With five decimals, a serial number is up to half a second off.
    rounded_seconds = np.rint(seconds / 60).astype(np.int64) * 60
    if np.abs(seconds - rounded_seconds).max() <= 5 and np.ptp(rounded_seconds) > 60:
        seconds = rounded_seconds
    return _SERIAL_EPOCH + seconds.astype("timedelta64[s]")


def _decode_years(numbers: np.ndarray) -> np.ndarray | None:
    """Decode whole years, fractions that mark the start or the middle of a month, or 2024.01 for January."""
    for offset in (0, 0.5):
        months = (numbers - 1970) * 12 - offset
        if np.abs(months - np.rint(months)).max() < 0.1:
            return np.rint(months).astype(np.int64).astype("datetime64[M]")
    hundredths = np.round(numbers * 100, 6)
    return None if (hundredths % 1).any() else _decode_year_first(hundredths)


def _decode_year_first(numbers: np.ndarray) -> np.ndarray | None:
    """Decode anything from YYYYMM to YYYYMMDDhhmmss."""
    length = len(str(int(numbers.min())))
    if length not in (6, 8, 10, 12, 14) or not _start_with_years(numbers, length):
        return None
    padded = numbers.astype(np.int64) * 10 ** (14 - length)
    month, day, hour, minute, second = (padded // 10**power % 100 for power in (8, 6, 4, 2, 0))
    days = combine_fields(padded // 10**10, month, day + (length == 6))
    if np.isnat(days).mean() > 0.05 or hour.max() > 24 or max(minute.max(), second.max()) > 59:
        return None
    return days + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")


def _start_with_years(numbers: np.ndarray, length: int) -> bool:
    return bool(numbers.min() >= 18 * 10 ** (length - 2) and numbers.max() < 22 * 10 ** (length - 2))


def _decode_other_compact_dates(numbers: np.ndarray, column_name: str, context: ReadContext) -> np.ndarray | None:
    """Decode YYYYQ, YYYYWW, YYYYDDD, or three fields in any order, such as YYMMDD or DDMMYYYY."""
    distinct, indices = np.unique(numbers, return_inverse=True)
    if _start_with_years(distinct, 5) and set(distinct % 10) == {1, 2, 3, 4} and len(distinct) > 4:
        return combine_fields(numbers // 10, 3 * (numbers % 10) - 2, np.ones_like(numbers))
    if not 10**5 <= distinct[-1] < 10**8:
        return None

    length = 6 if distinct[-1] < 10**6 else 8
    fields = np.stack(
        [distinct // 10 ** (length - 2), distinct // 10 ** (length - 4) % 100, distinct % 10 ** (length - 4)]
    )
    orders = list(FIELD_INDICES.values())[: 3 if length == 6 else 2]
    years_are_plausible = length == 6 or _start_with_years(fields[2], 4)
    century = 2000 * (length == 6)
    are_dates = any(not np.isnat(combine_fields(century + fields[y], fields[m], fields[d])).any() for y, m, d in orders)
    if years_are_plausible and are_dates and not context.previous.week_system:
        cells = [f"{first:02}-{second:02}-{third:02}" for first, second, third in fields.T.tolist()]
        return parse_days(cells, column_name, context)[indices]
    if _start_with_years(distinct, 6) and _are_numbered_within_years(distinct % 100, 53):
        return convert_weeks(numbers // 100, numbers % 100, context)
    if _start_with_years(distinct, 7) and _are_numbered_within_years(distinct % 1000, 366):
        new_years = combine_fields(numbers // 1000, np.ones_like(numbers), np.ones_like(numbers))
        return new_years + (numbers % 1000 - 1).astype("timedelta64[D]")
    return None


def _are_numbered_within_years(numbers: np.ndarray, max_number: int) -> bool:
    return bool(numbers.min() >= 1 and numbers.max() <= max_number)
