"""SCINet: its stacks, its tree and its settings."""

from jaxts.models.scinet.config import SCINetConfig
from jaxts.models.scinet.model import SCINet

__all__ = ["SCINet", "SCINetConfig"]
