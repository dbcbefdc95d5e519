"""TimeCMA: the module, its layers, and the hooks that feed it prompts."""

from jaxts.models.timecma.config import TimeCMAConfig
from jaxts.models.timecma.model import TimeCMA

__all__ = ["TimeCMA", "TimeCMAConfig"]
