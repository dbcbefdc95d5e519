"""The kinds of figures that a model can give the report to draw."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Heatmap(NamedTuple):
    """A matrix, such as attention weights, with any labels for its rows and columns. One row is drawn as bars."""

    values: np.ndarray
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()


class Scatter(NamedTuple):
    """Points as [points, 2], with any group for each."""

    values: np.ndarray
    groups: tuple[str, ...] = ()


class Periods(NamedTuple):
    """The length and the strength of each period as [periods, 2], the strong ones first, and a label for each."""

    values: np.ndarray
    labels: tuple[str, ...]


class ScalarDiagnostics(NamedTuple):
    """Named numbers, None where one is not defined, with a sentence on how to read them."""

    values: Mapping[str, Any]
    explanation: str = ""


Diagnostic = Heatmap | Scatter | Periods | ScalarDiagnostics
