"""How a forecasting table is standardized, so that no series dominates the others."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float64, Int64

from jaxts.data.covariate_scaling import CovariateUnits, estimate_gains, limit_covariates
from jaxts.data.moments import Moments
from jaxts.data.panel import Panel
from jaxts.data.scaling import Scaler
from jaxts.data.splits import Split
from jaxts.data.windows import DataSpec, PanelArrays

# A target outgrows its scale when later rows raise its standard deviation by more than this factor.
_MAX_GROWTH = 3.0
# Fewer equal values than this do not show that a target is constant.
_MIN_CONSTANT_COUNT = 3

TargetMask = Bool[np.ndarray, "series targets"]


@dataclass(frozen=True, eq=False)
class PanelScaler:
    """The scaling of targets and covariates. With `data.scaling=standard` it has only a `scaler`.

    Attributes:
        is_constant: The targets that had no scale to learn. New rows in which they vary supply one.
        is_excluded: The targets that outgrew their scale. They are left out of training and validation.
        covariate_range: The lowest and the highest standardized value of each covariate in the fitted rows.
    """

    scaler: Scaler
    is_constant: TargetMask | None = None
    is_excluded: TargetMask | None = None
    covariate_units: CovariateUnits | None = None
    covariate_range: Float64[np.ndarray, "2 covariates"] | None = None

    def select(self, series: Int64[np.ndarray, " selected"]) -> "PanelScaler":
        """Return the scaling of the series with these indices."""
        is_constant, is_excluded = (
            None if mask is None else mask[series] for mask in (self.is_constant, self.is_excluded)
        )
        return replace(self, scaler=self.scaler.select(series), is_constant=is_constant, is_excluded=is_excluded)

    def extend_to(self, panel: Panel, fitted_indices: Int64[np.ndarray, " series"]) -> "PanelScaler":
        """Return the scaling of `panel`, whose own rows supply any scale that fitting did not.

        `fitted_indices` has the index of each of its series among the fitted ones, or -1 for a new series.
        """
        selected = self.select(fitted_indices)
        needs_scale = np.isnan(selected.scaler.mean) | (fitted_indices[:, None] < 0)
        if selected.is_constant is not None:
            needs_scale[:, : selected.is_constant.shape[1]] |= selected.is_constant
        if not needs_scale.any():
            return selected
        moments = Moments.from_segments(panel.values, panel.bounds)
        panel_scaler = Scaler.from_moments(moments)
        if self.is_constant is not None:
            targets = np.s_[:, : self.is_constant.shape[1]]
            lacks_spread = (moments.is_constant & (moments.value_count < _MIN_CONSTANT_COUNT))[targets]
            deviations = self._estimate_deviations(panel_scaler.mean[targets], self.is_constant)
            panel_scaler.deviation[targets] = np.where(lacks_spread, deviations, panel_scaler.deviation[targets])
        if self.covariate_units:
            columns = np.s_[:, -len(self.covariate_units.deviation) :]
            panel_scaler.deviation[columns] = self.covariate_units.compute_deviations(moments.select(columns))
        return replace(selected, scaler=selected.scaler.replace_where(needs_scale, panel_scaler))

    def build_rows(self, panel: Panel, first_step: int, spec: DataSpec) -> PanelArrays:
        """Return `panel` as models see it."""
        with np.errstate(over="ignore"):
            rows = PanelArrays.from_panel(panel, self.scaler, first_step, spec)
        past, future = self.limit_covariates(rows.past, rows.covariates)
        return rows._replace(past=past, covariates=future)

    def limit_covariates(self, past: Any, future: Any) -> tuple[Any, Any]:
        """Apply `limit_covariates` to the standardized past-only and known covariates, either of which may be None."""
        if self.covariate_range is not None and past is not None:
            past = limit_covariates(past, self.covariate_range[:, : past.shape[-1]])
        if self.covariate_range is not None and future is not None:
            future = limit_covariates(future, self.covariate_range[:, -future.shape[-1] :])
        return past, future

    def _estimate_deviations(self, means: np.ndarray, is_constant: TargetMask) -> np.ndarray:
        """Return, for targets with these `means`, the typical deviation of the fitted ones relative to their size."""
        fitted = self.scaler.select(np.s_[:, : means.shape[1]])
        deviations = np.ones(means.shape)
        for channel, is_used in enumerate((~is_constant & ~np.isnan(fitted.mean)).T):
            if is_used.any():
                mean = fitted.mean[is_used, channel]
                deviation = fitted.deviation[is_used, channel]
                relative_deviations = np.abs(means[:, channel]) * np.median(deviation / np.hypot(mean, deviation))
                deviations[:, channel] = np.where(relative_deviations > 0, relative_deviations, np.median(deviation))
        return deviations


class TableScaling(NamedTuple):
    """The scalings of one table.

    Attributes:
        scored: For the model that is scored. It depends on no test row.
        refitted: For the model that is fitted again on every row.
        test_weights: Factors that convert test errors to the scale of all rows, for targets that outgrow their scale
            in the test part. They decide nothing, and only keep such a target from dominating the reported scores.
    """

    scored: PanelScaler
    refitted: PanelScaler
    test_weights: Float64[np.ndarray, "series targets"] | None = None

    @classmethod
    def from_scaler(cls, scaler: Scaler) -> "TableScaling":
        """Use `scaler` for everything, as published benchmarks do."""
        panel_scaler = PanelScaler(scaler)
        return cls(panel_scaler, panel_scaler)

    @property
    def is_standard(self) -> bool:
        """Whether the training mean and deviation of each series and channel would give the same run."""
        return self.refitted is self.scored


class ScalingSample(NamedTuple):
    """The rows in memory: the whole table, or parts of some series, with the index of the series of each part."""

    panel: Panel
    split: Split
    series_indices: Int64[np.ndarray, " parts"]


def fit_robust_scaling(
    part_moments: list[Moments], sample: ScalingSample, target_count: int, future_count: int
) -> TableScaling:
    """Fit the scalings of a table.

    Args:
        part_moments: The moments of the training, the validation and the test part.
        sample: The rows from which each series' response to the known covariates is estimated.
        target_count: The number of leading channels that are targets. The rest are covariates.
        future_count: The number of trailing channels that are known over the horizon.
    """
    training, validation, test = part_moments
    before_test = training.merge(validation)
    all_rows = before_test.merge(test)
    targets = np.s_[:, :target_count]
    scored_moments, has_grown = _widen_moments(training.select(targets), before_test.select(targets))
    final_moments, grows_in_test = _widen_moments(scored_moments, all_rows.select(targets))
    scored = _scale_targets(scored_moments, has_grown, [training.select(targets), validation.select(targets)])
    refitted = _scale_targets(final_moments, has_grown | grows_in_test, [all_rows.select(targets)])

    test_weights = None
    if grows_in_test.any() and grows_in_test.size > 1:
        test_weights = np.where(grows_in_test, scored.scaler.deviation / refitted.scaler.deviation, 1)
    if training.mean.shape[1] > target_count:
        covariates = np.s_[:, target_count:]
        fitted = _choose_moments(training.value_count == 0, before_test, training)
        scored = _add_covariates(scored, fitted.select(covariates), sample, future_count)
        whole_sample = sample._replace(split=sample.split.merge_parts())
        refitted = _add_covariates(refitted, all_rows.select(covariates), whole_sample, future_count)
    elif not has_grown.any() and np.array_equal(final_moments.value_count, training.value_count):
        refitted = scored
    return TableScaling(scored, refitted, test_weights)


def _choose_moments(mask: np.ndarray, where_true: Moments, where_false: Moments) -> Moments:
    return Moments(*np.where(mask, where_true, where_false))


def _widen_moments(earlier: Moments, wider: Moments) -> tuple[Moments, TargetMask]:
    """Keep the `earlier` moments, unless they are empty or the target outgrows them. Also return which ones grew."""
    has_grown = wider.standard_deviation > _MAX_GROWTH * earlier.standard_deviation
    return _choose_moments(has_grown | (earlier.value_count == 0), wider, earlier), has_grown


def _scale_targets(moments: Moments, has_grown: TargetMask, fitted_parts: list[Moments]) -> PanelScaler:
    """Targets that grew are excluded, provided that the others have at least as many values in each fitted part."""
    is_steady = ~has_grown & ~moments.is_constant
    can_exclude = all(part.value_count[has_grown].sum() <= part.value_count[is_steady].sum() for part in fitted_parts)
    is_excluded = has_grown if can_exclude and has_grown.any() else None
    return PanelScaler(Scaler.from_moments(moments), moments.is_constant, is_excluded)


def _add_covariates(targets: PanelScaler, moments: Moments, sample: ScalingSample, future_count: int) -> PanelScaler:
    """Extend the scaling of the targets to the covariates that `moments` describes."""
    units = CovariateUnits.from_moments(moments)
    mean = Scaler.from_moments(moments).mean
    deviation = units.compute_deviations(moments)

    def join_scalers() -> Scaler:
        return Scaler(np.hstack([targets.scaler.mean, mean]), np.hstack([targets.scaler.deviation, deviation]))

    series_count, target_count = targets.scaler.mean.shape
    if future_count and series_count > 1:
        values = join_scalers().select(sample.series_indices).standardize(sample.panel)
        segments = np.column_stack([sample.series_indices, *sample.split.get_row_range("train")])
        is_pooled = np.ones(series_count, bool) if targets.is_excluded is None else ~targets.is_excluded.all(1)
        gains = estimate_gains(values[:, :target_count], values[:, -future_count:], segments, is_pooled)
        deviation[:, -future_count:] /= gains
    extremes = np.where(moments.is_constant, 0, (np.stack([moments.minimum, moments.maximum]) - mean) / deviation)
    covariate_range = np.stack([np.nanmin(extremes, (0, 1), initial=0), np.nanmax(extremes, (0, 1), initial=0)])
    return replace(targets, scaler=join_scalers(), covariate_units=units, covariate_range=covariate_range)


def compute_part_moments(panel: Panel, split: Split) -> list[Moments]:
    """Return the moments of the training, the validation and the test part of each series."""
    moments = Moments.from_segments(panel.values, split.edges.ravel())
    return [moments.select(np.s_[part_index :: split.edges.shape[1]]) for part_index in range(3)]


def mark_outgrown_targets(
    rows: PanelArrays, bounds: np.ndarray, split: Split, is_excluded: TargetMask | None, test_weights: np.ndarray | None
) -> PanelArrays:
    """Mask the excluded targets before the test part, and attach the weights of the test part's errors."""
    if is_excluded is None and test_weights is None:
        return rows
    series = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    is_test = (np.arange(len(series)) >= split.get_row_range("test")[0][series])[:, None]
    if is_excluded is not None:
        is_counted = is_test | ~is_excluded[series]
        rows = rows._replace(observed=is_counted if rows.observed is None else rows.observed & is_counted)
    if test_weights is not None:
        rows = rows._replace(error_weights=np.where(is_test, test_weights.astype(np.float32)[series], 1))
    return rows
