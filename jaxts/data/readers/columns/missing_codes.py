"""Numbers, such as -200, that stand for a missing value."""

from contextlib import suppress
from enum import Enum

import numpy as np

from jaxts.data.messages import format_count, format_names, quote_cell
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.options import ReadOptions
from jaxts.data.readers.vocabulary import normalize_name
from jaxts.errors import JaxtsError

NO_INFERRED_CODES = "none"
"""The value of the option `missing` that turns the inference off."""

_NINES = [float(f"{'9' * length}{decimals}") for length in range(2, 10) for decimals in ("", ".9", ".99", ".999")]
_LOW_CODES = frozenset({-1, -9, -200, -7777, -8888, -32767, -32768, -(2**31), *(-code for code in _NINES)})
_HIGH_CODES = frozenset({32767, 65535, 2**31 - 1, *_NINES[1:]})
_MIN_FILL_VALUE = 1e20
_MIN_REPEAT_COUNT = 3
_MIN_DISTINCT_COUNT = 5


class _Evidence(Enum):
    """How strongly a column shows that its extreme is a code."""

    NONE = 0
    WEAK = 1
    AMBIGUOUS = 2
    CONCLUSIVE = 3


def mask_declared_codes(values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Return `values` with NaN for the numbers among `options.missing`."""
    for code in options.missing:
        with suppress(ValueError):
            values = np.where(values == float(str(code).replace(",", ".")), np.nan, values)
    return values


def mask_inferred_codes(
    channels: dict[str, np.ndarray], series_indices: np.ndarray, context: ReadContext, finds_new_codes: bool = True
) -> dict[str, np.ndarray]:
    """Return `channels` with NaN for the codes of an earlier table, and for those that the values settle.

    Raises:
        JaxtsError: If a number that is in use could be either a code or a measurement.
    """
    if NO_INFERRED_CODES in (str(code).lower() for code in context.options.missing):
        return channels
    previous_codes = {normalize_name(name): codes for name, codes in context.previous.missing_codes.items()}
    codes = {name: previous_codes[key] for name in channels if (key := normalize_name(name)) in previous_codes}
    candidates = {
        (name, code): evidence
        for name, values in channels.items()
        for code, evidence in (_list_candidates(values, series_indices) if finds_new_codes else [])
        if code not in codes.get(name, ())
    }
    settled_codes = {code for (_, code), evidence in candidates.items() if evidence == _Evidence.CONCLUSIVE}
    settled_codes.update(*previous_codes.values())
    for (name, code), evidence in candidates.items():
        if code in settled_codes:
            codes[name] = (*codes.get(name, ()), code)
        elif evidence == _Evidence.AMBIGUOUS and context.options.get_column_role(name) != "unused":
            occurrences = format_count(int((channels[name] == code).sum()), "time")
            raise JaxtsError(
                f"{code:.10g} occurs {occurrences} in column {quote_cell(name)}, far from its other values. "
                f"If it means that there is no value, set missing to {code:.10g}, and otherwise to {NO_INFERRED_CODES}."
            )

    context.record(missing_codes=codes)
    for code in sorted(settled_codes):
        if names := [name for name in codes if code in codes[name] and (channels[name] == code).any()]:
            context.add_note(
                f"{code:.10g} lies far from the other values of {format_names(names, 5)}, and is read as missing. "
                f"If it is a measurement, set missing to {NO_INFERRED_CODES}."
            )
    return channels | {name: np.where(np.isin(channels[name], codes[name]), np.nan, channels[name]) for name in codes}


def _list_candidates(values: np.ndarray, series_indices: np.ndarray) -> list[tuple[float, _Evidence]]:
    """Return the extremes of `values` that are customary codes and lie apart from the other values."""
    low = float(np.fmin.reduce(values))
    high = float(np.fmax.reduce(values))
    codes = [low] * (low in _LOW_CODES or low <= -_MIN_FILL_VALUE) + [high] * (
        high in _HIGH_CODES or high >= _MIN_FILL_VALUE
    )
    candidates = [(code, _weigh_evidence(code, codes, values, series_indices)) for code in codes]
    return [(code, evidence) for code, evidence in candidates if evidence != _Evidence.NONE]


def _weigh_evidence(code: float, codes: list[float], values: np.ndarray, series_indices: np.ndarray) -> _Evidence:
    is_code = values == code
    is_other = ~np.isin(values, codes) & ~np.isnan(values)
    # A series that has no other value, such as a product with a fixed price of 999, is no evidence.
    is_code &= np.isin(series_indices, series_indices[is_other])
    others = np.unique(values[is_other])
    if len(others) < 2 or not is_code.any():
        return _Evidence.NONE
    distance = np.abs(others - code).min()
    relative_distance = distance / np.ptp(others)
    is_repeated = is_code.sum() >= _MIN_REPEAT_COUNT
    if len(others) < _MIN_DISTINCT_COUNT:
        return (
            _Evidence.CONCLUSIVE
            if relative_distance > 100 and is_other.sum() >= _MIN_DISTINCT_COUNT
            else _Evidence.NONE
        )
    if distance <= 10 * np.median(np.diff(others)) or distance <= 0.1 * others.std():
        return _Evidence.NONE
    is_only_negative = code < -1 and others[0] >= 0
    if code < 0 and is_repeated and (relative_distance > 1 or is_only_negative):
        return _Evidence.CONCLUSIVE
    if relative_distance > 3 and (is_repeated or abs(code) > 900):
        return _Evidence.CONCLUSIVE
    return _Evidence.AMBIGUOUS if is_repeated or relative_distance > 1 else _Evidence.WEAK
