"""Deep time-series models in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxts.errors import JaxtsError
from jaxts.version import __version__ as __version__

if TYPE_CHECKING:
    from jaxts import layers, models
    from jaxts.api import Classifier, Detector, Forecaster, backtest, classify, detect, fit, load
    from jaxts.api.sweeps import Sweep, sweep
    from jaxts.api.transformer import BTSFEncoder

__all__ = [
    "BTSFEncoder",
    "Classifier",
    "Detector",
    "Forecaster",
    "JaxtsError",
    "Sweep",
    "backtest",
    "classify",
    "detect",
    "fit",
    "layers",
    "load",
    "models",
    "sweep",
]
_APART = {"BTSFEncoder": ".transformer", "Sweep": ".sweeps", "sweep": ".sweeps"}


def __getattr__(name: str) -> Any:
    """JAX is imported only once something needs it."""
    if name in ("layers", "models"):
        return importlib.import_module(f"jaxts.{name}")
    if name in __all__:
        return getattr(importlib.import_module("jaxts.api" + _APART.get(name, "")), name)
    raise AttributeError(f"module 'jaxts' has no attribute {name!r}")
