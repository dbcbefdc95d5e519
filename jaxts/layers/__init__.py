"""What several models share."""

from jaxts.layers.instance_norm import InstanceNorm
from jaxts.layers.time2vec import Time2Vec, TimeScale

__all__ = ["InstanceNorm", "Time2Vec", "TimeScale"]
