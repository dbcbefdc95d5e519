"""Time2Vec, and the scaling of times that it needs."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxts import kernels
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule

Activation = Literal["sin", "triangle", "modulo", "tanh", "sigmoid", "relu"]
Frequencies = Literal["logarithmic", "even", "transformer"]

# A change of 1 in a frequency parameter moves its sine by this many turns over the span, in any unit of time.
_TURNS_PER_UNIT = 4.0

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sin": kernels.compute_sine,
    "triangle": lambda turns: 4 * jnp.abs((turns - 0.25) % 1 - 0.5) - 1,
    "modulo": lambda turns: 2 * (turns % 1) - 1,
    "tanh": lambda turns: jnp.tanh(2 * np.pi * turns),
    "sigmoid": lambda turns: nn.sigmoid(2 * np.pi * turns),
    "relu": lambda turns: nn.relu(2 * np.pi * turns),
}


class TimeScale(NamedTuple):
    """An origin and a unit, applied in float64 on the host. Unix seconds in float32 resolve only two minutes."""

    origin: float
    unit: float

    @classmethod
    def of(cls, times: ArrayLike) -> "TimeScale":
        """Take the earliest of the training `times`, numbers or `datetime64`, and the median gap between them."""
        distinct_times = np.unique(_convert_to_numbers(times))
        unit = float(np.median(np.diff(distinct_times))) if len(distinct_times) > 1 else 1.0
        return cls(float(distinct_times[0]), unit)

    def __call__(self, times: ArrayLike) -> np.ndarray:
        return ((_convert_to_numbers(times) - self.origin) / self.unit).astype(np.float32)


def _convert_to_numbers(times: ArrayLike) -> np.ndarray:
    array = np.asarray(times)
    return array.astype("datetime64[us]").astype(np.int64) / 1e6 if array.dtype.kind == "M" else array.astype(float)


class Time2Vec(PrecisionModule):
    """One linear and several periodic functions of time (Kazemi et al., 2019, equation 1), as [..., 1 + periodic].

    Departure from the paper: a parameter is a frequency's change from its initial value. Angles are float32 with any
    `dtype`.

    Attributes:
        periodic: The number of periodic features.
        activation: The periodic function, or one of the paper's alternatives.
        frequencies: How frequencies start: with periods evenly spaced in their logarithm from two gaps to twice the
            span, evenly spaced themselves, or as in a Transformer's position encoding.
        learned: If false, frequencies and phases keep their initial values.
        linear: Whether there is a linear feature.
        gap: The usual time between events.
        span: The length of the training period. If None, it and `gap` are taken from the times that `init` is given.
        periods: Initial periods that are known, each for a sine and a cosine, ahead of the others.
    """

    periodic: int
    activation: Activation = "sin"
    frequencies: Frequencies = "logarithmic"
    learned: bool = True
    linear: bool = True
    gap: float = 1.0
    span: float | None = None
    periods: Sequence[float] = ()

    @nn.compact
    def __call__(self, time: Float[Array, "*batch"]) -> Float[Array, "*batch features"]:
        time = jnp.asarray(time, jnp.float32)[..., None]
        if self.span is None:
            self.param("log_scale", lambda _: jnp.log(_measure_gap_and_span(time)).astype(self.param_dtype))
        if self.learned:
            self.param("frequency", nn.initializers.zeros, (self.periodic,), self.param_dtype)
        self.param("phase", self._initialize_phases)
        frequency, phase = self.compute_waves(self.variables["params"])
        features = _ACTIVATIONS[self.activation](frequency * time + phase)
        if self.linear:
            slope, intercept = self.param("line", lambda _: jnp.array([1, 0], self.param_dtype))
            _, span = self._get_gap_and_span(self.variables["params"])
            features = jnp.concatenate([slope * time / span + intercept, features], axis=-1)
        return features.astype(self.dtype)

    @nn.nowrap
    def compute_waves(self, params: Any) -> tuple[Float[Array, " periodic"], Float[Array, " periodic"]]:
        """Return each sine's frequency, whose inverse is its period, and its phase, both in turns, under `params`."""
        gap, span = self._get_gap_and_span(params)
        known_frequencies = 1 / np.repeat(self.periods, 2)[: self.periodic]
        indices = np.arange(self.periodic - len(known_frequencies))
        if self.frequencies == "even":
            other_frequencies = (indices + 0.5) / (2 * gap * len(indices))
        elif self.frequencies == "transformer":
            other_frequencies = 1e4 ** (-(indices // 2 * 2) / max(1, len(indices))) / (2 * np.pi * gap)
        else:
            other_frequencies = (gap / span) ** ((indices + 0.5) / max(1, len(indices))) / (2 * gap)
        frequency = jnp.concatenate([known_frequencies, other_frequencies])
        frequency += params.get("frequency", 0) * (_TURNS_PER_UNIT / span)
        return frequency, params["phase"] if self.learned else jax.lax.stop_gradient(params["phase"])

    @nn.nowrap
    def _get_gap_and_span(self, params: Any) -> Any:
        if self.span:
            return self.gap, self.span
        return jnp.exp(jax.lax.stop_gradient(params["log_scale"]).astype(jnp.float32))

    @nn.nowrap
    def _initialize_phases(self, key: Array) -> Array:
        indices = np.arange(self.periodic)
        is_paired = (indices < 2 * len(self.periods)) | (self.frequencies == "transformer")
        return jnp.where(is_paired, indices % 2 / 4, uniform(4)(key, (self.periodic,))).astype(self.param_dtype)


def _measure_gap_and_span(time: Array) -> Array:
    gaps = jnp.diff(jnp.sort(time.ravel()), append=time.max())
    gap = jnp.nan_to_num(jnp.nanmedian(jnp.where(gaps > 0, gaps, jnp.nan)), nan=1)
    return jnp.stack([gap, jnp.where(gaps.sum() > gap, gaps.sum(), 1000 * gap)])
