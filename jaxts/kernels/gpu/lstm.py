"""The recurrence of an LSTM on a GPU, with few kernel launches for each time step."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.kernels.reference.lstm import ProjectEvents, State, UpdateCell, activate_gates, summarize_states

# An iteration launches kernels for its counter and for each array that it stacks, so these steps share them.
_UNROLLED_STEP_COUNT = 8

Steps = Float[Array, "steps batch features"]


def scan_lstm(
    project_events: ProjectEvents,
    update_cell: UpdateCell,
    recurrent_weight: Array,
    events: Array,
    lengths: Array | None,
    averages_states: bool,
) -> State:
    """See `reference.lstm.scan_lstm`."""
    step_count = events.shape[1]
    padded_events = jnp.pad(events.swapaxes(0, 1), ((0, -step_count % _UNROLLED_STEP_COUNT), (0, 0), (0, 0)))
    hidden_states = _compute_hidden_states(update_cell, recurrent_weight, *project_events(padded_events))
    return summarize_states(hidden_states[:step_count], lengths, averages_states)


def _update_from_terms(update_cell: UpdateCell, terms: Array, time_gates: Array, memory: State) -> tuple[State, State]:
    return update_cell(activate_gates(terms, memory.shape[-1]), time_gates, memory)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _compute_hidden_states(update_cell: UpdateCell, weight: Array, gate_inputs: Steps, time_gates: Steps) -> Steps:
    return _run_forward(update_cell, weight, gate_inputs, time_gates)[0]


def _run_forward(update_cell: UpdateCell, weight: Array, gate_inputs: Steps, time_gates: Steps) -> tuple[Steps, Any]:
    """Only the gates' terms and the memory are kept. The backward pass computes the activations again."""

    def take_step(state: Any, inputs: Any) -> tuple[Any, Any]:
        hidden, memory = state
        step_inputs, step_time_gates = inputs
        terms = step_inputs + hidden @ weight
        state = _update_from_terms(update_cell, terms, step_time_gates, memory)
        return state, (state[0], terms, memory)

    zeros = jnp.zeros((gate_inputs.shape[1], len(weight)))
    _, outputs = jax.lax.scan(take_step, (zeros, zeros), (gate_inputs, time_gates), unroll=_UNROLLED_STEP_COUNT)
    hidden_states, terms, memories = outputs
    return hidden_states, (weight, hidden_states, terms, time_gates, memories)


def _run_backward(update_cell: UpdateCell, residuals: Any, cotangents: Steps) -> tuple[Array, Steps, Steps]:
    """The weight's gradient is one large product after the loop, in place of a thin one in each step."""
    weight, hidden_states, *cell_inputs = residuals

    def take_step(state_gradient: Any, inputs: Any) -> tuple[Any, Any]:
        hidden_gradient, memory_gradient = state_gradient
        *step_cell_inputs, cotangent = inputs
        _, pull_back = jax.vjp(partial(_update_from_terms, update_cell), *step_cell_inputs)
        term_gradient, time_gradient, memory_gradient = pull_back((hidden_gradient + cotangent, memory_gradient))
        return (term_gradient @ weight.T, memory_gradient), (term_gradient, time_gradient)

    zeros = jnp.zeros_like(cotangents[0])
    _, (term_gradients, time_gradients) = jax.lax.scan(
        take_step, (zeros, zeros), (*cell_inputs, cotangents), reverse=True, unroll=_UNROLLED_STEP_COUNT
    )
    return jnp.einsum("tbh,tbg->hg", hidden_states[:-1], term_gradients[1:]), term_gradients, time_gradients


_compute_hidden_states.defvjp(_run_forward, _run_backward)
