"""BTSF: one self-supervised encoder for classification, forecasting and anomaly detection."""

from jaxts.models.btsf.classifier import BTSFClassifierConfig
from jaxts.models.btsf.detector import BTSFDetectorConfig
from jaxts.models.btsf.forecaster import BTSFConfig
from jaxts.models.btsf.model import BTSF

__all__ = ["BTSF", "BTSFClassifierConfig", "BTSFConfig", "BTSFDetectorConfig"]
