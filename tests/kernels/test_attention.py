"""Every implementation of packed attention agrees with attention under the dense mask."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxts import kernels
from jaxts.kernels import select_kernels
from jaxts.kernels.gpu.flash_attention import list_key_blocks
from jaxts.kernels.reference.attention import PackedMask, compute_packed_attention
from jaxts.text.bert_packing import TextPackShape, build_text_pack
from jaxts.text.packing import TILE_SIZE, build_prefix_trees, choose_pack_shape, iterate_packs

TOLERANCES = {"float32": 1e-5, "float16": 3e-3, "bfloat16": 2e-2}


def create_masks():
    """Return masks of a prefix tree with a cached path and of packed texts, for all queries and for the outputs."""
    generator = np.random.default_rng(0)
    prefixes = [np.zeros(length) for length in generator.integers(5, 90, 8)]
    sequences = [np.r_[prefix, generator.integers(1, 5, 40)].astype(np.int32) for prefix in prefixes]
    (tree,) = build_prefix_trees(sequences, 1)
    shape = choose_pack_shape([tree], 5)._replace(tile_count=5)
    pack, _ = list(iterate_packs(tree, shape, 3))[1]
    nodes = np.arange(shape.node_count, dtype=np.int32).reshape(-1, TILE_SIZE)
    tree_mask = PackedMask(nodes, pack.key_starts, pack.key_ends, pack.tile_keys, pack.tile_key_counts)

    texts = [np.ones(length, np.int32) for length in (170, 3, 40)]
    text_pack, _ = build_text_pack(texts, [[0, 1, 2]], TextPackShape(1, 224, 32, 224, 4))
    return {
        "tree": tree_mask,
        "tree_outputs": tree_mask._replace(query_tokens=pack.output_nodes),
        "texts": text_pack.mask,
        "text_outputs": text_pack.output_mask,
    }


MASKS = create_masks()


def sample_operands(mask, dtype, head_width=64):
    generator = np.random.default_rng(0)
    lengths = (mask.query_tokens.size, len(mask.key_ends), len(mask.key_ends))
    return [jnp.asarray(generator.normal(size=(2, length, head_width)), dtype) for length in lengths]


def compute_dense_attention(query, key, value, mask):
    query, key, value = (np.asarray(operand, np.float64) for operand in (query, key, value))
    tokens = mask.query_tokens.reshape(-1, 1)
    is_visible = (mask.key_starts <= tokens) & (tokens < mask.key_ends)
    weights = is_visible * np.exp(query @ key.swapaxes(1, 2) / np.sqrt(query.shape[-1]))
    return weights / weights.sum(axis=-1, keepdims=True) @ value


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("mask_name", MASKS)
def test_packed_attention_matches_dense_attention(mask_name, dtype, kernel_platform):
    arguments = (*sample_operands(MASKS[mask_name], dtype), MASKS[mask_name])

    actual = jax.jit(kernels.compute_packed_attention.__call__)(*arguments)

    assert actual.dtype == dtype
    np.testing.assert_allclose(np.float64(actual), compute_dense_attention(*arguments), atol=TOLERANCES[dtype])


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="This JAX cannot interpret wgmma on a CPU.")
@pytest.mark.parametrize(("mask_name", "dtype"), [*((name, "float16") for name in MASKS), ("tree", "bfloat16")])
def test_interpreted_fused_kernel_matches_reference(mask_name, dtype):
    arguments = (*sample_operands(MASKS[mask_name], dtype), MASKS[mask_name])

    with select_kernels("gpu"), plgpu.force_gpu_interpret_mode():
        actual = jax.jit(partial(kernels.compute_packed_attention, fused=True))(*arguments)

    expected = jax.jit(compute_packed_attention)(*arguments)
    np.testing.assert_allclose(np.float32(actual), np.float32(expected), atol=TOLERANCES[dtype])


@pytest.mark.skipif(getattr(jax.devices()[0], "compute_capability", "") != "9.0", reason="There is no Hopper GPU.")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mask_name", MASKS)
def test_compiled_fused_kernel_matches_dense_attention(mask_name, dtype):
    arguments = (*sample_operands(MASKS[mask_name], dtype), MASKS[mask_name])

    with select_kernels("gpu"):
        actual = jax.jit(partial(kernels.compute_packed_attention, fused=True))(*arguments)

    np.testing.assert_allclose(np.float64(actual), compute_dense_attention(*arguments), atol=TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("fused", "dtype", "head_width"), [(False, "float16", 64), (True, "float32", 64), (True, "float16", 8)]
)
def test_gpu_runs_reference_unless_fused_kernel_is_requested_and_supported(fused, dtype, head_width):
    arguments = (*sample_operands(MASKS["tree"], dtype, head_width), MASKS["tree"])

    with select_kernels("gpu"):
        actual = jax.make_jaxpr(partial(kernels.compute_packed_attention, fused=fused))(*arguments)

    assert str(actual) == str(jax.make_jaxpr(compute_packed_attention)(*arguments))


def test_fused_kernel_skips_key_blocks_of_other_texts():
    tokens = np.arange(256)
    text_starts = tokens // 128 * 128

    key_blocks, counts = list_key_blocks(tokens, text_starts, text_starts + 128)

    assert counts.tolist() == [2, 2, 2, 2]
    assert key_blocks[:, :2].tolist() == [[0, 1], [0, 1], [2, 3], [2, 3]]
