"""The LSTM and two Time-LSTMs (Zhu et al., 2017), without peepholes, as in Kazemi et al. (2019).

Each maps the activated gates, the time gates and the memory to the next hidden state and memory.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.kernels.reference.lstm import State, UpdateCell

CellName = Literal["lstm", "tlstm1", "tlstm3"]


def update_lstm(gates: list[State], time_gates: Array, memory: State) -> tuple[State, State]:
    """The standard LSTM, which has no time gate."""
    input_gate, candidate, output_gate, forget_gate = gates
    memory = forget_gate * memory + input_gate * candidate
    return output_gate * jnp.tanh(memory), memory


def update_tlstm1(gates: list[State], time_gates: Array, memory: State) -> tuple[State, State]:
    """One time gate scales what is written to the memory."""
    input_gate, candidate, output_gate, forget_gate = gates
    memory = forget_gate * memory + input_gate * time_gates * candidate
    return output_gate * jnp.tanh(memory), memory


def update_tlstm3(gates: list[State], time_gates: Array, memory: State) -> tuple[State, State]:
    """One time gate acts on the output and one on the memory. The forget gate is coupled to the input gate."""
    input_gate, candidate, output_gate = gates
    output_time_gate, memory_time_gate = jnp.split(time_gates, 2, axis=-1)
    output_memory = (1 - input_gate * output_time_gate) * memory + input_gate * output_time_gate * candidate
    memory = (1 - input_gate) * memory + input_gate * memory_time_gate * candidate
    return output_gate * jnp.tanh(output_memory), memory


class Cell(NamedTuple):
    """A cell's `update`, the number of gates that read the hidden state, and the number of time gates."""

    update: UpdateCell
    gate_count: int
    time_gate_count: int


CELLS: dict[CellName, Cell] = {
    "lstm": Cell(update_lstm, gate_count=4, time_gate_count=0),
    "tlstm1": Cell(update_tlstm1, gate_count=4, time_gate_count=1),
    "tlstm3": Cell(update_tlstm3, gate_count=3, time_gate_count=2),
}
