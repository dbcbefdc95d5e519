"""A linear forecast from a window and its latest text, fitted in closed form."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts.models.baselines import Linear
from jaxts.models.variables import FROZEN

_PENALTIES = np.r_[1e12, 10.0 ** np.arange(-3, 3)]  # The first leaves the text out.
_HOLDOUT_FRACTION = 0.25
# At each step of the horizon the share, and then the text, must lower the error on later windows by this much.
_MIN_GAIN = 0.02


class Shortcut(nn.Module):
    """The linear model's forecast, of which each channel and step keeps a share, plus a frozen map of the text."""

    horizon: int

    @nn.compact
    def __call__(
        self, values: Float[Array, "batch lookback channels"], text: Float[Array, "batch width"] | None
    ) -> Float[Array, "batch horizon channels"]:
        forecast = Linear(self.horizon, name="linear")(values)
        shape = forecast.shape[1:]
        text = jnp.zeros((len(values), 1)) if text is None else text
        share = self.variable(FROZEN, "share", jnp.ones, shape).value
        bias = self.variable(FROZEN, "bias", jnp.zeros, shape).value
        weight = self.variable(FROZEN, "weight", jnp.zeros, (text.shape[1], *shape)).value
        mean = self.variable(FROZEN, "mean", jnp.zeros, text.shape[1:]).value
        return share * forecast + jnp.tensordot(text - mean, weight, 1, precision="highest") + bias


def fit_text_effects(
    texts: Float[np.ndarray, "windows width"],
    forecast: Float[np.ndarray, "windows horizon channels"],
    actual: Float[np.ndarray, "windows horizon channels"],
) -> dict[str, np.ndarray]:
    """Return the frozen variables of a `Shortcut`, from training windows in time order.

    Their last quarter selects each step's penalty. A random holdout would not do: a text reveals its date, and so its
    neighbors' targets.

    Args:
        texts: The embedding of each window's latest text.
        forecast: The linear model's forecasts.
        actual: The targets.
    """
    mean = texts.mean(0)
    inputs = (texts - mean).astype(np.float64)
    fitted = slice(max(1, int(len(texts) * (1 - _HOLDOUT_FRACTION))))
    holdout = slice(fitted.stop, None)
    trial = _TextRegression(inputs[fitted], forecast[fitted], actual[fitted])
    errors = [np.square(actual - forecast)[holdout].sum((0, 2))]
    for penalty in _PENALTIES:
        share, weight, bias = trial.solve(np.full(actual.shape[1], penalty))
        prediction = share * forecast[holdout] + np.tensordot(inputs[holdout], weight, 1) + bias
        errors.append(np.square(prediction - actual[holdout]).sum((0, 2)))
    best_indices = np.argmin(np.array(errors) * (1 + _MIN_GAIN) ** np.arange(len(errors)).clip(max=2)[:, None], 0)
    share, weight, bias = _TextRegression(inputs, forecast, actual).solve(_PENALTIES[best_indices - 1])
    is_used = (best_indices > 0)[:, None]
    frozen = {"share": np.where(is_used, share, 1), "weight": weight * is_used, "bias": bias * is_used, "mean": mean}
    return {name: array.astype(np.float32) for name, array in frozen.items()}


class _TextRegression:
    """Regresses each step and channel on the text, with a penalty, and on its linear forecast, without one."""

    def __init__(self, inputs: np.ndarray, forecast: np.ndarray, actual: np.ndarray) -> None:
        arrays = inputs, forecast, actual - forecast
        self._means = [array.mean(0) for array in arrays]
        inputs, forecast, errors = (array - mean for array, mean in zip(arrays, self._means, strict=True))
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(inputs.T @ inputs)
        components = (inputs @ self._eigenvectors).T
        self._forecast = np.tensordot(components, forecast, 1)
        self._errors = np.tensordot(components, errors, 1)
        self._square_sum = np.square(forecast).sum(0)
        self._cross_sum = (forecast * errors).sum(0)

    def solve(self, penalties: Float[np.ndarray, " horizon"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inverse = 1 / (self._eigenvalues[:, None, None] + penalties[:, None] * self._eigenvalues.mean() + 1e-6)
        square_sum = self._square_sum - (self._forecast * inverse * self._forecast).sum(0)
        cross_sum = self._cross_sum - (self._forecast * inverse * self._errors).sum(0)
        share_change = cross_sum / (square_sum + 1e-3 * self._square_sum + 1e-9)
        weight = np.tensordot(self._eigenvectors, inverse * (self._errors - share_change * self._forecast), 1)
        text_mean, forecast_mean, error_mean = self._means
        return 1 + share_change, weight, error_mean - share_change * forecast_mean - np.tensordot(text_mean, weight, 1)
