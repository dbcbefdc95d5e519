"""The Python interface."""

from pathlib import Path
from typing import Any

from jaxts.api.backtesting import backtest
from jaxts.api.forecasting import Forecaster, fit
from jaxts.api.tasks import Classifier, Detector, classify, detect
from jaxts.runs.results import read_results
from jaxts.runs.saved_models import load_predictor
from jaxts.runtime.devices import configure_jax
from jaxts.runtime.paths import as_path
from jaxts.runtime.user_objects import create_reference

__all__ = ["Classifier", "Detector", "Forecaster", "backtest", "classify", "detect", "fit", "load"]

_MODEL_CLASSES: dict[str, Any] = {"forecast": Forecaster, "classify": Classifier, "detect": Detector}


def load(
    path: str | Path, *, trust_code: bool = False, model: type | str | None = None
) -> Forecaster | Classifier | Detector:
    """Open the directory of a `save`, or of any command that trains.

    Args:
        path: The directory, on a disk or in a bucket.
        trust_code: Run the model's Python module although this user did not train that source on this machine.
        model: The user's module class or its import path, if it was defined in a notebook or a script, or has moved.

    Raises:
        JaxtsError: If there is no intact model, or if its module is not trusted or has changed since training.
    """
    configure_jax()
    directory = as_path(path)
    predictor = load_predictor(
        directory, trust_code, None if model is None else create_reference(model, is_shared=False)
    )
    return _MODEL_CLASSES[predictor.config.task](read_results(directory, predictor))
