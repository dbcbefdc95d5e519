"""Classifiers of events at irregular times."""

from jaxts.models.events.config import EVENT_MODELS
from jaxts.models.events.lstm import EventLSTM

__all__ = ["EVENT_MODELS", "EventLSTM"]
