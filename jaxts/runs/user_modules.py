"""Establishing that a user's module is the one that a saved forecaster was trained with."""

from dataclasses import replace
from typing import Any

import numpy as np
from flax.errors import FlaxError

from jaxts.errors import JaxtsError
from jaxts.models.custom import CustomConfig
from jaxts.models.wrappers import get_network, replace_network
from jaxts.tasks.forecasting.predictor import ForecastPredictor

# In standard deviations of the targets. It allows for the reduced precision of accelerators.
_FORECAST_TOLERANCE = 0.03


def verify_user_module(predictor: ForecastPredictor, trust_code: bool) -> ForecastPredictor:
    """Apply `CustomConfig.verify_module` to the module that `predictor` names."""
    return _replace_network(predictor, _get_network(predictor).verify_module(trust_code))


def replace_user_module(
    predictor: ForecastPredictor, reference: str, expected_points: np.ndarray | None
) -> ForecastPredictor:
    """Return `predictor` with the module class that `reference` names.

    Raises:
        JaxtsError: If that class does not reproduce the saved forecast, `expected_points`, or none was saved.
    """
    if expected_points is None:
        raise JaxtsError("This model was saved without a forecast to check another class against. Leave `model` out.")
    keys = _get_network(predictor).model_dump() | {"name": reference}
    predictor = _replace_network(predictor, CustomConfig.model_validate(keys).pin_dependencies())
    problem = f"{reference.rpartition(':')[2]} is not the module that was trained"
    try:
        forecast = predictor.predict()
    except FlaxError as error:
        raise JaxtsError(f"{problem}: {error}") from error
    scale = predictor.scaler.scaler.deviation[forecast.windows.series, None, : predictor.spec.channels]
    difference = np.nanmax(np.abs(forecast.points - expected_points) / scale, initial=0)
    if difference > _FORECAST_TOLERANCE:
        raise JaxtsError(
            f"{problem}: its forecast differs from the saved one by {difference:.2g} standard deviations. Give the "
            "class as it was."
        )
    return predictor


def _get_network(predictor: ForecastPredictor) -> Any:
    return get_network(predictor.model)


def _replace_network(predictor: ForecastPredictor, network: CustomConfig) -> ForecastPredictor:
    return replace(predictor, model=replace_network(predictor.model, network))
