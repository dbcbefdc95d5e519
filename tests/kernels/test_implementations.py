"""Every implementation of a kernel agrees with its reference, in value and in each gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import kernels
from jaxts.kernels import Kernel, select_kernels
from jaxts.kernels.reference.attention import PackedMask
from jaxts.kernels.reference.linear import AffineInputs
from jaxts.kernels.reference.scinet import FilterPair
from jaxts.models.events.cells import CELLS
from tests.parity.compare import assert_close

KERNELS = {name: kernel for name, kernel in vars(kernels).items() if isinstance(kernel, Kernel)}


class Sampler:
    """Draws seeded sizes and arrays."""

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def size(self, low=1, high=7):
        return int(self.generator.integers(low, high + 1))

    def floats(self, *shape, scale=1.0):
        return self.generator.normal(0, scale, shape).astype(np.float32)

    def bits(self, *shape):
        return self.generator.integers(2**32, size=shape, dtype=np.uint32)

    def lengths(self, batch_size, step_count):
        return self.generator.integers(1, step_count + 1, batch_size).astype(np.int32)


# A case returns a function of a kernel and of float arrays, and those arrays.


def create_attention_case(sample, text_length):
    """Return a case of three texts, each of which is one tile."""
    tokens = np.arange(3 * text_length).reshape(3, text_length)
    text_starts = tokens[:, 0].repeat(text_length)
    mask = PackedMask(tokens, text_starts, text_starts + text_length, tokens, np.full(3, text_length))
    return lambda kernel, *arrays: kernel(*arrays, mask), tuple(sample.floats(3, 2, tokens.size, 4))


def create_binary_case(sample, *shape):
    return lambda kernel, *arrays: kernel(*arrays), (sample.floats(*shape), sample.floats(*shape))


def create_affine_linear_case(sample, row_count):
    width = sample.size(2)
    arrays = sample.floats(5, width), sample.floats(row_count, width), *sample.floats(2, width)
    return lambda kernel, weight, *inputs: kernel(AffineInputs(*inputs), weight), arrays


def create_frozen_linear_case(sample, row_count):
    weight = sample.floats(sample.size(), sample.size())
    inputs = sample.floats(row_count, len(weight))
    return lambda kernel, inputs, weight: kernel(inputs, weight, weight.T), (inputs, weight)


def create_unary_case(sample, *shape):
    return lambda kernel, inputs: kernel(inputs), (sample.floats(sample.size(), *shape, scale=3),)


def create_map_examples_case(sample, example_count):
    def apply(kernel, inputs, weight):
        return kernel(lambda chunk, _: jnp.tanh(chunk @ weight), (inputs, None), 3)

    return apply, (sample.floats(example_count, 5), sample.floats(5, 3))


def create_filter_case(sample, channel_count, step_count, kernel_size, has_dropout):
    batch_size, hidden_count = sample.size(), sample.size(2)
    leading = sample.size(1, 3), 2, sample.size(1, 2)
    shapes = (hidden_count, kernel_size * channel_count), (hidden_count,), (3 * channel_count, hidden_count)
    weights = [sample.floats(*leading, *shape, scale=0.2) for shape in (*shapes, (channel_count,))]
    dropout_bits, seeds = sample.bits(*leading, hidden_count), sample.bits(batch_size) if has_dropout else None
    even, odd = sample.floats(2, leading[0], leading[2], channel_count, step_count, batch_size)

    def apply(kernel, even, odd, *weights):
        return kernel(FilterPair(*weights, dropout_bits), even, odd, seeds, 0.3)

    return apply, (even, odd, *weights)


def create_map_groups_case(sample, group_count):
    def apply(kernel, weights, nodes):
        return kernel(lambda weights, nodes: jnp.tanh(weights * nodes), weights, nodes, 2000)

    return apply, (sample.floats(group_count, 1, 1, 1, 1), sample.floats(group_count, 1, 1, 6, 3))


def create_convolution_case(sample, step_count, delays, input_count):
    arrays = sample.floats(sample.size(1, 3), step_count, input_count), sample.floats(3, input_count, sample.size(4))
    return lambda kernel, *arrays: kernel(*arrays, delays), arrays


def create_pool_case(sample, step_count, is_padded):
    lengths = sample.lengths(3, step_count) if is_padded else None
    return lambda kernel, inputs: kernel(inputs, 4, lengths), (sample.floats(3, step_count, sample.size()),)


def create_pooled_convolution_case(sample, step_count, is_padded):
    lengths = sample.lengths(3, step_count) if is_padded else None
    arrays = sample.floats(3, step_count, 5), sample.floats(3, 5, sample.size())
    return lambda kernel, *arrays: kernel(*arrays, (0, 9, 18), 4, lengths), arrays


def create_lstm_case(sample, cell_name, step_count, is_padded, averages_states):
    cell, width, batch_size = CELLS[cell_name], sample.size(2), sample.size(2)
    lengths = sample.lengths(batch_size, step_count) if is_padded else None
    gate_width = cell.gate_count * width

    def apply(kernel, recurrent_weight, events, input_weight):
        def project_events(events):
            terms = events @ input_weight
            return terms[..., :gate_width], jax.nn.sigmoid(terms[..., gate_width:])

        return kernel(project_events, cell.update, recurrent_weight, events, lengths, averages_states)

    return apply, (
        sample.floats(width, gate_width, scale=0.3),
        sample.floats(batch_size, step_count, 3),
        sample.floats(3, gate_width + cell.time_gate_count * width),
    )


DELAYS = [(0, 1, 2), (-1, 0, 1), (0, 9, 18), (0, 27, 54), (0, 60, 120), (0, 1, 5)]
# The fixed sizes reach each branch of the implementations.
CASES = {
    "add_residual": (create_binary_case, [(3, 5)]),
    "compute_packed_attention": (create_attention_case, [(40,)]),
    "apply_affine_linear": (create_affine_linear_case, [(3,), (21,)]),
    "apply_frozen_linear": (create_frozen_linear_case, [(3,), (401,)]),
    "compute_sine": (create_unary_case, [(101,)]),
    "map_examples": (create_map_examples_case, [(2,), (7,), (9,)]),
    "split_even_odd": (create_unary_case, [(2, 3, 6, 5), (1, 1, 2, 1)]),
    "apply_filter_pair": (
        create_filter_case,
        [(1, 7, 5, True), (3, 5, 2, False), (3, 1, 9, True), (5, 4, 1, True), (67, 2, 5, True), (49, 1, 2, False)],
    ),
    "map_groups": (create_map_groups_case, [(3,), (11,)]),
    "convolve": (create_convolution_case, [(53, (0, 1, 2), 3)] + [(n, d, 32) for n in (53, 108) for d in DELAYS]),
    "max_pool": (create_pool_case, [(12, False), (13, False), (13, True), (3, False)]),
    "convolve_and_pool": (create_pooled_convolution_case, [(21, True), (515, True), (512, False)]),
    "scan_lstm": (
        create_lstm_case,
        [("lstm", 37, True, False), ("lstm", 1, False, False), ("tlstm1", 19, False, True), ("tlstm3", 33, True, True)],
    ),
}


def compute_value_and_gradients(apply, function, arrays):
    def compute_loss(arrays):
        outputs = jnp.asarray(apply(function, *arrays))
        return (outputs * Sampler(0).floats(*outputs.shape)).sum(), outputs

    gradients, outputs = jax.jit(jax.grad(compute_loss, has_aux=True))(arrays)
    forward_only = jax.jit(lambda arrays: compute_loss(arrays)[1])(arrays)
    return {"forward": forward_only, "value": outputs} | {f"gradient {i}": array for i, array in enumerate(gradients)}


@pytest.mark.parametrize(
    ("name", "platform", "seed", "sizes"),
    [
        (name, platform, seed, sizes)
        for name, kernel in KERNELS.items()
        for platform in kernel.implementations
        for seed, sizes in enumerate(CASES[name][1])
    ],
    ids=str,
)
def test_implementation_matches_reference(name, platform, seed, sizes):
    kernel = KERNELS[name]
    apply, arrays = CASES[name][0](Sampler(seed), *sizes)

    actual = compute_value_and_gradients(apply, kernel.implementations[platform], arrays)

    assert_close(actual, compute_value_and_gradients(apply, kernel.reference, arrays))


@pytest.mark.parametrize("delays", DELAYS, ids=str)
def test_convolution_reads_no_later_step(delays, kernel_platform):
    inputs, weight = Sampler(0).floats(2, 108, 32), Sampler(1).floats(3, 32, 5)
    convolve = jax.jit(lambda inputs: kernels.convolve(inputs, weight, delays))

    for changed_step in (20, 21):
        changed = inputs + np.float32(1e6) * (np.arange(108) >= changed_step)[:, None]
        end = changed_step + min(delays)
        np.testing.assert_array_equal(convolve(changed)[:, :end], convolve(inputs)[:, :end])


def test_max_pool_counts_gradient_of_tie_once(kernel_platform):
    gradient = jax.grad(lambda inputs: kernels.max_pool(inputs, 2).sum())(np.ones((1, 6, 1), np.float32))

    np.testing.assert_allclose(gradient.reshape(2, 3).sum(1), [1, 1], rtol=1e-6)


def test_selected_platform_is_part_of_compilation_key():
    kernel = Kernel(lambda inputs: inputs + 1, cpu=lambda inputs: inputs + 2)
    apply = jax.jit(lambda inputs: kernel(inputs))
    results = []

    for platform in (None, "cpu", "gpu", "cpu"):
        with select_kernels(platform):
            results.append(float(apply(0.0)))

    assert results == [1, 2, 1, 2]


def test_other_floats_use_reference():
    kernel = Kernel(lambda inputs: inputs + 1, cpu=lambda inputs: inputs + 2)

    with select_kernels("cpu"):
        assert kernel(jnp.zeros((), jnp.bfloat16)) == 1
