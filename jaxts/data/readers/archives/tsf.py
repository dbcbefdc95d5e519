"""The Monash forecasting archive's format: a few declarations, then one series on each line."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.messages import quote_cell
from jaxts.data.readers import limits
from jaxts.data.readers.columns.missing_codes import mask_declared_codes
from jaxts.data.readers.columns.numbers import cast_to_floats
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.errors import JaxtsError

_ALIASES = {
    **{"yearly": "YS", "quarterly": "QS", "monthly": "MS", "weekly": "W", "daily": "D", "hourly": "h"},
    **{"half_hourly": "30min", "minutely": "min", "hours": "h", "minutes": "min", "seconds": "s"},
}


def is_tsf_file(content: bytes) -> bool:
    """Return whether `content` starts with the format's declarations."""
    return bool(re.search(rb"(?mi)^@attribute .*\n(.*\n){0,30}@data\s*$", content[:100_000]))


def read_tsf_file(content: bytes, context: ReadContext) -> Records:
    """Return the series of the file, which have the single channel "value"."""
    limits.check_shape(content.count(b","), 1)
    lines = [line.strip() for line in content.decode().split("\n")]
    data_start = [line.lower() for line in lines].index("@data") + 1
    declarations = [line.split() for line in lines[:data_start] if line.startswith("@")]
    attribute_types = [words[-1] for words in declarations if words[0] == "@attribute"]
    calendar = next((_parse_frequency(words[-1]) for words in declarations if words[0] == "@frequency"), None)

    ids: list[str] = []
    start_cells = []
    series = []
    line_numbers = []
    for line_number, line in enumerate(lines[data_start:], data_start + 1):
        if not line or line.startswith("#"):
            continue
        *attributes, value_list = line.split(":")
        cells = pc.utf8_trim_whitespace(pc.split_pattern([value_list.replace("?", "")], ",").flatten())
        values = cast_to_floats(pa.chunked_array([cells]))
        if len(attributes) != len(attribute_types) or values is None or np.isinf(values).any():
            raise JaxtsError(
                f"Row {line_number} is not {len(attribute_types)} attributes and a list of numbers. "
                "Correct or remove it."
            )
        ids.append(attributes[attribute_types.index("string")] if "string" in attribute_types else f"T{len(ids) + 1}")
        start_cells.append(attributes[attribute_types.index("date")] if "date" in attribute_types else "")
        series.append(values)
        line_numbers.append(line_number)

    values = mask_declared_codes(np.concatenate([[], *series]), context.options)
    if np.isnan(values).all():
        raise JaxtsError("The file has no values after @data. Give one with at least one series.")
    if len(set(ids)) < len(ids):
        context.add_note("Series names repeat, so each ends in its row number.")
        ids = [f"{name}/{line_number}" for name, line_number in zip(ids, line_numbers, strict=True)]
    lengths = np.array(list(map(len, series)))
    steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    times = pd.Index(steps)
    if calendar and "date" in attribute_types:
        times = calendar.shift_times(_parse_start_times(start_cells, line_numbers).repeat(lengths), steps)
    else:
        context.add_note("The file gives no start dates or no frequency, so steps are numbered.")
    context.update_options(absent="missing")  # The format lists every step.
    series_indices = np.repeat(np.arange(len(ids)), lengths)
    return Records(series_indices, ids, times, {"value": values}, {}, np.repeat(line_numbers, lengths))


def _parse_frequency(word: str) -> Calendar:
    multiple, unit = word.split("_", 1) if re.match(r"[1-9]\d*_", word) else ("", word)
    if unit not in _ALIASES:
        raise JaxtsError(f"The @frequency {quote_cell(word)} is not known. Write it as daily, hourly or 10_minutes.")
    return Calendar(multiple + _ALIASES[unit])


def _parse_start_times(cells: list[str], line_numbers: list[int]) -> pd.DatetimeIndex:
    times = pd.to_datetime(cells, format="%Y-%m-%d %H-%M-%S", errors="coerce")
    if times.hasnans:
        index = int(times.isna().argmax())
        raise JaxtsError(
            f"Row {line_numbers[index]} starts at {quote_cell(cells[index])}. Write that as 2024-01-31 00-00-00."
        )
    return times
