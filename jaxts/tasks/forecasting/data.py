"""A table made ready for any forecasting model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jaxts.data.calendars.features import Cycle, select_cycles
from jaxts.data.panel import Panel
from jaxts.data.panel_scaling import TableScaling, mark_outgrown_targets
from jaxts.data.scaling import Scaler
from jaxts.data.sources import Source
from jaxts.data.splits import PARTS, Part, Split
from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.error_scale import Support
from jaxts.models.periods import find_peak_periods
from jaxts.models.protocols import ModelConfig, compute_embeddings, get_embedded_input
from jaxts.models.window_dataset import WindowDataset

if TYPE_CHECKING:
    from jaxts.data.streaming.stream import Stream

_MAX_SPECTRUM_COUNT = 32
_MAX_SPECTRUM_STEPS = 2**18


@dataclass(frozen=True, eq=False)
class ForecastData:
    """A table, standardized by its training part, and the windows of each part.

    With a `stream`, the table is a sample, for whatever works on a sample anyway. Steps and scores use `get_examples`.
    See `Source` for `refit_table` and `raw_table`, and `DataConfig.scored_windows` for `scored_window_count`.
    """

    table: Panel
    split: Split
    scaling: TableScaling
    rows: PanelArrays
    spec: DataSpec
    first_step: int
    stream: "Stream | None" = None
    refit_table: Panel | None = None
    raw_table: Panel | None = None
    scored_window_count: int | None = None
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)
    _locks: dict[Any, threading.Lock] = field(default_factory=dict, init=False)

    @classmethod
    def from_source(
        cls,
        source: Source,
        lookback: int,
        horizon: int,
        calendar: bool = False,
        cycles: tuple[Cycle, ...] = (),
        has_units: bool = False,
    ) -> Self:
        """Standardize `source` for windows of `lookback` and `horizon` steps.

        With `calendar`, the inputs have the `cycles` that are given, or else those that the training part covers.
        `has_units` is that of `DataSpec`.
        """
        panel, split, scaling, past_count, future_count, stream, refit_panel, raw_panel = source
        first_step = stream.catalog.first_step if stream else int(panel.calendar.get_step_indices(panel.times[:1])[0])
        max_length = int((split.get_row_range("train")[1] - panel.bounds[:-1]).max())
        season = next((season for season in panel.calendar.seasons if season <= max_length), 1)
        cycles = (cycles or select_cycles(panel.calendar, max_length)) if calendar else ()
        target_count = len(panel.channels) - past_count - future_count
        spec = DataSpec(lookback, horizon, target_count, season, past_count, future_count, cycles)
        spec = spec._replace(static=tuple(map(len, panel.conventions.static_values.values())), has_units=has_units)
        rows = _build_rows(source, first_step, spec)
        panel = stream.restore_whole_numbers(panel) if stream else panel
        return cls(panel, split, scaling, rows, spec, first_step, stream, refit_panel, raw_panel)

    @cached_property
    def refit_data(self) -> Self:
        """The data of a refit, in which every row is training data."""
        if self.scaling.is_standard:
            return self
        scaling = TableScaling(self.scaling.refitted, self.scaling.refitted)
        source = Source(self.refit_table or self.table, self.split.merge_parts(), scaling, stream=self.stream)
        return replace(self, table=source.panel, scaling=scaling, rows=_build_rows(source, self.first_step, self.spec))

    @property
    def scaler(self) -> Scaler:
        """The scaler of the series in `table`."""
        return self.scaling.scored.scaler.select(_get_series_indices(self.table, self.stream))

    @property
    def targets(self) -> Panel:
        """The target columns of `table`."""
        return self.table.select_first_channels(self.spec.channels)

    @property
    def origins(self) -> dict[Part, np.ndarray]:
        """The origins of each part's windows."""
        return self._all_origins[1]

    @property
    def validation_horizon_count(self) -> float:
        """The number of horizons that fit end to end among the validation windows."""
        window_count = len(self.origins["validation"])
        if not self.scored_window_count:
            return 1 + window_count / self.spec.horizon
        return min(window_count, replace(self, scored_window_count=None).validation_horizon_count)

    def get_or_create[Value](self, key: Any, create: Callable[[], Value]) -> Value:
        """Return the value under `key`, which `create` makes once for all runs on this data, in any threads."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._cache:
                self._cache[key] = create()
        return self._cache[key]

    def with_inputs(self, lookback: int, calendar: bool) -> Self:
        """Return the data with another `lookback`, and without the calendar unless `calendar` is true."""
        spec = self.spec._replace(lookback=lookback, calendar=self.spec.calendar if calendar else ())
        return replace(self, spec=spec, rows=self.rows if calendar else self.rows._replace(calendar=None))

    def with_time2vec(self, period_count: int) -> Self:
        """Return the data with the strongest periods of the training rows, and others up to half of their length."""
        starts, ends = self.split.get_row_range("train")
        longest_series = np.argsort(starts - ends, kind="stable")[:_MAX_SPECTRUM_COUNT]
        column_count = _MAX_SPECTRUM_COUNT // len(longest_series)
        columns = np.unique(np.linspace(0, self.spec.channels - 1, column_count).astype(int))
        length = min(int((ends - starts).max()), _MAX_SPECTRUM_STEPS)
        signals = [self.rows.values[starts[series] : ends[series], columns][-length:] for series in longest_series]
        padded_signals = np.hstack([np.pad(signal, ((0, length - len(signal)), (0, 0))) for signal in signals])
        peak_periods = find_peak_periods(padded_signals, period_count)
        other_periods = np.geomspace(3, max(4, length / 2), period_count - len(peak_periods) + 2)[1:-1]
        periods = tuple(np.r_[peak_periods, other_periods].tolist())
        span = max(1, int(np.ptp(self.rows.times[np.r_[starts, ends - 1]])))
        return replace(self, spec=self.spec._replace(periods=periods, span=span))

    def create_dataset(self, windows: Windows) -> WindowDataset:
        """Return `windows` with the data that they lie in."""
        return WindowDataset(self.targets, self.rows, windows, self.spec)

    def get_windows(self, model: ModelConfig) -> dict[Part, Windows]:
        """Return each part's windows in `table`, with any embeddings of `model`."""
        embeddings = self._get_embeddings(model, "parts", self._all_origins[0])
        return {part: Windows(origins, self.table.bounds, embeddings) for part, origins in self.origins.items()}

    def get_refit_windows(self, model: ModelConfig) -> Windows:
        """Return every window of `table`, with any embeddings of `model`."""
        origins = self.split.merge_parts().list_origins(
            "train", self.rows.has_target, self.spec.lookback, self.spec.horizon
        )
        return Windows(origins, self.table.bounds, self._get_embeddings(model, "all", origins))

    def get_examples(self, model: ModelConfig, part: Part | None) -> Any:
        """Return every window of `part`, or with None of a refit, also those that the table in memory lacks."""
        if self.stream:
            return self.stream.get_windows(
                part, self.spec, model.get_requirements(self.spec).input_length, self.scaling
            )
        return self.get_windows(model)[part] if part else self.get_refit_windows(model)

    def get_last_rows(self, row_count: int, is_repaired: bool = False) -> Panel:
        """Return at least the last `row_count` rows of every series, with their disruptions unless `is_repaired`."""
        if self.stream:
            return self.stream.read_last_rows(row_count, self.spec)
        return (self.refit_table if is_repaired else self.raw_table) or self.table

    def find_support(self, last_rows: Panel) -> Support:
        """Return the values that each series can take, from `get_last_rows` and any statistics of a stream."""
        support = Support.from_segments(last_rows.values[:, : self.spec.channels], last_rows.bounds)
        if not self.stream:
            return support
        minima = [moments.minimum[:, : self.spec.channels] for moments in self.stream.get_part_moments() or ()]
        is_nonnegative = bool(minima) & ~np.any([minimum < 0 for minimum in minima], 0)
        return support._replace(is_nonnegative=support.is_nonnegative & is_nonnegative)

    @cached_property
    def _all_origins(self) -> tuple[np.ndarray, dict[Part, np.ndarray]]:
        """The origins of all parts, and those of each part as a view of them."""
        parts = [
            self.split.list_origins(part, self.rows.has_target, self.spec.lookback, self.spec.horizon) for part in PARTS
        ]
        if count := self.scored_window_count:
            parts[1:] = [Windows(origins, self.table.bounds).sample_windows(count).origins for origins in parts[1:]]
        origins = np.concatenate(parts)
        ends = np.cumsum([len(part_origins) for part_origins in parts])
        return origins, dict(zip(PARTS, np.split(origins, ends[:-1]), strict=True))

    def _get_embeddings(self, model: ModelConfig, name: str, origins: np.ndarray) -> Any:
        if self.stream and get_embedded_input(model) == "values":
            raise JaxtsError(
                f"{model.name} embeds every window beforehand, so it needs a table in memory. Give a file."
            )
        key = name, model.model_dump_json()
        return self.get_or_create(key, lambda: compute_embeddings(model, self.targets, origins, self.spec))


def _get_series_indices(table: Panel, stream: "Stream | None") -> np.ndarray:
    return stream.get_series_indices(table) if stream else np.arange(len(table.ids))


def _build_rows(source: Source, first_step: int, spec: DataSpec) -> PanelArrays:
    series_indices = _get_series_indices(source.panel, source.stream)
    panel_scaler = source.scaling.scored.select(series_indices)
    rows = panel_scaler.build_rows(source.panel, first_step, spec)
    rows.require_bounded_values(source.panel.channels)
    test_weights = source.scaling.test_weights
    test_weights = None if test_weights is None else test_weights[series_indices]
    return mark_outgrown_targets(rows, source.panel.bounds, source.split, panel_scaler.is_excluded, test_weights)
