"""Converting streamed windows from the scale in which they are stored to the scale of a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxts.data.panel_scaling import PanelScaler
from jaxts.data.scaling import Scaler
from jaxts.data.windows import Batch, DataSpec, Targets


@dataclass(frozen=True, eq=False)
class Rescaler:
    """Does to each window what `PanelScaler.build_rows` and `mark_outgrown_targets` do to a table in memory.

    `is_masked` and `error_weights` have an entry for each series and target, or are None if they change nothing.
    """

    stored: Scaler
    scaling: PanelScaler
    spec: DataSpec
    is_masked: np.ndarray | None
    error_weights: np.ndarray | None

    def __call__(self, batch: Batch, targets: Targets, series: np.ndarray) -> tuple[Batch, Targets]:
        stored = self.stored.select(series)
        scaler = self.scaling.scaler.select(series)
        factor = np.nan_to_num(stored.deviation / scaler.deviation).astype(np.float32)[:, None]
        offset = np.nan_to_num((stored.mean - scaler.mean) / scaler.deviation).astype(np.float32)[:, None]

        def rescale(values: Any, first_column: int) -> Any:
            if values is None:
                return None
            columns = np.s_[..., first_column : first_column + values.shape[-1]]
            is_unchanged = (factor[columns] == 1).all() and not offset[columns].any()
            return values if is_unchanged else values * factor[columns] + offset[columns]

        past, future = self.scaling.limit_covariates(
            rescale(batch.past, self.spec.channels), rescale(batch.covariates, self.spec.channels + self.spec.past)
        )
        batch = batch._replace(values=rescale(batch.values, 0), past=past, covariates=future)
        if self.spec.has_units:
            series_inputs: Any = {"series": series.astype(np.int32), "units": scaler.stack_units(self.spec.channels)}
            batch = batch._replace(**series_inputs)
        targets = targets._replace(values=rescale(targets.values, 0))
        if self.is_masked is not None:
            batch = batch._replace(mask=_combine_masks(batch, self.is_masked[series]))
            targets = targets._replace(mask=_combine_masks(targets, self.is_masked[series]))
        if self.error_weights is not None:
            error_weights: Any = self.error_weights[series, None].astype(np.float32)
            targets = targets._replace(error_weights=error_weights)
        return batch, targets


def _combine_masks(windows: Batch | Targets, is_masked: np.ndarray) -> Any:
    is_observed = np.ones(windows.values.shape, bool) if windows.mask is None else windows.mask
    return is_observed & ~is_masked[:, None]
