"""The recurrence of an LSTM on a CPU, which spends little on padding."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts.kernels.reference.lstm import CANDIDATE_GATE, ProjectEvents, State, UpdateCell

_CHUNK_LENGTH = 16

Steps = Float[Array, "steps lanes features"]


class PackedSequences(NamedTuple):
    """Long and short sequences laid end to end in lanes of about equal length, as [chunks, steps, lanes, ...].

    Attributes:
        carry_mask: 0 where a sequence begins.
        readout_weights: For each sequence of a lane, the weight of each step's hidden state in its result.
        example_indices: The index in the batch of each sequence of each lane.
    """

    events: Array
    carry_mask: Array
    readout_weights: Array
    example_indices: Int[Array, "lanes sequences"]


def scan_lstm(
    project_events: ProjectEvents,
    update_cell: UpdateCell,
    recurrent_weight: Array,
    events: Array,
    lengths: Array | None,
    averages_states: bool,
) -> State:
    """See `reference.lstm.scan_lstm`. Chunks after the end of every lane are skipped."""
    packed = _pack_sequences(events, lengths, averages_states)

    def take_step(state: Any, inputs: Any) -> tuple[Any, State]:
        gate_inputs, time_gates, carry_mask = inputs
        hidden, memory = (array * carry_mask for array in state)
        gates = _activate_gates(gate_inputs + hidden @ recurrent_weight, len(recurrent_weight))
        state = update_cell(gates, time_gates, memory)
        return state, state[0]

    def run_chunk(carry: Any, chunk_events: Steps, carry_mask: Steps, readout_weights: Steps) -> Any:
        state, results = carry
        state, hidden_states = jax.lax.scan(take_step, state, (*project_events(chunk_events), carry_mask))
        return state, results + (readout_weights[..., None] * hidden_states[:, :, None]).sum(0)

    @jax.checkpoint
    def run_chunk_if_needed(carry: Any, inputs: Any) -> tuple[Any, None]:
        *chunk, is_needed = inputs
        return jax.lax.cond(is_needed, run_chunk, lambda carry, *_: carry, carry, *chunk), None

    is_needed = packed.readout_weights.any((1, 2, 3))[::-1].cumsum()[::-1] > 0
    zeros = jnp.zeros((len(packed.example_indices), len(recurrent_weight)))
    carry = (zeros, zeros), jnp.zeros((*packed.example_indices.shape, len(recurrent_weight)))
    (_, results), _ = jax.lax.scan(run_chunk_if_needed, carry, (*packed[:3], is_needed))
    return results.reshape(len(events), -1)[jnp.argsort(packed.example_indices.ravel())]


def _pack_sequences(events: Array, lengths: Array | None, averages_states: bool) -> PackedSequences:
    batch_size, step_count, _ = events.shape
    example_indices = jnp.arange(batch_size)[:, None]
    if lengths is None:
        lengths = jnp.full(batch_size, step_count)
    elif batch_size % 2 == 0:
        # Sequences are assigned by length, back and forth over the lanes, so that the lanes come out about even.
        rounds = jnp.argsort(-lengths).reshape(4 if batch_size % 4 == 0 and batch_size >= 64 else 2, -1)
        example_indices = jnp.stack([indices[:: -1 if index % 2 else 1] for index, indices in enumerate(rounds)], 1)
    lane_lengths = jnp.asarray(lengths)[example_indices]
    chunk_count = -(-step_count * example_indices.shape[1] // _CHUNK_LENGTH)
    steps = jnp.arange(chunk_count * _CHUNK_LENGTH)[:, None, None] - (lane_lengths.cumsum(1) - lane_lengths)
    is_inside = (steps >= 0) & (steps < lane_lengths)
    rows = (is_inside * (example_indices * step_count + steps)).sum(2)
    readout_weights = is_inside / lane_lengths if averages_states else (steps == lane_lengths - 1).astype(jnp.float32)
    carry_mask = (steps != 0).all(2, keepdims=True).astype(jnp.float32)
    arrays = events.reshape(batch_size * step_count, -1)[rows], carry_mask, readout_weights
    chunked = [array.reshape(chunk_count, _CHUNK_LENGTH, *array.shape[1:]) for array in arrays]
    return PackedSequences(*chunked, example_indices)  # type: ignore[call-arg]


def _activate_gates(terms: Array, width: int) -> list[State]:
    """All gates are one tanh, which vectorizes best: of half the input for a sigmoid, and of all for the candidate."""
    slopes = np.where(np.arange(terms.shape[-1]) // width == CANDIDATE_GATE, 1, 0.5).astype(np.float32)
    parts = jnp.split(jnp.tanh(terms * slopes), terms.shape[-1] // width, -1)
    return [part if index == CANDIDATE_GATE else 0.5 + 0.5 * part for index, part in enumerate(parts)]
