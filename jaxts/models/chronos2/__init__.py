"""Chronos-2, a pretrained forecaster."""

from jaxts.models.chronos2.architecture import Architecture
from jaxts.models.chronos2.config import Chronos2Config
from jaxts.models.chronos2.model import Chronos2

__all__ = ["Architecture", "Chronos2", "Chronos2Config"]
