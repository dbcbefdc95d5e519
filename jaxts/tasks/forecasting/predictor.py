"""A fitted forecaster, with all that it needs to forecast from any rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxts.data.categories import add_category_channels
from jaxts.data.config import FRAME, READING_KEYS, DataConfig
from jaxts.data.conventions import Conventions
from jaxts.data.disruptions import repair_disruptions
from jaxts.data.frame_schema import DataSource, Frame, FrameSchema
from jaxts.data.known_text import attach_known_text, get_texts_frame
from jaxts.data.messages import format_names
from jaxts.data.panel import Panel
from jaxts.data.panel_scaling import PanelScaler
from jaxts.data.sources import read_source, select_channels
from jaxts.data.windows import Batch, DataSpec, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.calibration import Calibration
from jaxts.evaluation.error_scale import Support
from jaxts.models.distributions import get_head
from jaxts.models.protocols import ModelConfig, ModelRequirements, compute_embeddings, load_pretrained_variables
from jaxts.models.variables import PRETRAINED, Variables
from jaxts.runtime.config import require_known_keys
from jaxts.runtime.devices import create_single_device_mesh
from jaxts.runtime.sharding import replicate_arrays
from jaxts.tasks.encoding import WindowEncoder
from jaxts.tasks.forecasting.borrowing import BorrowedHistory, borrow_history
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.forecast import Forecast
from jaxts.tasks.forecasting.inference import Inference
from jaxts.tasks.forecasting.outputs import ModelOutputs, ScaledTable
from jaxts.tasks.forecasting.recent_rows import (
    check_forecastable,
    find_skipped_series,
    get_required_history_length,
    select_recent_rows,
)

_MAX_NAMED_SERIES = 8
_MEAN_ERROR_PER_DEVIATION = 0.8


class _LastWindows(NamedTuple):
    history: BorrowedHistory
    table: ScaledTable
    windows: Windows


@dataclass(frozen=True, eq=False)
class ForecastPredictor:
    """A fitted forecaster.

    Attributes:
        model: What `config.model` came to, with any covariates and ensemble members.
        first_step: The position of the first training row, from which the module's times count.
        recent: The rows from which it forecasts unless it is given others.
        support: The values that each fitted series can take. Format 1 has none, and so no limits.
    """

    config: ForecastConfig
    model: ModelConfig
    spec: DataSpec
    variables: Variables
    scaler: PanelScaler
    first_step: int
    calibration: Calibration
    recent: Panel
    support: Support | None

    @cached_property
    def complete_variables(self) -> Variables:
        """`variables`, with any pretrained ones."""
        if PRETRAINED in self.variables:
            return self.variables
        return self.variables | load_pretrained_variables(self.model, self.spec)

    @property
    def conventions(self) -> Conventions:
        """What was decided in reading the training data."""
        return self.recent.conventions

    @property
    def schema(self) -> FrameSchema:
        """The types of the training data's ids and times."""
        return self.recent.schema

    def predict(self, recent: Panel | None = None) -> Forecast:
        """Forecast past the last target of each series. The series that `check_forecastable` names are left out."""
        history, table, windows = self._prepare_last_windows(recent or self.recent)
        outputs = self._inference.compute_outputs(self._device_variables, table.rows, windows)
        forecasts = table.describe_forecasts(windows, ModelOutputs.from_head(get_head(self.model), outputs))
        statistics = forecasts.statistics
        # A column that has only ever held one value has no scale against which a network's rounding would be small.
        is_constant = (statistics.deviation == 1) & (statistics.volatility == 0)
        is_constant &= table.rows.values[windows.origins - 1, None] == 0
        forecasts = forecasts._replace(points=np.where(is_constant, 0, forecasts.points))
        forecast = table.build_forecast(windows, forecasts, self.calibration)

        def adjust_scales(scales: np.ndarray) -> np.ndarray:
            scales = np.where(is_constant & (statistics.evidence > 0), 0, scales)
            return np.hypot(scales, _MEAN_ERROR_PER_DEVIATION * history.level_errors[:, None])

        forecast = forecast.replace_arrays(
            points=np.where(is_constant, forecast.distribution.centers, forecast.points),
            lower_scales=adjust_scales(forecast.distribution.lower_scales),
            upper_scales=adjust_scales(forecast.distribution.upper_scales),
        )
        is_skipped = find_skipped_series(history.panel, self.spec)
        if is_skipped.all():  # A run on a table without future rows is still scored, and writes an empty forecast.
            return forecast.replace_arrays(points=np.full_like(forecast.points, np.nan))
        return forecast.select(np.flatnonzero(~is_skipped))

    def check_forecastable(self, recent: Panel) -> list[str]:
        """Return notes on the series of `recent` that are not forecast like the others. See `check_forecastable`."""
        history = borrow_history(recent, self.recent, self.spec)
        names = format_names(list(compress(recent.ids, history.is_new)), _MAX_NAMED_SERIES)
        note = f"Too new to forecast alone, so they borrow from series with similar attributes: the series {names}."
        return check_forecastable(history.panel, self.spec) + [note] * bool(names)

    def build_batch(self, recent: Panel) -> Batch:
        """Return the module's standardized input for a forecast past the end of each series of `recent`."""
        _, table, windows = self._prepare_last_windows(recent)
        indices = windows.take(np.arange(len(windows)))
        return table.rows.gather(indices, self._requirements.input_length, self.spec.horizon)[0]

    def scale_table(self, table: Panel, scaler: PanelScaler) -> ScaledTable:
        """Return `table` under `scaler`."""
        targets = table.select_first_channels(self.spec.channels)
        rows = scaler.build_rows(table, self.first_step, self.spec)
        return ScaledTable(targets, rows, scaler.scaler, self.spec, self.get_support(table))

    def get_support(self, table: Panel) -> Support:
        """Return what fitting showed of the values of each series of `table`. Only its own rows limit a new series."""
        if self.support is None:
            return Support(*np.zeros((2, len(table.ids), self.spec.channels), bool))
        fitted_indices = self.find_fitted_series(table)
        return Support(*(mask[fitted_indices] | (fitted_indices < 0)[:, None] for mask in self.support))

    def encode(self, table: Panel, every: int = 1) -> pd.DataFrame:
        """Return, for `every`th row of `table`, the features of the lookback that ends with it."""
        spec = self.spec
        rows = self.scaler.extend_to(table, self.find_fitted_series(table)).build_rows(table, self.first_step, spec)
        encoder = WindowEncoder(self.model.build_module(spec), spec.lookback, spec.horizon, spec.channels)
        return encoder.encode_rows(self.variables, table, rows, np.arange(0, len(table.values), every))

    def read_data(self, source: DataSource, options: dict[str, Any] | None = None) -> Panel:
        """Read `source` as the training data was read, but for the reading `options`. Columns are matched by name."""
        data_config = self._get_data_config(options or {})
        table = read_source(source, data_config, self.recent.conventions)
        calendar = self.recent.calendar
        if not calendar.has_same_steps(table.calendar):
            raise JaxtsError(
                f"The model was fitted to one value {calendar.describe_steps(table.calendar)}, and this data has one "
                f"{table.calendar.describe_steps(calendar)}. Give data of the same frequency, or fit a new model."
            )
        return self.select_inputs(table, data_config, get_texts_frame(options))

    def select_inputs(self, table: Panel, config: DataConfig, texts: Frame | None = None) -> Panel:
        """Return the model's columns of a `table` as it was read, with any texts that `config` or `texts` give."""
        table = select_channels(add_category_channels(table, self.conventions.categories), self.recent.channels)
        if self.spec.static:
            table = self._complete_static(table)
        return table if self.recent.known_text is None else attach_known_text(table, config, texts)

    def read_recent_rows(self, source: DataSource | None, options: dict[str, Any] | None = None) -> Panel:
        """Return the recent rows of `source`, or else the saved ones with any new texts in `options`."""
        if source is None:
            return self._add_new_texts(options) if options and "text" in options else self.recent
        table = self.read_data(source, options)
        if table.calendar.is_dated and table.calendar.alias == self.recent.calendar.alias:
            table = self._prepend_saved_rows(table)
        row_count = int((table.select_first_channels(self.spec.channels).find_series_ends() - table.bounds[:-1]).max())
        input_length = self._requirements.input_length
        if row_count < input_length and not (self.spec.static or self._requirements.is_general):
            raise JaxtsError(
                f"The model reads the last {input_length:,} steps, and this data has {row_count:,}. Give more rows."
            )
        return self.select_recent_rows(table)

    def select_recent_rows(self, table: Panel, origins: np.ndarray | None = None) -> Panel:
        """Repair `table` as the training data was, and apply `select_recent_rows`."""
        if self.config.data.repairs_disruptions:
            table = repair_disruptions(table, self.spec.channels)
        return select_recent_rows(table, self.model, self.spec, origins)

    def find_fitted_series(self, table: Panel) -> np.ndarray:
        """Return the index of each series of `table` among those that were fitted, or -1."""
        indices = {name: index for index, name in enumerate(self.recent.ids)}
        return np.array([indices.get(name, -1) for name in table.ids])

    def _prepare_last_windows(self, table: Panel) -> _LastWindows:
        history = borrow_history(table, self.recent, self.spec)
        fitted_indices = self.find_fitted_series(table)
        scaler = self.scaler.extend_to(history.panel, np.where(history.is_new, -1, fitted_indices))
        np.copyto(scaler.scaler.deviation[:, : self.spec.channels], history.deviations, where=history.deviations > 0)
        scaled = self.scale_table(history.panel, scaler)
        origins = table.bounds[1:] - self.spec.horizon
        windows = Windows(origins, table.bounds, compute_embeddings(self.model, scaled.targets, origins, self.spec))
        rows = scaled.rows._replace(observed=np.isfinite(scaled.targets.values))  # One program, with or without gaps.
        own_targets = table.select_first_channels(self.spec.channels)
        return _LastWindows(history, scaled._replace(targets=own_targets, rows=rows), windows)

    def _complete_static(self, table: Panel) -> Panel:
        """A fitted series keeps each attribute that the new rows lack."""
        assert self.recent.static is not None
        fitted_indices = self.find_fitted_series(table)
        unknown = np.array([-1, 0], np.float32)
        saved = np.where(fitted_indices[:, None, None] >= 0, self.recent.static[fitted_indices], unknown)
        static = saved if table.static is None else table.static
        return replace(table, static=np.where((static == unknown).all(-1, keepdims=True), saved, static))

    def _get_data_config(self, options: dict[str, Any]) -> DataConfig:
        """A new table of texts replaces the saved one, and leaves any column of text in use."""
        require_known_keys(options, READING_KEYS)
        saved = self.config.data
        data = DataConfig.from_keywords(**saved.model_dump() | {"text_file": None} | options)
        return data.model_copy(update={"text": data.text or saved.text, "text_file": data.text_file or saved.text_file})

    def _add_new_texts(self, options: dict[str, Any]) -> Panel:
        if self.recent.known_text is None:
            raise JaxtsError("This model reads no text. Leave the texts out.")
        data_config = self._get_data_config(options)
        if not DataConfig.from_keywords(source=FRAME, text=options["text"]).text_file:
            raise JaxtsError("Without new rows, `text` must be a table of dated texts. Give the rows too.")
        panel = attach_known_text(self.recent, data_config, get_texts_frame(options))
        text_pairs = zip(np.asarray(panel.known_text), self.recent.known_text, strict=True)
        joined_texts = [new if old in new else old if new in old else f"{new}\n{old}" for new, old in text_pairs]
        return replace(panel, known_text=np.array(joined_texts, object))

    def _prepend_saved_rows(self, table: Panel) -> Panel:
        """Put the saved rows before any short series that continues them."""
        saved = self.recent
        fitted_indices = self.find_fitted_series(table)
        saved_starts = saved.bounds[:-1][fitted_indices]
        get_steps = table.calendar.get_step_indices
        offsets = get_steps(table.times[table.bounds[:-1]]) - get_steps(saved.times[saved_starts])
        is_short = table.lengths < get_required_history_length(self.model, self.spec) + self.spec.horizon + 1
        is_adjacent = (offsets > 0) & (offsets <= saved.lengths[fitted_indices] - self.spec.horizon)
        is_continued = is_short & (fitted_indices >= 0) & is_adjacent
        if not is_continued.any():
            return table
        table = table.slice_around(table.bounds[1:], 0, 0, min_before=table.lengths + offsets * is_continued)
        for series in np.flatnonzero(is_continued):
            saved_rows = saved_starts[series] + np.arange(offsets[series])
            new_rows = table.bounds[series] + np.arange(offsets[series])
            table.values[new_rows] = saved.values[saved_rows]
            if table.known_text is not None and saved.known_text is not None:
                table.known_text[new_rows] = saved.known_text[saved_rows]
        return table

    @cached_property
    def _requirements(self) -> ModelRequirements:
        return self.model.get_requirements(self.spec)

    @cached_property
    def _device_variables(self) -> Variables:
        return replicate_arrays(self.complete_variables, create_single_device_mesh())

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.model, self.spec)
