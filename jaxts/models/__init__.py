"""The models, as plain Flax modules, and the list of their configurations."""

from jaxts.models.baselines import LinearConfig, RepeatConfig, SeasonalNaiveConfig
from jaxts.models.btsf import BTSF, BTSFClassifierConfig, BTSFConfig, BTSFDetectorConfig
from jaxts.models.chronos2 import Chronos2, Chronos2Config
from jaxts.models.classifiers import ClassifierConfig
from jaxts.models.dlinear import DLinear, DLinearConfig
from jaxts.models.events import EVENT_MODELS, EventLSTM
from jaxts.models.gpt4mts import GPT4MTS, GPT4MTSConfig
from jaxts.models.mlp import MLPConfig
from jaxts.models.protocols import ModelConfig
from jaxts.models.scinet import SCINet, SCINetConfig
from jaxts.models.timecma import TimeCMA, TimeCMAConfig

__all__ = [
    "BASELINES",
    "BTSF",
    "CLASSIFIERS",
    "DETECTORS",
    "GPT4MTS",
    "MODELS",
    "Chronos2",
    "DLinear",
    "EventLSTM",
    "ModelConfig",
    "SCINet",
    "TimeCMA",
]

BASELINES: dict[str, type[ModelConfig]] = {
    "repeat": RepeatConfig,
    "seasonal_naive": SeasonalNaiveConfig,
    "linear": LinearConfig,
}
MODELS: dict[str, type[ModelConfig]] = {
    "scinet": SCINetConfig,
    "timecma": TimeCMAConfig,
    "gpt4mts": GPT4MTSConfig,
    "btsf": BTSFConfig,
    "chronos2": Chronos2Config,
    "dlinear": DLinearConfig,
    "mlp": MLPConfig,
    **BASELINES,
}
CLASSIFIERS: dict[str, type[ClassifierConfig]] = {"btsf": BTSFClassifierConfig, **EVENT_MODELS}
DETECTORS = {"btsf": BTSFDetectorConfig}
