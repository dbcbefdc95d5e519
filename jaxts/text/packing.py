"""Many token sequences as one prefix tree, divided into packs of one shape.

GPT-2 is causal, so sequences with a common prefix have the same states there. Each distinct prefix is one node of the
tree, and a node attends to its ancestors. In depth-first order the nodes form one stream, which is divided into *packs*
with no padding between sequences, and each pack into *tiles*. All ancestors of a tile's nodes lie in the tile or on
the path from the root to its first node, so those are its keys. The path's keys are cached from one pack to the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

TILE_SIZE = 32
Tokens = Int32[np.ndarray, " tokens"]


@dataclass(frozen=True)
class PrefixTree:
    """Nodes in depth-first order.

    Attributes:
        tokens: The token id of each node.
        depths: The position of each node in its sequences.
        subtree_ends: Node `i` is an ancestor of the nodes `i:subtree_ends[i]`, itself included.
        sequence_indices: The sequences in the tree, in depth-first order.
        last_nodes: The last node of each of those sequences.
    """

    tokens: Int32[np.ndarray, " nodes"]
    depths: Int32[np.ndarray, " nodes"]
    subtree_ends: Int32[np.ndarray, " nodes"]
    sequence_indices: Int64[np.ndarray, " sequences"]
    last_nodes: Int64[np.ndarray, " sequences"]


class PackShape(NamedTuple):
    """The number of tiles in a pack, and the largest numbers of keys and of outputs of a tile."""

    tile_count: int
    tile_key_count: int
    tile_output_count: int

    @property
    def node_count(self) -> int:
        """The number of nodes in a pack."""
        return self.tile_count * TILE_SIZE


class Pack(NamedTuple):
    """The input of one device in one step. Its keys are those of the cached path, followed by those of its nodes.

    Attributes:
        tokens: The token id of each node.
        depths: The position of each node.
        key_starts: As in `PackedMask`.
        key_ends: As in `PackedMask`.
        tile_keys: As in `PackedMask`.
        tile_key_counts: As in `PackedMask`.
        path_keys: The keys to cache for the next pack.
        output_nodes: The nodes of each tile at which a sequence ends, padded with the tile's first node.
    """

    tokens: Int32[np.ndarray, " nodes"]
    depths: Int32[np.ndarray, " nodes"]
    key_starts: Int32[np.ndarray, " keys"]
    key_ends: Int32[np.ndarray, " keys"]
    tile_keys: Int32[np.ndarray, "tiles tile_keys"]
    tile_key_counts: Int32[np.ndarray, " tiles"]
    path_keys: Int32[np.ndarray, " tile_keys"]
    output_nodes: Int32[np.ndarray, "tiles tile_outputs"]


class PackOutputs(NamedTuple):
    """The sequences that end in a pack, and the index of each in the pack's flattened outputs."""

    sequence_indices: Int64[np.ndarray, " sequences"]
    output_indices: Int64[np.ndarray, " sequences"]


def build_prefix_trees(sequences: Sequence[Tokens], tree_count: int) -> list[PrefixTree]:
    """Divide `sequences` among `tree_count` trees of about equal size, keeping those with a common prefix together."""
    order: np.ndarray = np.array(sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes()))
    sorted_sequences = [sequences[index] for index in order]
    prefix_lengths = np.array([0, *(_count_common_tokens(*pair) for pair in pairwise(sorted_sequences))])
    node_counts = np.array([len(sequence) for sequence in sorted_sequences]) - prefix_lengths
    midpoints = node_counts.cumsum() - node_counts / 2
    splits = np.searchsorted(midpoints, node_counts.sum() * np.arange(1, tree_count) / tree_count)
    partitions = zip(np.split(order, splits), np.split(prefix_lengths, splits), strict=True)
    return [_build_tree(sequences, *partition) for partition in partitions]


def choose_pack_shape(trees: Sequence[PrefixTree], max_tile_count: int) -> PackShape:
    """Return a shape of at most `max_tile_count` tiles that fits all `trees`, rounded so that few are compiled."""
    total_tile_count = divide_rounding_up(max(len(tree.tokens) for tree in trees), TILE_SIZE)
    max_path_length = max(int(tree.depths[::TILE_SIZE].max(initial=0)) for tree in trees)
    output_counts = [np.bincount(np.unique(tree.last_nodes) // TILE_SIZE).max(initial=0) for tree in trees]
    return PackShape(
        tile_count=choose_batch_size(total_tile_count, max_tile_count),
        tile_key_count=round_up(max_path_length, TILE_SIZE) + TILE_SIZE,
        tile_output_count=next(size for size in (1, 2, TILE_SIZE // 2, TILE_SIZE) if size >= max(output_counts)),
    )


def choose_batch_size(item_count: int, max_size: int) -> int:
    """Return the largest size above `max_size / 2` among those that pad `item_count` least, in whole percent."""
    max_size = min(item_count, max_size)
    return min(range(max_size, max_size // 2, -1), key=lambda size: 100 * (-item_count % size) // item_count)


def iterate_packs(tree: PrefixTree, shape: PackShape, pack_count: int) -> Iterator[tuple[Pack, PackOutputs]]:
    """Yield `tree` as `pack_count` packs of `shape`. The nodes that pad the last ones attend only to themselves."""
    padded_count = pack_count * shape.node_count
    padding = (0, padded_count - len(tree.tokens))
    tokens = np.pad(tree.tokens, padding)
    depths = np.pad(tree.depths, padding)
    subtree_ends = np.concatenate([tree.subtree_ends, np.arange(len(tree.tokens), padded_count, dtype=np.int32) + 1])
    cache_length = shape.tile_key_count
    key_starts = np.pad(np.arange(shape.node_count, dtype=np.int32), (cache_length, 0))
    # The latest node at each depth. Above a tile's first node, those are its ancestors.
    path = np.zeros(int(depths.max()) + cache_length, np.int64)

    def get_key_indices(nodes: np.ndarray, first_node: int) -> np.ndarray:
        return np.where(nodes < first_node, depths[nodes], cache_length + nodes - first_node).astype(np.int32)

    for first_node in range(0, padded_count, shape.node_count):
        nodes = slice(first_node, first_node + shape.node_count)
        is_ancestor = np.arange(cache_length) < depths[first_node]
        path_ends = np.where(is_ancestor, subtree_ends[path[:cache_length]], first_node)
        key_ends = np.concatenate([path_ends, subtree_ends[nodes]]) - first_node
        tile_key_counts = depths[nodes][::TILE_SIZE] + TILE_SIZE
        key_nodes = np.full((shape.tile_count, shape.tile_key_count), first_node)
        for tile_index, tile_nodes in enumerate(np.arange(nodes.start, nodes.stop).reshape(-1, TILE_SIZE)):
            ancestors = path[: depths[tile_nodes[0]]]
            key_nodes[tile_index, : tile_key_counts[tile_index]] = np.concatenate([ancestors, tile_nodes])
            np.maximum.at(path, depths[tile_nodes], tile_nodes)
        tile_keys = get_key_indices(key_nodes, first_node)
        path_keys = get_key_indices(path[:cache_length], first_node)
        output_nodes, outputs = _locate_outputs(tree, first_node, shape)
        pack = Pack(
            tokens[nodes], depths[nodes], key_starts, key_ends, tile_keys, tile_key_counts, path_keys, output_nodes
        )
        yield pack, outputs


def divide_rounding_up(number: int, divisor: int) -> int:
    """Return the ceiling of `number / divisor`."""
    return -(-number // divisor)


def round_up(number: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `number`."""
    return divide_rounding_up(number, multiple) * multiple


def _build_tree(sequences: Sequence[Tokens], order: np.ndarray, prefix_lengths: np.ndarray) -> PrefixTree:
    """Build the tree of the sequences in `order`, each of which shares `prefix_lengths` tokens with the previous."""
    prefix_lengths = np.where(np.arange(len(order)) > 0, prefix_lengths, 0)
    lengths = np.array([len(sequences[index]) for index in order], np.int64)
    bounds = np.concatenate([[0], np.cumsum(lengths - prefix_lengths)])
    tokens, depths, subtree_ends = np.empty((3, bounds[-1]), np.int32)
    next_branch_by_depth = np.full(lengths.max(initial=0), bounds[-1])
    for rank in reversed(range(len(order))):
        nodes = slice(bounds[rank], bounds[rank + 1])
        node_depths = np.arange(prefix_lengths[rank], lengths[rank])
        tokens[nodes] = sequences[order[rank]][node_depths]
        depths[nodes] = node_depths
        subtree_ends[nodes] = next_branch_by_depth[node_depths]
        next_branch_by_depth[prefix_lengths[rank] :] = bounds[rank]
    return PrefixTree(tokens, depths, subtree_ends, order, bounds[1:] - 1)


def _locate_outputs(tree: PrefixTree, first_node: int, shape: PackShape) -> tuple[np.ndarray, PackOutputs]:
    """Return `Pack.output_nodes` and the `PackOutputs` of the pack that starts at `first_node`."""
    ending_sequences = slice(*np.searchsorted(tree.last_nodes, [first_node, first_node + shape.node_count]))
    nodes, inverse = np.unique(tree.last_nodes[ending_sequences] - first_node, return_inverse=True)
    tile_indices = nodes // TILE_SIZE
    ranks_in_tile = np.arange(len(nodes)) - np.searchsorted(tile_indices, tile_indices)
    output_indices = tile_indices * shape.tile_output_count + ranks_in_tile
    output_nodes = np.repeat(np.arange(shape.tile_count, dtype=np.int32) * TILE_SIZE, shape.tile_output_count)
    output_nodes[output_indices] = nodes
    outputs = PackOutputs(tree.sequence_indices[ending_sequences], output_indices[inverse])
    return output_nodes.reshape(shape.tile_count, -1), outputs


def _count_common_tokens(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
