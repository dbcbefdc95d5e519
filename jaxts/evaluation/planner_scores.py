"""Scores of forecasts in the data's units, relative to its volume, and relative to its naive errors."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Float64, Int64

QUANTILE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

# A naive error below this fraction of the series' magnitude is rounding, and counts as zero.
_MIN_RELATIVE_SCALE = 1e-12
_SERIES_AXIS = 0
_STEP_AXIS = 1
_TARGET_AXIS = 2
_KEPT_AXES = {"overall": set(), "series": {_SERIES_AXIS, _TARGET_AXIS}, "step": {_STEP_AXIS}, "target": {_TARGET_AXIS}}

Grouping = Literal["overall", "series", "step", "target"]
SeriesRows = Int64[np.ndarray, " series"]
WindowValues = Float64[np.ndarray, "windows horizon targets"]


class ErrorScales(NamedTuple):
    """The denominators of MASE and RMSSE: the naive forecast's errors. NaN where they are zero or unknown."""

    mean_absolute: Float64[np.ndarray, "series targets"]
    mean_squared: Float64[np.ndarray, "series targets"]

    @classmethod
    def from_history(
        cls, values: Float64[np.ndarray, "rows targets"], starts: SeriesRows, ends: SeriesRows, season: int
    ) -> Self:
        """Average the differences between observed `values` that are `season` rows apart.

        Only the rows from `starts` up to `ends` of each series count. Where they hold no such pair, the differences
        between neighboring rows are used.
        """
        errors = _average_differences(values, starts, ends, season)
        if season > 1 and (has_no_pair := np.isnan(errors[0])).any():
            errors = np.where(has_no_pair, _average_differences(values, starts, ends, 1), errors)
        magnitudes = np.abs(_reduce_ranges(np.fmax, values, starts, ends))
        return cls(*np.where(errors[0] > _MIN_RELATIVE_SCALE * magnitudes, errors, np.nan))


class ScoreSums:
    """The sums from which one model's scores follow, for each series, step of the horizon and target."""

    def __init__(self, scales: ErrorScales, horizon: int) -> None:
        series_count, target_count = scales.mean_absolute.shape
        self._scales = scales
        self._shape = (series_count, horizon, target_count)
        self._sums: dict[str, Float64[np.ndarray, "series horizon targets"]] = {}

    def add_windows(
        self,
        series: Int64[np.ndarray, " windows"],
        actual: WindowValues,
        points: WindowValues,
        quantiles: Float64[np.ndarray, "windows horizon targets levels"] | None = None,
        intervals: Mapping[int, tuple[WindowValues, WindowValues]] | None = None,
    ) -> None:
        """Add some windows. A value counts only if both `actual` and `points` have it.

        Args:
            series: The index of each window's series.
            actual: The observed values.
            points: The point forecasts.
            quantiles: Any forecasts of the `QUANTILE_LEVELS`.
            intervals: Any lower and upper bounds, by their level in percent.
        """
        errors = points - actual
        is_scored = np.isfinite(errors)
        terms = {
            "count": is_scored,
            "volume": np.abs(actual),
            "error": errors,
            "absolute_error": np.abs(errors),
            "squared_error": np.square(errors),
        }
        if quantiles is not None:
            residuals = actual[..., None] - quantiles
            terms["quantile_loss"] = 2 * (residuals * (np.array(QUANTILE_LEVELS) - (residuals < 0))).mean(-1)
        for level, (lower, upper) in (intervals or {}).items():
            terms[f"coverage_{level}"] = (lower <= actual) & (actual <= upper)

        run_starts = np.flatnonzero(np.diff(series, prepend=-1))
        for name, values in terms.items():
            if name not in self._sums:
                self._sums[name] = np.zeros(self._shape)
            np.add.at(self._sums[name], series[run_starts], np.add.reduceat(np.where(is_scored, values, 0), run_starts))

    def compute_scores(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """Return each score by name, with one value for each group, or NaN where it is undefined.

        The groups of "series" are the targets of each series in turn. Targets may differ in units, so a group with
        several targets averages their ratios, and has no score in the data's units.
        """
        kept_axes = _KEPT_AXES[grouping]
        reduced_axes = tuple({_SERIES_AXIS, _STEP_AXIS, _TARGET_AXIS} - kept_axes)

        def divide_sums(numerator: str, denominator: str, separate_axes: tuple[int, ...] = ()) -> np.ndarray:
            axes = tuple(axis for axis in reduced_axes if axis not in separate_axes)
            return _divide(*(self._sums[name].sum(axes, keepdims=True) for name in (numerator, denominator)))

        def average_defined(values: np.ndarray) -> np.ndarray:
            is_defined = np.isfinite(values)
            return _divide(np.where(is_defined, values, 0).sum(reduced_axes), is_defined.sum(reduced_axes))

        def compute_mean_in_units(name: str) -> np.ndarray:
            has_one_unit = self._shape[_TARGET_AXIS] == 1 or _TARGET_AXIS in kept_axes
            return np.where(has_one_unit, divide_sums(name, "count"), np.nan)

        def compute_volume_ratio(name: str) -> np.ndarray:
            return average_defined(divide_sums(name, "volume", (_TARGET_AXIS,)))

        def compute_scaled_errors(name: str, scales: np.ndarray) -> np.ndarray:
            return divide_sums(name, "count", (_SERIES_AXIS, _TARGET_AXIS)) / scales[:, None]

        scores = {
            "count": self._sums["count"].sum(reduced_axes).astype(np.int64),
            "mean_abs_actual": compute_mean_in_units("volume"),
            "mae": compute_mean_in_units("absolute_error"),
            "bias": compute_mean_in_units("error"),
            "relative_bias": compute_volume_ratio("error"),
            "wape": compute_volume_ratio("absolute_error"),
            "mase": average_defined(compute_scaled_errors("absolute_error", self._scales.mean_absolute)),
            "rmsse": average_defined(np.sqrt(compute_scaled_errors("squared_error", self._scales.mean_squared))),
        }
        if "quantile_loss" in self._sums:
            scores["wql"] = compute_volume_ratio("quantile_loss")
        scores |= {name: divide_sums(name, "count") for name in self._sums if name.startswith("coverage_")}
        return {name: np.ravel(values) for name, values in scores.items()}


def _average_differences(
    values: np.ndarray, starts: SeriesRows, ends: SeriesRows, lag: int
) -> Float64[np.ndarray, "2 series targets"]:
    """Return the mean absolute and the mean squared difference over `lag` rows. One buffer serves all three sums."""
    buffer = np.full(values.shape, np.nan)
    np.subtract(values[lag:], values[:-lag], out=buffer[lag:])
    is_missing = np.isnan(buffer)
    buffer[is_missing] = 0
    absolute_sums = _reduce_ranges(np.add, np.abs(buffer, out=buffer), starts + lag, ends)
    squared_sums = _reduce_ranges(np.add, np.square(buffer, out=buffer), starts + lag, ends)
    counts = _reduce_ranges(np.add, np.logical_not(is_missing, out=buffer), starts + lag, ends)
    return _divide(np.stack([absolute_sums, squared_sums]), counts)


def _reduce_ranges(operation: np.ufunc, values: np.ndarray, starts: SeriesRows, ends: SeriesRows) -> np.ndarray:
    """Reduce the rows from each of `starts` up to its end. The ranges are in order, and an empty one gives NaN."""
    results = np.full((len(starts), values.shape[1]), np.nan)
    has_rows = starts < ends
    if has_rows.any():
        edges = np.column_stack([starts, ends])[has_rows].ravel()
        results[has_rows] = operation.reduceat(values[: edges[-1]], edges[:-1])[::2]
    return results


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.nan)
