"""GPT4MTS: frozen GPT-2 reads patches of a series, after a soft prompt made of each step's text."""

from jaxts.models.gpt4mts.config import GPT4MTSConfig
from jaxts.models.gpt4mts.model import GPT4MTS

__all__ = ["GPT4MTS", "GPT4MTSConfig"]
