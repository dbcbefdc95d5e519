"""Converting the numbers that a report draws to JSON."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from jaxts.models.diagnostics import Diagnostic, ScalarDiagnostics


def encode_array(array: np.ndarray) -> str:
    """Return the bytes of `array` in row-major order, as Base64."""
    return base64.b64encode(array.tobytes()).decode()


def serialize_diagnostics(diagnostics: dict[str, Diagnostic]) -> dict[str, Any]:
    """Return the fields of each of a model's `diagnostics`, by title."""
    return {
        title: diagnostic._asdict()
        | ({} if isinstance(diagnostic, ScalarDiagnostics) else {"values": serialize_values(diagnostic.values)})
        for title, diagnostic in diagnostics.items()
    }


def serialize_times(times: pd.Index) -> list[Any]:
    """Return `times` as ISO strings in local time, or as step numbers."""
    if isinstance(times, pd.DatetimeIndex):
        return np.datetime_as_string(times.tz_localize(None).to_numpy()).tolist()
    return times.tolist()


def serialize_values(values: np.ndarray) -> list[Any]:
    """Return `values` as nested lists, with None where they are not finite."""
    return np.where(np.isfinite(values), values.astype(object), None).tolist()  # type: ignore[call-overload]
