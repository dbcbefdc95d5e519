"""BTSF as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaxts.data.config import FRAME
from jaxts.data.series_dataset import SeriesDataset
from jaxts.runs.config import build_config
from jaxts.runtime.devices import configure_jax
from jaxts.tasks.classification.series_model import SeriesModel, resolve_defaults
from jaxts.training.loop import solve_problem


class BTSFEncoder(TransformerMixin, BaseEstimator):
    """Learns BTSF's features without labels, and gives one row of them for each series.

    `X` is an array [series, channels, steps] or [series, steps], as in aeon and sktime, or a list of series of unequal
    lengths. NaN is a missing value. `overrides` are any other settings, such as `{"model.loops": 0}`.
    """

    def __init__(
        self, width: int = 64, epochs: int = 3, random_state: int = 0, overrides: Mapping[str, Any] | None = None
    ) -> None:
        self.width, self.epochs, self.random_state, self.overrides = width, epochs, random_state, overrides

    def fit(self, X: Any, y: Any = None) -> Self:
        cases, settings = _cases(X), {"model.width": self.width, "train.epochs": self.epochs, **(self.overrides or {})}
        options = {"source": FRAME, "seed": self.random_state or 0}
        config = resolve_defaults(build_config("classify", "btsf", settings, options), cases)
        configure_jax()
        network = SeriesModel.from_cases(config.model, cases, 0, config.seed)
        training = solve_problem(network.define_problem(cases, None, config.train), config.train, config.seed)
        self.network_ = network.replace_variables(training.variables)
        self.n_channels_ = len(cases.channels)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if len((cases := _cases(X)).channels) != self.n_channels_:
            raise ValueError(f"X has {len(cases.channels)} channels, and the encoder was fitted to {self.n_channels_}.")
        return self.network_(cases)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        count = self.transform(np.zeros((1, self.n_channels_, 2))).shape[1]
        return np.array([f"f{index}" for index in range(count)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _cases(X: Any) -> SeriesDataset:
    series = [
        np.atleast_2d(np.asarray(each, float)).T for each in (X if isinstance(X, list | tuple) else np.asarray(X))
    ]
    if not series:
        raise ValueError("X has no series.")
    for index, each in enumerate(series):
        if each.ndim != 2 or not each.size or each.shape[1] != series[0].shape[1] or np.isinf(each).any():
            raise ValueError(
                f"Series {index} has the shape {each.T.shape}. Expected [channels, steps], with the same channels "
                "in every series, at least one step, and no infinite value."
            )
    return SeriesDataset.from_arrays(series)
