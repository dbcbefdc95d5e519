"""A column of text or timestamps, as dates and times."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.calendars.patterns import DAY, SECOND
from jaxts.data.calendars.time_zones import find_zone_with_offsets
from jaxts.data.messages import quote_cell
from jaxts.data.readers.cells.table import Column, factorize_column
from jaxts.data.readers.columns.days import parse_days
from jaxts.data.readers.columns.numbers import cast_to_floats
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import CLOCK_PATTERN, DATE_WRAPPER_PATTERN

_DAY_PATTERN = r".*?(?:\d+\D+\d+\D+\d+|\d{8}|\d+\D+\d{4}|[a-z]{3}\W*\d+\D+\d+)[.日일]?"
_DAY_AND_CLOCK_PATTERN = rf"^(?P<day>{_DAY_PATTERN})(?:t|_|,? +|, *| at | - ){CLOCK_PATTERN}$"


def parse_dates(column: Column, column_name: str, context: ReadContext) -> pd.DatetimeIndex:
    """Return the dates in `column`, with NaT for a cell that is none. See `parse_days` for the errors."""
    if pa.types.is_timestamp(column.type):
        return pd.DatetimeIndex(column.to_pandas()).as_unit("us")
    try:
        return pd.DatetimeIndex(column.cast(pa.timestamp("us")).to_numpy())
    except pa.ArrowException:
        indices, distinct = factorize_column(column)
        return _parse_distinct_cells(_normalize_cells(distinct), column_name, context)[indices]


def parse_clock_times(column: Column) -> np.ndarray:
    """Return times of day as `timedelta64`, with NaT for other cells. "08:00 - 09:00" counts from its start."""
    indices, distinct = factorize_column(column)
    cells = pc.replace_substring_regex(_normalize_cells(distinct), r"^(\d\d?:\d\d) ?(?: - |to)\s*\d\d?:\d\d$", r"\1")
    match = pc.extract_regex(cells, f"^{CLOCK_PATTERN}$")
    is_valid = match.is_valid().to_numpy(zero_copy_only=False)
    return np.where(is_valid, _compute_time_of_day(match), np.timedelta64("NaT", "us"))[indices]


def _normalize_cells(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))


def _parse_distinct_cells(cells: pa.Array, column_name: str, context: ReadContext) -> pd.DatetimeIndex:
    cells = pc.replace_substring_regex(cells, DATE_WRAPPER_PATTERN, "")
    cells = pc.replace_substring_regex(cells, r"^(\d{8})[t _]?(\d\d)(\d\d)(\d\d)?(z?)$", r"\1 \2:\3:\4\5")
    cells = pc.replace_substring_regex(cells, r":(z?)$", r"\1")
    # "Mon Jan 31 10:00:00 2024" has its year last.
    cells = pc.replace_substring_regex(cells, r"^(.*[a-z] +\d\d?) (\d\d:\d\d.*) (\d{4})$", r"\1 \3 \2")
    match = pc.extract_regex(cells, _DAY_AND_CLOCK_PATTERN)
    day_indices, day_cells = factorize_column(pa.chunked_array([pc.coalesce(pc.struct_field(match, "day"), cells)]))
    days = parse_days(day_cells.to_pylist(), column_name, context)
    wall_times = pd.DatetimeIndex(days[day_indices] + _compute_time_of_day(match))

    offsets = pc.struct_field(match, "offset").fill_null("")
    has_zone = pc.or_(pc.not_equal(offsets, ""), pc.match_substring_regex(cells, r"\d ?(z|utc|gmt)$"))
    is_valid = ~wall_times.isna()
    if is_valid.any() and has_zone.to_numpy(zero_copy_only=False)[is_valid].all():
        return _apply_offsets(wall_times, offsets, context)
    if pc.any(has_zone).as_py():
        context.add_note(f"Only some times in {quote_cell(column_name)} have a time zone, so all are read without one.")
    return wall_times


def _apply_offsets(wall_times: pd.DatetimeIndex, offsets: pa.Array, context: ReadContext) -> pd.DatetimeIndex:
    """Return the times in a zone that has their `offsets`. Dates without a time of day keep no zone."""
    indices, spellings = factorize_column(pa.chunked_array([offsets]))
    minutes = np.array([_parse_offset_minutes(offset) for offset in spellings.to_pylist()])[indices]
    instants = (wall_times - minutes.astype("timedelta64[m]")).tz_localize("UTC")
    wall_step, elapsed_step = (np.gcd.reduce(np.diff(times.dropna().asi8)) for times in (wall_times, instants))
    has_several_offsets = np.ptp(minutes[wall_times.notna()]) > 0
    if not (wall_times.dropna().asi8 % DAY).any() or (has_several_offsets and wall_step % DAY == 0):
        return wall_times
    if has_several_offsets and (zone := find_zone_with_offsets(instants.dropna(), wall_times.dropna())):
        context.add_note(f"Times have several offsets, which are those of {zone}.")
        return instants.tz_convert(zone)
    if wall_step > elapsed_step:
        return wall_times
    latest_zone = datetime.timezone(datetime.timedelta(minutes=int(minutes[instants.argmax()])))
    if has_several_offsets:
        context.add_note(f"Times have several offsets, and are given in the latest, {latest_zone}.")
    return instants.tz_convert(latest_zone)


def _parse_offset_minutes(offset: str) -> int:
    digits = offset[1:].replace(":", "").ljust(4, "0")
    return (-1 if offset.startswith("-") else 1) * (int(digits[:2]) % 24 * 60 + int(digits[2:]) % 60)


def _compute_time_of_day(match: pa.StructArray) -> np.ndarray:
    def get_field(name: str) -> np.ndarray:
        cells = pc.replace_substring(pc.struct_field(match, name).fill_null(""), ",", ".")
        return np.nan_to_num(np.asarray(cast_to_floats(pa.chunked_array([cells])), float))

    hour, minute, second = map(get_field, ("hour", "minute", "second"))
    half = pc.struct_field(match, "half").fill_null("").to_numpy(zero_copy_only=False)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    elapsed = np.rint((hour * 3600 + minute * 60 + second) * SECOND).astype(np.int64).astype("timedelta64[us]")
    return np.where((hour <= 24) & (minute < 60) & (second <= 60), elapsed, np.timedelta64("NaT", "us"))
