"""A detector's settings that follow from its training rows."""

import numpy as np

from jaxts.data.panel import Panel
from jaxts.errors import JaxtsError
from jaxts.tasks.detection.config import DetectionConfig

_MIN_ROWS = 40
_MAX_WINDOW_VALUES = 2**17


def resolve_defaults(config: DetectionConfig, panel: Panel) -> DetectionConfig:
    """Return `config` with every default resolved for the training rows in `panel`.

    Raises:
        JaxtsError: If there are too few rows, or the lookback is too long for them.
    """
    row_count = int(panel.lengths.max())
    channel_count = len(panel.channels)
    if row_count < _MIN_ROWS or np.isfinite(panel.values).any(1).sum() < _MIN_ROWS:
        raise JaxtsError(f"Learning what is normal takes a series of at least {_MIN_ROWS} rows. Give more rows.")
    max_lookback = min(row_count // 2, _MAX_WINDOW_VALUES // channel_count)
    data = config.data.with_defaults(lookback=min(config.data.lookback, row_count // 8, max_lookback))
    if data.lookback > max_lookback:
        raise JaxtsError(
            f"With {row_count:,} rows of {channel_count:,} channels, data.lookback can be at most {max_lookback:,}."
        )
    model = config.model.resolve_sizes(data.lookback)
    train = config.train.with_defaults(**model.get_pretraining_requirements(data.lookback).training_defaults)
    return config.model_copy(update={"data": data, "model": model, "train": train})
