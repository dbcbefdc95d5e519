"""Recurrent networks that classify events by their times and any features."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts import kernels
from jaxts.data.windows import Batch
from jaxts.layers.dense import Dense
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule
from jaxts.layers.time2vec import Time2Vec
from jaxts.models.events.cells import CELLS, CellName
from jaxts.models.events.timing import CLOCK, ELAPSED, GAP, TIME_COLUMN_COUNT

Steps = Float[Array, "steps batch features"]

_OUTPUT_GATE = 2
_FORGET_GATE = 3


class EventInputs(PrecisionModule):
    """Maps events to their terms in the gates, and to any time gates. Its fields are those of `EventLSTM`.

    An LSTM reads time beside the features. A Time-LSTM reads it in its time gates and its output gate.
    """

    cell: CellName
    width: int
    length: float
    elapsed: Time2Vec | None
    clock: Time2Vec | None
    gaps: bool

    @nn.compact
    def __call__(self, events: Steps) -> tuple[Steps, Steps]:
        _, gate_count, time_gate_count = CELLS[self.cell]
        times, features = jnp.split(events, [TIME_COLUMN_COUNT], axis=-1)
        time_features = self._encode_times(times)
        gate_indices = jnp.arange(gate_count * self.width) // self.width
        bias = self.create_param("bias", lambda *_: (gate_indices == _FORGET_GATE).astype(self.param_dtype), ())
        gate_inputs = self._project("features", features, gate_count) + bias
        if not time_gate_count:
            return gate_inputs + self._project("time", time_features, gate_count), time_features[..., :0]

        time_terms = self._project("time", time_features, time_gate_count + 1)
        time_gate_terms, output_gate_term = jnp.split(time_terms, [time_gate_count * self.width], axis=-1)
        time_bias = self.create_param("time_bias", nn.initializers.zeros, (time_gate_count * self.width,))
        feature_terms = self._project("time_features", features, time_gate_count)
        time_gates = nn.sigmoid(feature_terms + nn.sigmoid(time_gate_terms) + time_bias)
        padding = _OUTPUT_GATE * self.width, (gate_count - _OUTPUT_GATE - 1) * self.width
        return gate_inputs + jnp.pad(output_gate_term, ((0, 0), (0, 0), padding)), time_gates

    def _encode_times(self, times: Steps) -> Steps:
        features = [self.elapsed(times[..., ELAPSED]) if self.elapsed else times[..., ELAPSED, None] / self.length]
        if self.clock:
            features.append(self.clock(times[..., CLOCK]))
        if self.gaps:
            features.append(jnp.log1p(times[..., GAP, None]))
        return jnp.concatenate(features, axis=-1, dtype=self.dtype)

    def _project(self, name: str, inputs: Steps, gate_count: int) -> Any:
        if not inputs.shape[-1]:
            return 0.0
        weight = self.create_param(name, uniform(inputs.shape[-1]), (inputs.shape[-1], gate_count * self.width))
        return inputs.astype(self.dtype) @ weight


class EventLSTM(PrecisionModule):
    """An LSTM, TLSTM1 or TLSTM3 on Time2Vec (Kazemi et al., 2019), from a `Batch` of events to logits.

    `clock`, `gaps` and `mean` are not in the paper.

    Attributes:
        classes: The number of logits.
        cell: The kind of cell.
        width: The width of its hidden state.
        length: The divisor of the time since a case's first event, if there is no `elapsed`.
        elapsed: The encoding of that time.
        clock: The encoding of the absolute time, as a further input.
        gaps: Whether the logarithm of the time since the last event is a further input.
        mean: Whether the head reads the mean of the hidden states instead of the last.
    """

    classes: int
    cell: CellName = "lstm"
    width: int = 64
    length: float = 1.0
    elapsed: Time2Vec | None = None
    clock: Time2Vec | None = None
    gaps: bool = False
    mean: bool = False

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> Float[Array, "batch classes"]:
        assert batch.times is not None
        cell = CELLS[self.cell]
        events = jnp.concatenate([batch.times, batch.values], axis=-1)
        # The kernel takes a pure function, so the inputs are an unbound module whose parameters are declared here.
        elapsed, clock = (
            layer and layer.clone(parent=None, name=None, **self.dtypes) for layer in (self.elapsed, self.clock)
        )
        inputs = EventInputs(self.cell, self.width, self.length, elapsed, clock, self.gaps, parent=None, **self.dtypes)
        input_params = self.param("inputs", lambda key: inputs.init(key, events)["params"])
        weight = self.create_param("recurrent", uniform(self.width), (self.width, cell.gate_count * self.width))
        project_events: Any = partial(inputs.apply, {"params": input_params})
        summary = kernels.scan_lstm(project_events, cell.update, weight, events, batch.lengths, self.mean)
        return Dense(self.classes, name="head", **self.dtypes)(summary)
