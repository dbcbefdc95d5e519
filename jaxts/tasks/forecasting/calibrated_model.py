"""A fitted forecaster with the calibration of its errors, and its predictor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxts.evaluation.calibration import Calibration
from jaxts.evaluation.evaluator import ErrorSums
from jaxts.layers.output_heads import PointHead
from jaxts.models.chronos2.head import ArcsinhQuantileHead
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.fitting import FittedModel, ForecastSample, sample_windows
from jaxts.tasks.forecasting.forecast import Forecast
from jaxts.tasks.forecasting.outputs import ScaledTable
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.tasks.forecasting.recent_rows import get_required_history_length, select_recent_rows


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """A `fitted` model, the `calibration` of its errors on the validation part, and their sums."""

    fitted: FittedModel
    calibration: Calibration
    validation_errors: ErrorSums

    @classmethod
    def from_fitted(cls, fitted: FittedModel, config: ForecastConfig) -> Self:
        """Forecast the validation part, and calibrate on it."""
        data = fitted.context.data
        errors, sample = fitted.evaluate_part("validation")
        forecasts = _get_scaled_table(data).describe_forecasts(sample.windows, sample.outputs)
        head = fitted.context.head
        is_median = head == PointHead("mae") or isinstance(head, ArcsinhQuantileHead)
        calibration = Calibration.from_errors(forecasts, sample.actual, data.validation_horizon_count, is_median)
        calibrated = cls(fitted, calibration, errors)
        if not (is_median and config.point == "mean"):
            return calibrated
        # Rare peaks decide the gap between the median and the mean, and the validation part alone has too few.
        windows = fitted.context.windows
        training_windows = windows["train"].sample_windows(data.scored_window_count or len(windows["train"]))
        origins = np.union1d(training_windows.origins, windows["validation"].origins)
        sample = fitted.forecast_windows(sample_windows(replace(training_windows, origins=origins), data.spec))
        forecast = calibrated.build_forecast(sample)
        actual = np.where(np.isnan(sample.actual), np.nan, forecast.actual)
        return replace(calibrated, calibration=calibration.fit_means(forecast.distribution, actual))

    def build_forecast(self, sample: ForecastSample) -> Forecast:
        """Return the forecasts of `sample` in the data's units, with their distributions."""
        table = _get_scaled_table(self.fitted.context.data)
        forecasts = table.describe_forecasts(sample.windows, sample.outputs)
        return table.build_forecast(sample.windows, forecasts, self.calibration)

    def build_predictor(self, config: ForecastConfig, quiet: bool) -> ForecastPredictor:
        """Return the predictor, after any refit that `config` asks for. With `quiet`, that shows no progress."""
        model = self.fitted.context.model
        data = self.fitted.context.data
        spec = data.spec
        variables = self.fitted.refit_variables(quiet) if config.refit else self.fitted.variables
        scaler = data.scaling.refitted if config.refit else data.scaling.scored
        last_rows = data.get_last_rows(get_required_history_length(model, spec), is_repaired=True)
        recent = select_recent_rows(last_rows, model, spec)
        return ForecastPredictor(
            config,
            model,
            spec,
            variables,
            scaler,
            data.first_step,
            self.calibration,
            recent,
            data.find_support(last_rows),
        )


def _get_scaled_table(data: ForecastData) -> ScaledTable:
    return ScaledTable(data.targets, data.rows, data.scaler, data.spec)
