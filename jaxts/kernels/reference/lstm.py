"""The recurrence of an LSTM over padded sequences."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

CANDIDATE_GATE = 1
"""The index of the gate whose activation is tanh. Every other gate's is the sigmoid."""

State = Float[Array, "batch width"]
ProjectEvents = Callable[[Array], tuple[Array, Array]]
UpdateCell = Callable[[list[State], Array, State], tuple[State, State]]


def scan_lstm(
    project_events: ProjectEvents,
    update_cell: UpdateCell,
    recurrent_weight: Float[Array, "width gates*width"],
    events: Float[Array, "batch steps features"],
    lengths: Int[Array, " batch"] | None,
    averages_states: bool,
) -> State:
    """Run a cell over each sequence, from zero states, and return its last hidden state or their mean.

    Args:
        project_events: Maps [steps, batch, features] to the events' terms in the gates, and to any time gates.
        update_cell: Maps the activated gates, the time gates and the memory to the next hidden state and memory.
            It must close over no arrays.
        recurrent_weight: Maps the hidden state to its terms in the gates.
        events: The padded sequences.
        lengths: The number of events in each sequence, or None if there is no padding.
        averages_states: Whether to return the mean of the hidden states instead of the last.
    """
    width = len(recurrent_weight)

    def take_step(carry: tuple[State, State], inputs: tuple[Array, Array]) -> tuple[tuple[State, State], State]:
        hidden, memory = carry
        gate_inputs, time_gates = inputs
        hidden, memory = update_cell(activate_gates(gate_inputs + hidden @ recurrent_weight, width), time_gates, memory)
        return (hidden, memory), hidden

    gate_inputs, time_gates = project_events(events.swapaxes(0, 1))
    zeros = jnp.zeros_like(gate_inputs[0, :, :width])
    _, hidden_states = jax.lax.scan(take_step, (zeros, zeros), (gate_inputs, time_gates))
    return summarize_states(hidden_states, lengths, averages_states)


def activate_gates(terms: Float[Array, "batch gates*width"], width: int) -> list[State]:
    """Split `terms` into gates of `width` units, and apply each one's activation."""
    gates = jnp.split(terms, terms.shape[-1] // width, axis=-1)
    return [jnp.tanh(gate) if index == CANDIDATE_GATE else jax.nn.sigmoid(gate) for index, gate in enumerate(gates)]


def summarize_states(
    hidden_states: Float[Array, "steps batch width"], lengths: Int[Array, " batch"] | None, averages_states: bool
) -> State:
    """Return each sequence's last hidden state within its length, or with `averages_states` the mean of those."""
    steps = jnp.arange(len(hidden_states))[:, None, None]
    length = len(hidden_states) if lengths is None else lengths[:, None]
    weights = (steps < length) / length if averages_states else steps == length - 1
    return (weights * hidden_states).sum(0)
