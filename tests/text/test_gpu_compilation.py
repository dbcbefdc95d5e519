"""What the blocks of GPT-2 and BERT write to memory when they are compiled for an H100."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding

from jaxts.errors import JaxtsError
from jaxts.runtime.offline_compilation import compile_offline, create_offline_mesh
from jaxts.runtime.program_counts import iterate_instructions
from jaxts.runtime.sharding import REPLICATED_SPEC
from jaxts.text.backbone import Architecture
from jaxts.text.bert import BERT_BASE, BertBlock
from jaxts.text.bert_packing import TextPackShape, build_text_pack
from jaxts.text.packed_block import PackedBlock, PathCache
from jaxts.text.packing import PackShape, build_prefix_trees, iterate_packs
from jaxts.text.replication import compile_method

pytestmark = pytest.mark.long

# No other axis has this size, so a float array that ends with it holds the scores or weights of attention.
TILE_KEY_COUNT = 7 * 32
HIDDEN = jax.ShapeDtypeStruct((16 * TILE_KEY_COUNT, 768), np.float32)


@pytest.fixture(scope="module")
def mesh():
    try:
        return create_offline_mesh("h100")
    except JaxtsError as error:
        pytest.skip(str(error))


def create_gpt2_case(fused_attention, outputs_only):
    shape = PackShape(HIDDEN.shape[0] // 32, TILE_KEY_COUNT, tile_output_count=1)
    (tree,) = build_prefix_trees([np.arange(150, dtype=np.int32)], 1)
    pack, _ = next(iterate_packs(tree, shape, 1))
    cached_keys = jax.ShapeDtypeStruct((12, TILE_KEY_COUNT, 64), np.float16)
    block = PackedBlock(Architecture(), dtype="float16", fused_attention=fused_attention)
    return block, (HIDDEN, PathCache(cached_keys, cached_keys), pack)


def create_bert_case(fused_attention, outputs_only):
    pack, _ = build_text_pack([], [], TextPackShape(16, TILE_KEY_COUNT, TILE_KEY_COUNT, TILE_KEY_COUNT, 4))
    return BertBlock(BERT_BASE, "float16", fused_attention), (HIDDEN, pack.output_mask if outputs_only else pack.mask)


@pytest.mark.parametrize("fused_attention", [False, True])
@pytest.mark.parametrize("outputs_only", [False, True], ids=["inner", "last"])
@pytest.mark.parametrize("create_case", [create_gpt2_case, create_bert_case], ids=["gpt2", "bert"])
def test_block_writes_attention_matrix_only_without_fused_attention(create_case, outputs_only, fused_attention, mesh):
    block, inputs = create_case(fused_attention, outputs_only)
    _, inner_inputs = create_case(fused_attention, outputs_only=False)
    initialize = partial(block.init, method="encode_pack", outputs_only=False)
    variables = jax.eval_shape(initialize, jax.random.key(0), *inner_inputs)
    sharding = NamedSharding(mesh, REPLICATED_SPEC)
    arguments = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), (variables["params"], *inputs)
    )

    with jax.default_matmul_precision("default"):
        compiled = compile_offline(
            compile_method(block, "encode_pack", mesh, outputs_only=outputs_only).trace(*arguments)
        )
    instructions = iterate_instructions(compiled.as_text())

    result_types = " ".join(instruction.result_type for instruction in instructions if instruction.is_launch)
    matrix_types = re.findall(rf"f(?:16|32)\[(?:\d+,){{2,}}{TILE_KEY_COUNT}\]", result_types)
    assert bool(matrix_types) != fused_attention, result_types
