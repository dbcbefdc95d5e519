"""Formatting the numbers in a prompt."""

import math

import numpy as np
import pandas as pd
from jaxtyping import Float64, Int64, Shaped

from jaxts.text.config import Digits

MISSING = "missing"
_FLOAT64_DIGITS = 15

Values = Float64[np.ndarray, "*shape"]


def compute_running_ranges(
    values: Float64[np.ndarray, "segments steps"], lookback: int
) -> Float64[np.ndarray, "segments steps"]:
    """Return the range of `values` up to each step. The first `lookback` steps, which every prompt lists, share one."""
    ranges = np.fmax.accumulate(values, axis=1) - np.fmin.accumulate(values, axis=1)
    ranges[:, :lookback] = ranges[:, lookback - 1, None]
    return ranges


def format_numbers(values: Values, ranges: Values, digits: Digits) -> Shaped[np.ndarray, "*shape"]:
    """Return each of `values` as a string, with `digits` significant digits of itself or of its entry in `ranges`.

    The finer of the two applies, so 0.0068 keeps its digits beside an outlier, and values near 1e9 remain distinct.
    """
    if digits == "integer":
        values = np.trunc(values)
        decimal_counts = np.zeros(values.shape, np.int64)
    else:
        decimal_counts = _count_decimals(np.abs(values), ranges, digits)
    # Overlapping windows repeat their values, so each distinct pair of value and decimal count is formatted once.
    value_codes, distinct_values = pd.factorize(values.ravel(), use_na_sentinel=False)
    radix = int(decimal_counts.max(initial=0)) + 1
    pair_codes, pairs = pd.factorize(value_codes * radix + decimal_counts.ravel())
    strings = list(map(_format_number, distinct_values[pairs // radix].tolist(), (pairs % radix).tolist()))
    return np.array(strings, object)[pair_codes].reshape(values.shape)


def _count_decimals(magnitudes: Values, ranges: Values, digits: int) -> Int64[np.ndarray, "*shape"]:
    scales = np.where(ranges > 0, np.minimum(magnitudes, ranges), magnitudes)
    min_scales = magnitudes * 10.0 ** (digits - _FLOAT64_DIGITS)
    scales = np.where(magnitudes > 0, np.maximum(scales, min_scales), 1.0)
    return np.maximum(digits - 1 - np.floor(np.log10(scales)), 0).astype(np.int64)


def _format_number(value: float, decimal_count: int) -> str:
    if not math.isfinite(value):
        return MISSING
    value = round(value, decimal_count)
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e16:
        return f"{value:.{_FLOAT64_DIGITS}g}"
    text = f"{value:.{decimal_count}f}"
    return text.rstrip("0").rstrip(".") if decimal_count else text
