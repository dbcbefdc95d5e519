"""An encoder's features, as a table."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pandas as pd

from jaxts.data.panel import Panel
from jaxts.data.windows import Batch, PanelArrays, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.mapping import ExampleMapper
from jaxts.models.variables import FEATURES, Variables, collect_intermediates

_MAX_FEATURE_VALUES = 2**28


def build_feature_frame(key_columns: dict[str, Any], features: np.ndarray) -> pd.DataFrame:
    """Return `key_columns`, followed by the flattened `features` as f0, f1 and so on."""
    feature_columns = pd.DataFrame(features.reshape(len(features), -1), copy=False).add_prefix("f")
    return pd.concat([pd.DataFrame(key_columns), feature_columns], axis=1)


def get_key_columns(panel: Panel, row_indices: np.ndarray) -> dict[str, Any]:
    """Return the `unique_id` and the `ds` of some rows of `panel`."""
    series_indices = np.searchsorted(panel.bounds, row_indices, "right") - 1
    return {"unique_id": np.array(panel.ids, object)[series_indices], "ds": panel.times[row_indices]}


def _compute_features(module: nn.Module, variables: Variables, batch: Batch) -> jax.Array:
    features = collect_intermediates(module.apply(variables, batch, mutable="intermediates")[1], FEATURES)
    if not features:
        raise JaxtsError("This model is no encoder. Give a run of classify or detect, or of --model btsf.")
    return features[0].reshape(len(batch.values), -1)


class WindowEncoder:
    """Computes the features that `module` sows for windows. It encodes each as `series_per_window` series."""

    def __init__(self, module: nn.Module, lookback: int, horizon: int = 0, series_per_window: int = 1) -> None:
        def gather_batch(rows: PanelArrays, examples: Any) -> Batch:
            return rows.gather(examples, lookback, horizon)[0]

        self._module = module
        self._gather_batch = gather_batch
        self._mapper = ExampleMapper(module, gather_batch, lookback * series_per_window, _compute_features)

    def __call__(self, variables: Variables, rows: PanelArrays, windows: Windows) -> np.ndarray:
        return self._mapper(variables, rows, windows)

    def encode_rows(
        self, variables: Variables, panel: Panel, rows: PanelArrays, row_indices: np.ndarray
    ) -> pd.DataFrame:
        """Return, for each of the `row_indices` of `panel`, the features of the window that ends with that row.

        Raises:
            JaxtsError: If the table would exceed the limit on its size.
        """
        windows = Windows(row_indices + 1, panel.bounds)
        example = self._gather_batch(rows, windows.take(np.arange(1)))
        feature_count = jax.eval_shape(partial(_compute_features, self._module), variables, example).size
        if feature_count * len(row_indices) > _MAX_FEATURE_VALUES:
            raise JaxtsError(
                f"{len(row_indices):,} rows of {feature_count:,} features are more than the limit of "
                f"{_MAX_FEATURE_VALUES:,} values. Encode fewer rows at a time, or only every few with `every`."
            )
        return build_feature_frame(get_key_columns(panel, row_indices), self(variables, rows, windows))
