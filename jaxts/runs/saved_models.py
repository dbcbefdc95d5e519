"""Converting each task's predictor to and from a `StoredModel`. The keys here are a stored format."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.covariate_scaling import CovariateUnits
from jaxts.data.panel import Panel, decode_times, encode_times
from jaxts.data.panel_scaling import PanelScaler
from jaxts.data.scaling import Scaler
from jaxts.data.windows import DataSpec
from jaxts.errors import JaxtsError
from jaxts.evaluation.calibration import Calibration
from jaxts.evaluation.error_scale import Support
from jaxts.evaluation.probes import Probe
from jaxts.models.baselines import ExponentialMeanConfig
from jaxts.models.covariates import CovariatesConfig
from jaxts.models.custom import CustomConfig
from jaxts.models.distributions import HeadConfig
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import remove_pretrained
from jaxts.runs.storage import StoredModel, read_stored_model, write_stored_model
from jaxts.runs.user_modules import replace_user_module, verify_user_module
from jaxts.tasks.classification.predictor import ClassificationPredictor
from jaxts.tasks.classification.series_model import SeriesModel
from jaxts.tasks.detection.predictor import DetectionPredictor
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.ensemble import BlendConfig
from jaxts.tasks.forecasting.predictor import ForecastPredictor

Predictor = ForecastPredictor | ClassificationPredictor | DetectionPredictor


def save_predictor(predictor: Predictor, directory: Path) -> None:
    """Save `predictor` in `directory`, replacing any other model atomically."""
    if isinstance(predictor, ForecastPredictor):
        stored = _store_forecaster(predictor)
    elif isinstance(predictor, ClassificationPredictor):
        stored = _store_classifier(predictor)
    else:
        stored = _store_detector(predictor)
    stored.arrays["schema"] = predictor.schema.to_arrays()
    write_stored_model(directory, predictor.config, predictor.conventions, stored)


def load_predictor(directory: Path, trust_code: bool = False, module: str | None = None) -> Predictor:
    """Load the saved model of any task, ready to predict.

    Args:
        directory: The directory of a run or of a saved model.
        trust_code: Run a user's module although this user did not train that source on this machine.
        module: A reference to the user's module class, in place of the saved one.

    Raises:
        JaxtsError: If there is no intact model, or its module is not trusted, not available or not the trained one.
    """
    stored = read_stored_model(directory)
    predictor = _restore_predictor(stored)
    if isinstance(predictor, ForecastPredictor) and isinstance(predictor.config.model, CustomConfig):
        if module:
            return replace_user_module(predictor, module, stored.arrays.get("reference_forecast"))
        return verify_user_module(predictor, trust_code)
    if module:
        raise JaxtsError(f"{directory} holds the built-in model {predictor.config.model.name}. Leave `model` out.")
    return predictor


def read_predictor(directory: Path) -> Predictor:
    """Read the saved model in `directory` for its weights and settings, without running or trusting a user's module."""
    return _restore_predictor(read_stored_model(directory))


def _restore_predictor(stored: StoredModel) -> Predictor:
    restorers = {"forecast": _restore_forecaster, "classify": _restore_classifier, "detect": _restore_detector}
    return restorers[stored.config.task](stored)  # type: ignore[return-value]


def _store_forecaster(predictor: ForecastPredictor) -> StoredModel:
    panel = predictor.recent
    scaler = predictor.scaler
    times, time_zone = encode_times(panel.times)
    arrays = {
        "scaler": vars(scaler.scaler),
        "is_constant": scaler.is_constant,
        "covariate_units": scaler.covariate_units and vars(scaler.covariate_units),
        "covariate_range": scaler.covariate_range,
        "calibration": vars(predictor.calibration),
        "support": predictor.support and predictor.support._asdict(),
        "static": panel.static,
        "recent": {"values": panel.values, "bounds": panel.bounds, "times": times},
        "variables": remove_pretrained(predictor.variables) or None,
        "reference_forecast": predictor.predict().points if isinstance(predictor.config.model, CustomConfig) else None,
    }
    metadata = {
        "model": predictor.model.model_dump(mode="json"),
        "shape": predictor.spec._asdict(),
        "first_step": predictor.first_step,
        "channels": panel.channels,
        "ids": panel.ids,
        "known_text": None if panel.known_text is None else panel.known_text.tolist(),
        "frequency": panel.calendar.to_dict(),
        "time_zone": time_zone,
    }
    return StoredModel(metadata, {name: value for name, value in arrays.items() if value is not None})


def _restore_forecaster(stored: StoredModel) -> ForecastPredictor:
    metadata, arrays = stored
    sizes = metadata["shape"]
    spec = DataSpec(**sizes | {key: tuple(sizes.get(key, ())) for key in ("calendar", "periods", "static")})
    scaler = PanelScaler(
        Scaler(**arrays["scaler"]),
        is_constant=arrays.get("is_constant"),
        covariate_units=CovariateUnits(**arrays["covariate_units"]) if "covariate_units" in arrays else None,
        covariate_range=arrays.get("covariate_range"),
    )
    calendar = Calendar.from_dict(metadata["frequency"])
    known_text = metadata.get("known_text")
    recent = Panel(
        values=arrays["recent"]["values"],
        channels=tuple(metadata["channels"]),
        ids=tuple(metadata["ids"]),
        bounds=arrays["recent"]["bounds"],
        times=decode_times(arrays["recent"]["times"], metadata["time_zone"], calendar),
        calendar=calendar,
        known_text=known_text and np.array(known_text, object),
        conventions=stored.conventions,
        schema=stored.schema,
        static=arrays.get("static"),
    )
    calibration = arrays["calibration"]
    return ForecastPredictor(
        config=stored.config,
        model=_parse_fitted_model(metadata["model"], allows_user_module=isinstance(stored.config.model, CustomConfig)),
        spec=spec,
        variables=arrays.get("variables", {}),
        scaler=scaler,
        first_step=metadata["first_step"],
        calibration=Calibration(**calibration)
        if "weights" in calibration
        else Calibration.from_format_1(**calibration),
        recent=recent,
        support=Support(**arrays["support"]) if "support" in arrays else None,
    )


def _parse_fitted_model(keys: dict[str, Any], allows_user_module: bool) -> ModelConfig:
    """Wrappers and some members of a blend are not in the list of models, since no configuration names them."""
    if keys["name"] == "covariates":
        return CovariatesConfig(inner=_parse_fitted_model(keys["inner"], allows_user_module))
    if keys["name"] == "head":
        return HeadConfig(inner=_parse_fitted_model(keys["inner"], allows_user_module), head=keys["head"])
    if keys["name"] == "exponential_mean":
        return ExponentialMeanConfig(**keys)
    if keys["name"] == "blend":
        members = tuple(_parse_fitted_model(member, False) for member in keys["members"])
        return BlendConfig(members=members, weights=keys["weights"])
    model = ForecastConfig.parse_model(keys)
    if isinstance(model, CustomConfig) and not allows_user_module:  # It would run without being verified.
        raise JaxtsError(f"model.json names the module {model.name}, but its configuration does not. It is damaged.")
    return model


def _store_classifier(predictor: ClassificationPredictor) -> StoredModel:
    arrays = {"variables": predictor.variables}
    if predictor.probe:
        arrays["probe"] = vars(predictor.probe)
    if predictor.channels:
        arrays["scaler"] = vars(predictor.network.scaler)
    metadata = {
        "channels": predictor.channels,
        "classes": predictor.classes,
        "dated": predictor.is_dated,
        "step": predictor.step,
    }
    return StoredModel(metadata, arrays)


def _restore_classifier(stored: StoredModel) -> ClassificationPredictor:
    metadata, arrays = stored
    scaler = Scaler(**arrays["scaler"]) if metadata["channels"] else Scaler(*np.zeros((2, 1, 0)))
    return ClassificationPredictor(
        config=stored.config,
        network=SeriesModel(stored.config.model, len(metadata["classes"]), scaler, arrays["variables"]),
        probe=Probe(**arrays["probe"]) if "probe" in arrays else None,
        channels=tuple(metadata["channels"]),
        classes=tuple(metadata["classes"]),
        is_dated=metadata["dated"],
        step=metadata["step"],
        conventions=stored.conventions,
        schema=stored.schema,
    )


def _store_detector(predictor: DetectionPredictor) -> StoredModel:
    metadata = {
        "channels": predictor.channels,
        "ids": predictor.ids,
        "frequency": predictor.calendar.to_dict(),
        "threshold": predictor.threshold,
    }
    arrays = {"variables": predictor.variables, "scaler": vars(predictor.scaler), "settling": predictor.warmup_factors}
    return StoredModel(metadata, arrays)


def _restore_detector(stored: StoredModel) -> DetectionPredictor:
    metadata, arrays = stored
    return DetectionPredictor(
        config=stored.config,
        variables=arrays["variables"],
        scaler=Scaler(**arrays["scaler"]),
        channels=tuple(metadata["channels"]),
        ids=tuple(metadata["ids"]),
        calendar=Calendar.from_dict(metadata["frequency"]),
        threshold=metadata["threshold"],
        warmup_factors=arrays["settling"],
        conventions=stored.conventions,
        schema=stored.schema,
    )
