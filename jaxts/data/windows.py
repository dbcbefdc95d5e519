"""Windows, which exist only as row numbers until a compiled call gathers them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Bool, Float, Int, Int64, UInt32

from jaxts.data.calendars.features import Cycle, compute_calendar_slots
from jaxts.data.panel import Panel
from jaxts.data.scaling import Scaler
from jaxts.errors import JaxtsError

# Float32 squares overflow not far beyond this.
_MAX_STANDARDIZED_VALUE = 1e15


class DataSpec(NamedTuple):
    """The sizes of a forecasting task.

    Attributes:
        channels: The columns to forecast. In a panel, `past` past-only columns follow, then `future` known ones.
        season: 1 where the data has none.
        periods: In steps, those that Time2Vec starts from; none if it is off. The training rows cover `span` steps.
        static: The number of known values of each attribute of a series.
        has_units: Whether batches hold the scaler's units.
    """

    lookback: int
    horizon: int
    channels: int
    season: int = 1
    past: int = 0
    future: int = 0
    calendar: tuple[Cycle, ...] = ()
    periods: tuple[float, ...] = ()
    span: int = 1
    static: tuple[int, ...] = ()
    has_units: bool = False

    @property
    def has_future_inputs(self) -> bool:
        """Whether any input is known over the horizon."""
        return bool(self.future or self.calendar or self.periods)


class Batch(NamedTuple):
    """All that a model may see.

    Attributes:
        values: Standardized, with each missing value replaced by the last one before it.
        mask: Which values were observed; None if all were.
        times: Steps since the first training row, for the lookback and the horizon.
        covariates: Columns that are known ahead, for the lookback and the horizon.
        calendar: Each of those steps' slot of the week and day of the year.
        past: Columns that are known only up to the present.
        embeddings: What the model's `compute_embeddings` prepared for each window.
        seeds: 32 random bits for each window, from which its dropout masks follow.
        lengths: For whole series of unequal lengths, each one's steps; the rest is padding.
        example_mask: In training, 0 for an example that only pads the batch.
        history_lengths: How many of the lookback's last steps lie in the series. Earlier ones repeat its first row.
        series: The index of each window's series in its table, if there are `static` or `units`.
        static: For each attribute of that series, the index of its value or -1, and its standardized number or 0.
        units: The mean and the standard deviation by which the values were standardized.
    """

    values: Float[Array, "batch lookback channels"]
    mask: Bool[Array, "batch lookback channels"] | None = None
    times: Int[Array, "batch steps"] | None = None
    covariates: Float[Array, "batch steps features"] | None = None
    calendar: Int[Array, "batch steps 2"] | None = None
    past: Float[Array, "batch lookback past"] | None = None
    embeddings: Float[Array, "batch tokens width"] | None = None
    seeds: UInt32[Array, " batch"] | None = None
    lengths: Int[Array, " batch"] | None = None
    example_mask: Float[Array, " batch"] | None = None
    history_lengths: Int[Array, " batch"] | None = None
    series: Int[Array, " batch"] | None = None
    static: Float[Array, "batch attributes 2"] | None = None
    units: Float[Array, "batch channels 2"] | None = None

    @classmethod
    def from_inputs(cls, inputs: "Batch | Array") -> "Batch":
        """Return `inputs`, or the batch of a bare array of values."""
        return inputs if isinstance(inputs, Batch) else cls(inputs)

    @property
    def is_in_series(self) -> Bool[Any, "#batch lookback"]:
        """Whether each step of the lookback is a row of the series."""
        distances = np.arange(self.values.shape[1], 0, -1)[None]
        return distances > 0 if self.history_lengths is None else distances <= self.history_lengths[:, None]

    def drop_first_steps(self, step_count: int) -> "Batch":
        """Return the batch with a lookback that is `step_count` steps shorter."""
        arrays = {name: getattr(self, name) for name in ("values", "mask", "times", "covariates", "calendar", "past")}
        return self._replace(**{name: array[:, step_count:] for name, array in arrays.items() if array is not None})


class Targets(NamedTuple):
    """The values to forecast. Scores multiply the errors by any `error_weights`, which are 1 outside the test part."""

    values: Float[Array, "batch horizon channels"]
    mask: Bool[Array, "batch horizon channels"] | None
    error_weights: Float[Array, "batch 1 channels"] | None = None


class WindowIndices(NamedTuple):
    """The first target row of each of some windows, and the first row of its series.

    Windows of rows that are not on the devices come already `gathered`, as a batch and its targets.
    """

    origins: Any
    starts: Any
    embeddings: Any = None
    gathered: Any = None


class PanelArrays(NamedTuple):
    """A panel as models see it, in NumPy or on a device. `observed` is None if no value is missing.

    `static` and `units` have an entry for each series, which `series` indexes for each row.
    """

    values: Any
    observed: Any
    times: Any
    covariates: Any
    calendar: Any
    past: Any
    error_weights: Any = None
    series: Any = None
    static: Any = None
    units: Any = None

    @classmethod
    def from_panel(cls, panel: Panel, scaler: Scaler, first_step: int, spec: DataSpec) -> Self:
        """Standardize `panel`, fill its missing values forward, and count its times from `first_step`."""
        values = scaler.standardize(panel)
        is_observed = ~np.isnan(values[:, : spec.channels])
        for column in np.flatnonzero(np.isnan(values).any(0)):
            source_rows = np.where(np.isnan(values[:, column]), 0, np.arange(len(values)))
            source_rows[panel.bounds[:-1]] = panel.bounds[:-1]
            # Before a column's first value nothing can be carried forward, so it takes its training mean.
            values[:, column] = np.nan_to_num(values[np.maximum.accumulate(source_rows), column])
        targets, past, future = map(np.ascontiguousarray, np.split(values, np.cumsum([spec.channels, spec.past]), 1))
        series_indices = np.arange(len(panel.ids), dtype=np.int32)
        return cls(
            values=targets,
            observed=None if is_observed.all() else is_observed,
            times=(panel.calendar.get_step_indices(panel.times) - first_step).astype(np.int32),
            covariates=future if spec.future else None,
            calendar=compute_calendar_slots(panel.calendar, panel.times) if spec.calendar else None,
            past=past if spec.past else None,
            series=series_indices.repeat(panel.lengths) if spec.static or spec.has_units else None,
            static=panel.static if spec.static else None,
            units=scaler.stack_units(spec.channels) if spec.has_units else None,
        )

    def require_bounded_values(self, channels: tuple[str, ...]) -> None:
        """Raise `JaxtsError` if a value of one of the `channels` is too large to square in float32."""
        if (is_extreme := np.abs(self.values).max(0) > _MAX_STANDARDIZED_VALUE).any():
            raise JaxtsError(
                f"Column {channels[is_extreme.argmax()]!r} has a value more than 1e15 deviations from its mean. "
                "Correct it, or name it in data.missing."
            )

    @property
    def has_target(self) -> Bool[np.ndarray, " rows"]:
        """Whether any target is observed in each row."""
        return np.ones(len(self.values), bool) if self.observed is None else self.observed.any(1)

    def gather(self, indices: WindowIndices, lookback: int, horizon: int) -> tuple[Batch, Targets]:
        """Return the windows at `indices`. A lookback that starts before its series repeats the first row."""
        if indices.gathered is not None:
            return indices.gathered
        origins = indices.origins[:, None]
        rows = (origins + np.arange(-lookback, horizon, dtype=np.int32)).clip(indices.starts[:, None], None)
        lookback_rows = rows[:, :lookback]
        horizon_rows = rows[:, lookback:]

        def take_rows(array: Any, rows: Any) -> Any:
            return None if array is None else array.take(rows, axis=0, mode="clip")

        series = take_rows(self.series, indices.starts)
        batch = Batch(
            values=take_rows(self.values, lookback_rows),
            mask=take_rows(self.observed, lookback_rows),
            times=take_rows(self.times, rows),
            covariates=take_rows(self.covariates, rows),
            calendar=take_rows(self.calendar, rows),
            past=take_rows(self.past, lookback_rows),
            embeddings=indices.embeddings,
            history_lengths=(indices.origins - indices.starts).clip(0, lookback),
            series=series,
            static=take_rows(self.static, series),
            units=take_rows(self.units, series),
        )
        targets = Targets(
            values=take_rows(self.values, horizon_rows),
            mask=take_rows(self.observed, horizon_rows),
            error_weights=take_rows(self.error_weights, origins),
        )
        return batch, targets


@dataclass(frozen=True, eq=False)
class Windows:
    """Some windows of a panel. `embeddings` maps their origins to vectors, which are read only when needed."""

    origins: Int64[np.ndarray, " windows"]
    bounds: Int64[np.ndarray, " series_and_one"]
    embeddings: Callable[[np.ndarray], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def series(self) -> Int64[np.ndarray, " windows"]:
        """The index of each window's series."""
        return np.searchsorted(self.bounds, self.origins) - 1

    def select(self, indices: np.ndarray | slice) -> "Windows":
        """Return the windows at `indices`."""
        return Windows(self.origins[indices], self.bounds, self.embeddings)

    def sample_windows(self, max_count: int) -> "Windows":
        """Return at most `max_count` of the windows, evenly distributed."""
        return self if len(self) <= max_count else self.select(sample_indices(len(self), max_count))

    def take(self, indices: np.ndarray) -> WindowIndices:
        """Return what a compiled call needs to gather the windows at `indices`."""
        windows = self.select(indices)
        embeddings = self.embeddings(windows.origins) if self.embeddings else None
        return WindowIndices(windows.origins.astype(np.int32), self.bounds[windows.series].astype(np.int32), embeddings)


def sample_indices(length: int, max_count: int) -> Int64[np.ndarray, " samples"]:
    """Return indices below `length` that are evenly distributed, but have no fixed stride that a season could match."""
    offsets = np.random.default_rng(0).random(max_count)
    return np.unique(((np.arange(max_count) + offsets) * length / max_count).astype(int))
