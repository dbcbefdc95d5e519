"""Forecasting: tables in, tables out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import numpy as np
import optax

from jaxts.api.fitted_model import FittedModel, fit_task
from jaxts.data.config import READING_KEYS, get_source_name
from jaxts.data.frame_schema import DataSource, Frame
from jaxts.data.known_text import get_texts_frame
from jaxts.data.messages import UNSEEN_NOTE_PREFIX
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.layers.elementwise_losses import LossFunction
from jaxts.models.custom import USER_SUBTREE, UserModuleAdapter
from jaxts.models.variables import Variables, get_submodule_variables
from jaxts.runtime.config import require_known_keys
from jaxts.tasks.forecasting.figures import build_curves
from jaxts.tasks.forecasting.forecast import DEFAULT_LEVELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Levels = float | Sequence[float] | None


class Forecaster(FittedModel):
    """A fitted forecaster, from `fit` or `load`."""

    @property
    def module(self) -> nn.Module:
        """The Flax module, which maps `build_inputs()` to standardized forecasts [series, horizon, channels].

        With a `head`, a last axis holds the parameters of each distribution.
        """
        return self._module.module if isinstance(self._module, UserModuleAdapter) else self._module

    @property
    def variables(self) -> Variables:
        """The variables of `module`."""
        variables = jax.tree.map(lambda array: array, self._predictor.complete_variables)
        is_adapted = isinstance(self._module, UserModuleAdapter)
        return get_submodule_variables(variables, USER_SUBTREE) if is_adapted else variables

    def build_inputs(self, data: DataSource | None = None, **reading: Any) -> Batch | jax.Array:
        """Return the standardized input of `module` at the end of each series of `data`, or of the fitted table."""
        batch = self._predictor.build_batch(self._predictor.read_recent_rows(data, reading))
        return batch.values if isinstance(self._module, UserModuleAdapter) else batch

    def predict(
        self, data: DataSource | None = None, level: Levels = DEFAULT_LEVELS, quantiles: Levels = None, **reading: Any
    ) -> Frame:
        """Forecast past the end of `data`, or of the fitted table.

        A warning names any series that lacks the values that its forecast needs and is left out, any that borrows its
        history, and any category that was not seen in training.

        Args:
            data: It is read as the fitted table was.
            level: The levels of the intervals, in percent.
            quantiles: The levels of any quantiles, as fractions.
            reading: Other reading options, such as `date_order`, or new `text`.
        """
        require_known_keys(reading, ["data", "level", "quantiles", *READING_KEYS])
        recent = self._predictor.read_recent_rows(data, reading)
        unseen_notes = [note for note in recent.notes if note.startswith(UNSEEN_NOTE_PREFIX)]
        for note in [*unseen_notes, *self._predictor.check_forecastable(recent)]:
            warnings.warn(note, stacklevel=2)
        frame = self._predictor.predict(recent).to_frame(list_levels(level), quantiles=list_levels(quantiles))
        return recent.schema.restore_frame(frame)

    def backtest(self) -> Frame:
        """Return forecasts of the test part, which decided nothing, beside the actual values."""
        return self._predictor.schema.restore_frame(self._result.test_table)

    def plot(self, data: DataSource | None = None) -> "Figure":
        """Draw the forecast past the end of `data`, or of the fitted table, for the first few series and columns."""
        from jaxts.reports import plots

        if data is None:
            return plots.plot_forecasts(self._result.figures["forecast"])
        recent = self._predictor.read_recent_rows(data)
        return plots.plot_forecasts(build_curves(self._predictor.predict(recent), recent))

    @cached_property
    def _module(self) -> nn.Module:
        return self._predictor.model.build_module(self._predictor.spec)


def fit(
    data: DataSource,
    horizon: int,
    *,
    model: str | type[nn.Module] = "auto",
    target: str | Sequence[str] = (),
    loss: str | LossFunction | None = None,
    optimizer: str | optax.GradientTransformation | Callable[..., optax.GradientTransformation] | None = None,
    init: str | Path | Forecaster | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    verbose: bool = False,
    **options: Any,
) -> Forecaster:
    """Fit a model to a table, select and calibrate it on a later part, and backtest it on the last.

    Args:
        data: A pandas or Polars DataFrame, an Arrow table, a path, or the name of a data set.
        horizon: How many steps to forecast.
        model: A model's name, or a Flax module class that maps [batch, lookback, channels] to the forecast.
        target: The columns to forecast; by default all numeric ones that are not covariates.
        loss: "mae", "mse", "huber", or an elementwise function of the standardized forecast and target.
        optimizer: An optimizer's name, an Optax transformation, or a function of `learning_rate` that returns one.
        init: A fitted or saved model to start from. It also supplies the model and the lookback.
        overrides: Any other settings, such as `{"train.epochs": 3}`.
        verbose: Print the progress.
        options: `seed`, `refit`, `head`, and any setting of the data, such as `id`, `future`, `static` or `lookback`.

    Raises:
        JaxtsError: For any error in the data or the settings.
    """
    if isinstance(model, nn.Module):
        raise JaxtsError(
            f"model is an instance; expected its class, {type(model).__name__}. Its fields lookback, horizon and "
            'channels are filled in. Give the others as in overrides={"model.width": 64}.'
        )
    frame = None if isinstance(data, str | Path) else data
    settings = {"source": get_source_name(data), "horizon": horizon, "targets": target}
    settings |= {"loss": loss, "optimizer": optimizer, "init": init} | options
    return Forecaster(
        fit_task("forecast", model, overrides, settings, verbose, frame=frame, texts=get_texts_frame(options))
    )


def list_levels(levels: Levels) -> list[float]:
    """Return one level, several or none as a list."""
    return [] if levels is None else np.atleast_1d(levels).tolist()
