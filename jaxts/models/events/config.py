"""The settings of the classifiers of events."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array
from pydantic import Field, NonNegativeFloat

from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.layers.time2vec import Activation, Frequencies, Time2Vec
from jaxts.models.classifiers import ClassifierConfig, FindProbeErrors
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.events.clock_unit import ClockUnit
from jaxts.models.events.lstm import EventLSTM
from jaxts.models.events.timing import Timing
from jaxts.models.periods import describe_learned_periods, format_seconds
from jaxts.models.protocols import ModelRequirements
from jaxts.models.variables import Variables

_MAX_EVENTS = 100_000
# The clock's periods start nearly right and must hold long after the training events, so they move this much slower.
_CLOCK_SLOWDOWN = 16


class EventsConfig(ClassifierConfig):
    """The fields of `Time2Vec`. With `clock`, sines also start at the periods in which the classes differ.

    `timing` is set from the training events.
    """

    periodic: int = Field(default=32, ge=1, le=4096)
    activation: Activation = "sin"
    frequencies: Frequencies = "logarithmic"
    learned: bool = True
    linear: bool = True
    clock: bool = True
    timing: Timing | None = None

    def resolve_defaults(self, cases: SeriesDataset) -> Self:
        if cases.lengths.max() > _MAX_EVENTS:
            raise JaxtsError(
                f"A series has {cases.lengths.max():,} events, and the limit is {_MAX_EVENTS:,}. Split it."
            )
        return self.model_copy(update={"timing": Timing.from_cases(cases, self.clock)})

    def get_requirements(self, cases: SeriesDataset) -> ModelRequirements:
        batch_size = 32 if len(cases) < 4000 else 128
        training_defaults = {
            "batch_size": batch_size,
            "steps_per_epoch": int(np.clip(len(cases) // batch_size, 20, 200)),
            "learning_rate": 5e-3,
            "epochs": 50,
            "patience": 10,
            "decay": 0.97,
            "clip": 1.0,
        }
        return ModelRequirements(int(cases.lengths.max()), training_defaults=training_defaults)

    @property
    def time_origin(self) -> float:
        return self._get_timing().origin

    def compute_times(self, cases: SeriesDataset) -> np.ndarray:
        return self._get_timing().compute_times(cases)

    def compute_example_times(self, times: Array) -> Array:
        return self._get_timing().compute_example_times(times)

    def _get_timing(self) -> Timing:
        assert self.timing, "resolve_defaults sets the timing"
        return self.timing

    def _build_time2vec(self, span: float, **overrides: Any) -> Time2Vec:
        fields = self.model_dump(include={"periodic", "activation", "frequencies", "learned", "linear"})
        return Time2Vec(**fields | overrides, span=span)

    def _describe_periods(self, title: str, layer: Time2Vec, params: Any, weights: np.ndarray) -> dict[str, Diagnostic]:
        """`weights` has a row for each of the layer's outputs, and perhaps more after those."""
        if self.activation in ("tanh", "sigmoid", "relu"):
            return {}
        timing = self._get_timing()

        def format_period(period: float) -> str:
            duration = period * timing.unit
            return format_seconds(duration) if timing.dated else f"{duration:,.4g}".replace("e+0", "e")

        waves = layer.compute_waves(params)
        weights = weights[layer.linear :][: layer.periodic]
        return describe_learned_periods(title, waves, weights, layer.span or 1, timing.whole_steps, format_period)


class LSTMConfig(EventsConfig):
    """The fields of `EventLSTM`. The name chooses the cell."""

    name: str = "lstm"
    width: int = Field(default=64, ge=1, le=8192)
    time: Literal["time2vec", "raw"] = "time2vec"
    gaps: bool = True
    readout: Literal["mean", "last"] = "mean"

    def build_module(self, class_count: int, compute_dtype: DTypeLike = jnp.float32) -> EventLSTM:
        timing = self._get_timing()
        elapsed = clock = None
        if self.time == "time2vec":
            elapsed = self._build_time2vec(timing.length)
        if self.time == "time2vec" and timing.periods:
            span = _CLOCK_SLOWDOWN * timing.span
            clock = self._build_time2vec(span, periodic=2 * len(timing.periods), periods=timing.periods, linear=False)
        cell: Any = self.name
        mean = self.readout == "mean"
        return EventLSTM(
            class_count, cell, self.width, timing.length, elapsed, clock, self.gaps, mean, dtype=compute_dtype
        )

    def compute_diagnostics(
        self, variables: Variables, batch: Batch, labels: Sequence[str], find_errors: FindProbeErrors
    ) -> dict[str, Diagnostic]:
        module = self.build_module(1)
        params = variables["params"]["inputs"]
        diagnostics: dict[str, Diagnostic] = {}
        if module.clock:
            weights = params["time"][self.linear + self.periodic :]
            diagnostics |= self._describe_periods(
                "Learned periods of the clock", module.clock, params["clock"], weights
            )
        if module.elapsed:
            title = "Learned periods of the time since the first event"
            diagnostics |= self._describe_periods(title, module.elapsed, params["elapsed"], params["time"])
        return diagnostics


class ClockUnitConfig(EventsConfig):
    """The fields of `ClockUnit`."""

    name: str = "time2vec"
    frequencies: Frequencies = "even"
    sparsity: NonNegativeFloat = 0.005

    def build_module(self, class_count: int, compute_dtype: DTypeLike = jnp.float32) -> ClockUnit:
        timing = self._get_timing()
        clock = self._build_time2vec(timing.span, periods=timing.periods)
        return ClockUnit(class_count, clock, self.sparsity, dtype=compute_dtype)

    def compute_diagnostics(
        self, variables: Variables, batch: Batch, labels: Sequence[str], find_errors: FindProbeErrors
    ) -> dict[str, Diagnostic]:
        params = variables["params"]
        weights = params["head"]["weight"].T
        centered_weights = weights - weights.mean(1)[:, None]
        return self._describe_periods("Learned periods", self.build_module(1).clock, params["clock"], centered_weights)


EVENT_MODELS: dict[str, type[ClassifierConfig]] = {
    "lstm": LSTMConfig,
    "tlstm1": LSTMConfig,
    "tlstm3": LSTMConfig,
    "time2vec": ClockUnitConfig,
}
