"""The layouts of GPT-2's prefix trees and of BERT's rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.text.bert_packing import build_text_pack, plan_batched_rows, plan_tiled_rows
from jaxts.text.packing import build_prefix_trees, choose_pack_shape, divide_rounding_up, iterate_packs

run_lengths = st.lists(st.tuples(st.integers(0, 2), st.sampled_from([1, 2, 31, 45])), min_size=1, max_size=4)
token_sequences = run_lengths.map(lambda runs: np.repeat(*np.array(runs, np.int32).T))
sequence_lists = st.lists(token_sequences, min_size=1, max_size=25)
deterministic = settings(max_examples=60, deadline=None, database=None, derandomize=True)


def find_visible_keys(mask, tile_index, token_index):
    """Return the keys that a token attends to, from the ranges of `mask` and from its tile's list, which must agree."""
    keys = np.flatnonzero((mask.key_starts <= token_index) & (token_index < mask.key_ends))
    assert np.isin(keys, mask.tile_keys[tile_index, : mask.tile_key_counts[tile_index]]).all()
    return keys


@deterministic
@given(sequence_lists, st.integers(1, 4), st.integers(1, 3))
def test_last_node_attends_to_exactly_its_sequence(sequences, device_count, max_tile_count):
    trees = build_prefix_trees(sequences, device_count)
    shape = choose_pack_shape(trees, max_tile_count)
    pack_count = divide_rounding_up(max(len(tree.tokens) for tree in trees), shape.node_count)
    actual = {}

    for tree in trees:
        cached_tokens = np.full(shape.tile_key_count, -1)
        for pack, outputs in iterate_packs(tree, shape, pack_count):
            key_tokens = np.concatenate([cached_tokens, pack.tokens])
            for sequence_index, output_index in zip(*outputs, strict=True):
                node = pack.output_nodes.ravel()[output_index]
                keys = find_visible_keys(pack, output_index // shape.tile_output_count, node)
                assert pack.depths[node] == len(keys) - 1
                actual[sequence_index] = key_tokens[keys].tolist()
            cached_tokens = key_tokens[pack.path_keys]

    assert actual == {index: sequence.tolist() for index, sequence in enumerate(sequences)}


@deterministic
@given(sequence_lists)
def test_tree_has_one_node_per_distinct_prefix(sequences):
    prefixes = {tuple(sequence[: end + 1]) for sequence in sequences for end in range(len(sequence))}

    (tree,) = build_prefix_trees(sequences, 1)

    assert len(tree.tokens) == len(prefixes)


@pytest.mark.parametrize("plan_rows", [plan_tiled_rows, plan_batched_rows])
@deterministic
@given(st.lists(st.sampled_from([2, 3, 31, 33, 100, 257, 512]), min_size=1, max_size=20), st.integers(1, 3))
def test_first_and_last_token_attend_to_exactly_their_text(plan_rows, lengths, device_count):
    sequences = [np.full(length, index + 1, np.int32) for index, length in enumerate(lengths)]
    actual = {}

    for shape, rows in plan_rows(np.array(lengths), device_count, 1024):
        for start in range(0, len(rows), shape.row_count):
            pack, outputs = build_text_pack(sequences, rows[start : start + shape.row_count], shape)
            for text_index, output_index in zip(*outputs, strict=True):
                first_token = pack.output_mask.query_tokens.ravel()[output_index]
                keys = find_visible_keys(pack.output_mask, output_index // shape.row_output_count, first_token)
                last_token_keys = find_visible_keys(pack.mask, keys[-1] // shape.tile_size, keys[-1])
                assert last_token_keys.tolist() == keys.tolist()
                assert pack.positions[keys].tolist() == list(range(len(keys)))
                actual[text_index] = pack.tokens[keys].tolist()

    assert actual == {index: sequence.tolist() for index, sequence in enumerate(sequences)}


def test_tiled_rows_have_little_padding():
    lengths = np.random.default_rng(0).integers(40, 160, 60)

    ((shape, rows),) = plan_tiled_rows(lengths, device_count=2, token_count=1024)

    assert 2 * divide_rounding_up(len(rows), 2) * shape.row_length < 1.06 * lengths.sum()
