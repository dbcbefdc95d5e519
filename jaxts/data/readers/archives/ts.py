"""The `.ts` format of the UCR and UEA archives: a few declarations, then one case on each line."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxts.data.messages import format_count, format_names, quote_cell
from jaxts.data.readers import limits
from jaxts.data.readers.columns.missing_codes import mask_declared_codes
from jaxts.data.readers.options import ReadOptions
from jaxts.data.readers.vocabulary import is_missing
from jaxts.data.series_dataset import SeriesDataset
from jaxts.errors import JaxtsError

_TIME_VALUE_PAIR = re.compile(r"\(([^()]+),([^(),]*)\)")

Declarations = dict[str, list[str]]


class _Case(NamedTuple):
    values: np.ndarray
    times: np.ndarray
    label: str


def is_ts_file(content: bytes) -> bool:
    """Return whether `content` has one of the format's declarations near its start."""
    return bool(re.search(rb"(?mi)^\s*@(problemname|classlabel|univariate|targetlabel)\b", content[:200_000]))


def read_ts_file(content: bytes, options: ReadOptions) -> SeriesDataset:
    """Channels are separated by colons and values by commas, and the label comes last. `?` is a missing value."""
    limits.check_shape(content.count(b","), 1)
    declarations: Declarations = {}
    cases: dict[int, _Case] = {}
    for line_number, line in enumerate(map(str.strip, content.decode().split("\n")), 1):
        if not line or line[0] in "#%":
            continue
        if "@data" not in declarations:
            if line[0] == "@":
                declarations[line.split()[0].lower()] = line.split()[1:]
            continue
        try:
            case = _parse_case(line, declarations)
        except ValueError as error:
            raise JaxtsError(f"Line {line_number}: {error}. Correct or remove the line.") from None
        values = mask_declared_codes(case.values, options)
        if not (has_values := ~np.isnan(values).all(1)).any():
            raise JaxtsError(f"Line {line_number} has no values. Correct or remove the line.")
        length = len(values) - has_values[::-1].argmax()  # The archives pad short cases with missing values.
        cases[line_number] = _Case(values[:length], case.times[:length], case.label)
    if not cases:
        raise JaxtsError("There are no cases after a line with @data. Add that line between the header and the cases.")
    _check_channel_counts({number: case.values.shape[1] for number, case in cases.items()}, declarations)
    series, times, labels = zip(*cases.values(), strict=True)
    return replace(SeriesDataset.from_arrays(series, labels, list(cases)), times=np.concatenate(times))


def _is_declared(declarations: Declarations, key: str) -> bool:
    return [word.lower() for word in declarations.get(key, [])[:1]] == ["true"]


def _parse_case(line: str, declarations: Declarations) -> _Case:
    has_times = _is_declared(declarations, "@timestamps")
    fields = re.split(r"(?<=\))\s*:", line) if has_times else line.split(":")
    label = ""
    has_class = _is_declared(declarations, "@classlabel")
    if has_class or _is_declared(declarations, "@targetlabel"):
        if len(fields) < 2 or "," in fields[-1]:
            raise ValueError("it does not end in a colon and a label")
        last_field = fields.pop().strip()
        label = _match_class(last_field, declarations["@classlabel"][1:]) if has_class else ""
    if has_times:
        frame = pd.concat([_parse_timed_channel(field) for field in fields], axis=1).sort_index()
        return _Case(frame.to_numpy(), frame.index.to_numpy(float), label)

    channels = [_parse_values(field.rstrip(", ").split(",")) for field in fields]
    max_length = max(map(len, channels))
    declared_length = "".join(declarations.get("@serieslength", []))
    expected_length = int(declared_length) if declared_length.isdigit() else max_length
    values = np.full((max_length, len(channels)), np.nan)
    for index, channel in enumerate(channels):
        if len(channel) != expected_length and _is_declared(declarations, "@equallength"):
            raise ValueError(f"channel {index + 1} has {len(channel)} values, not {expected_length}")
        values[: len(channel), index] = channel
    return _Case(values, np.arange(max_length, dtype=float), label)


def _match_class(label: str, classes: list[str]) -> str:
    if label in classes or not classes:
        return "" if label == "?" and not classes else label
    if label in ("", "?"):
        return ""
    matches = [name for name in classes if name.casefold() in (label.casefold(), label.removesuffix(".0"))]
    if len(matches) != 1:
        raise ValueError(
            f"the class {quote_cell(label)} is not among those after @classLabel ({format_names(classes, 12)})"
        )
    return matches[0]


def _parse_values(cells: list[str]) -> np.ndarray:
    try:
        values = np.array(cells, float)
    except ValueError:
        values = np.array([_parse_value(cell) for cell in cells])
    if np.isinf(values).any():
        raise ValueError(f"{quote_cell(cells[np.isinf(values).argmax()])} is not finite")
    return values


def _parse_value(cell: str) -> float:
    try:
        return np.nan if is_missing(cell) else float(cell)
    except ValueError:
        raise ValueError(f"{quote_cell(cell)} is not a number") from None


def _parse_timed_channel(field: str) -> pd.Series:
    if _TIME_VALUE_PAIR.sub("", field).strip(", ") or not (pairs := _TIME_VALUE_PAIR.findall(field)):
        raise ValueError(f"{quote_cell(field)} is not a list of (time,value) pairs")
    time_cells, value_cells = map(list, zip(*pairs, strict=True))
    times = pd.to_numeric(time_cells, errors="coerce")
    if np.isnan(times).any():
        dates = pd.to_datetime([cell.strip() for cell in time_cells], format="ISO8601", utc=True, errors="coerce")
        if dates.hasnans:
            raise ValueError(
                f"{quote_cell(time_cells[dates.isna().argmax()])} is not a number or a date such as 2024-01-31"
            )
        times = dates.as_unit("us").asi8 / 1e6
    return pd.Series(_parse_values(value_cells)).groupby(times).mean()


def _check_channel_counts(counts_by_line: dict[int, int], declarations: Declarations) -> None:
    declared_count = "".join(declarations.get("@dimensions", declarations.get("@dimension", [])))
    is_declared = declared_count.isdigit()
    expected_count = int(declared_count) if is_declared else Counter(counts_by_line.values()).most_common(1)[0][0]
    for line_number, channel_count in counts_by_line.items():
        if channel_count != expected_count:
            raise JaxtsError(
                f"Line {line_number} has {format_count(channel_count, 'channel')}, and "
                f"{'@dimensions says' if is_declared else 'most lines have'} {expected_count}. Correct the line."
            )
