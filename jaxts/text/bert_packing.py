"""Whole texts side by side in rows, and rows in packs of few shapes, so that BERT computes almost no padding."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from jaxts.kernels.reference.attention import PackedMask
from jaxts.text.packing import PackOutputs, Tokens, choose_batch_size, divide_rounding_up, round_up

# Where a tile is a row, attention costs more in a longer row, and a shorter one is harder to fill.
_SHORT_ROW_LENGTH = 256
_SMALL_TILE_SIZE = 32

Lengths = Int64[np.ndarray, " texts"]
Row = list[int]
"""The indices of the texts in one row."""


class TextPackShape(NamedTuple):
    """The rows of a pack, the tokens of a row and of a tile, and the most keys of a tile and texts of a row."""

    row_count: int
    row_length: int
    tile_size: int
    tile_key_count: int
    row_output_count: int


class TextPack(NamedTuple):
    """The input of one device in one step, with its rows concatenated.

    Attributes:
        tokens: The token ids.
        positions: The position of each token in its text.
        mask: The mask in which each token attends to its own text. A padding token attends only to itself.
        output_mask: That mask for only the first token of each text, with one tile for each row.
    """

    tokens: Int32[np.ndarray, " tokens"]
    positions: Int32[np.ndarray, " tokens"]
    mask: PackedMask
    output_mask: PackedMask


class RowGroup(NamedTuple):
    """Rows whose packs have one shape."""

    shape: TextPackShape
    rows: list[Row]


def plan_tiled_rows(lengths: Lengths, device_count: int, token_count: int) -> list[RowGroup]:
    """Plan packs of one long row with small tiles, each of which attends only to the texts that it overlaps.

    Args:
        lengths: The number of tokens of each text.
        device_count: The number of packs in a step.
        token_count: The approximate upper limit of a pack's tokens.
    """
    total_length = int(lengths.sum())
    max_length = int(lengths.max())
    max_row_count = device_count * divide_rounding_up(total_length, device_count * token_count)
    # With the lower limit _SHORT_ROW_LENGTH, calls with few texts share one compiled shape.
    min_row_length = max(_SHORT_ROW_LENGTH, max_length, divide_rounding_up(total_length, max_row_count))
    for row_length in itertools.count(round_up(min_row_length, _SMALL_TILE_SIZE), _SMALL_TILE_SIZE):
        rows = fill_rows(lengths, np.arange(len(lengths)), row_length)
        if len(rows) <= max_row_count:
            break
    key_counts = [_count_tile_keys(lengths[row], row_length, _SMALL_TILE_SIZE).max() for row in rows]
    tile_key_count = round_up(int(max(_SHORT_ROW_LENGTH, *key_counts)), 2 * _SMALL_TILE_SIZE)
    return [RowGroup(TextPackShape(1, row_length, _SMALL_TILE_SIZE, tile_key_count, _count_outputs(rows)), rows)]


def plan_batched_rows(lengths: Lengths, device_count: int, token_count: int) -> list[RowGroup]:
    """Plan packs of many short rows, each of which is one tile. Long texts get longer rows of their own.

    The arguments are those of `plan_tiled_rows`.
    """
    is_long = lengths > _SHORT_ROW_LENGTH
    long_row_length = round_up(int(lengths.max()), _SHORT_ROW_LENGTH)
    groups = []
    for row_length, is_selected in ((long_row_length, is_long), (_SHORT_ROW_LENGTH, ~is_long)):
        if rows := fill_rows(lengths, np.flatnonzero(is_selected), row_length):
            device_row_count = divide_rounding_up(len(rows), device_count)
            max_row_count = max(1, token_count // row_length)
            if device_row_count > max_row_count:
                row_count = choose_batch_size(device_row_count, max_row_count)
            else:
                row_count = _round_up_to_power(device_row_count, base=2)
            shape = TextPackShape(row_count, row_length, row_length, row_length, _count_outputs(rows))
            groups.append(RowGroup(shape, rows))
    return groups


def fill_rows(lengths: Lengths, text_indices: np.ndarray, row_length: int) -> list[Row]:
    """Assign `text_indices` to rows of `row_length` tokens. A row repeatedly takes the longest text that still fits."""
    pending = sorted(zip(lengths[text_indices].tolist(), text_indices.tolist(), strict=True))
    rows = []
    while pending:
        row = []
        free_length = row_length
        while fitting_count := bisect.bisect(pending, (free_length + 1,)):
            length, text_index = pending.pop(fitting_count - 1)
            row.append(text_index)
            free_length -= length
        rows.append(row)
    return rows


def build_text_pack(sequences: Sequence[Tokens], rows: list[Row], shape: TextPackShape) -> tuple[TextPack, PackOutputs]:
    """Return the pack of `shape` that holds the `sequences` in `rows`, which may be fewer than it has."""
    token_indices = np.arange(shape.row_count * shape.row_length, dtype=np.int32)
    row_tokens = token_indices.reshape(shape.row_count, shape.row_length)
    tokens = np.zeros_like(token_indices)
    text_starts = token_indices.copy()
    text_ends = token_indices + 1
    first_tokens = row_tokens[:, :1].repeat(shape.row_output_count, axis=1)
    output_indices = []
    for row_index, row in enumerate(rows):
        start = row_index * shape.row_length
        for rank, text_index in enumerate(row):
            end = start + len(sequences[text_index])
            tokens[start:end] = sequences[text_index]
            text_starts[start:end] = start
            text_ends[start:end] = end
            first_tokens[row_index, rank] = start
            output_indices.append(row_index * shape.row_output_count + rank)
            start = end

    tile_tokens = token_indices.reshape(-1, shape.tile_size)
    tile_starts = text_starts[tile_tokens[:, 0]]
    tile_key_counts = text_ends[tile_tokens[:, -1]] - tile_starts
    tile_keys = np.minimum(tile_starts[:, None] + np.arange(shape.tile_key_count, dtype=np.int32), len(tokens) - 1)
    mask = PackedMask(tile_tokens, text_starts, text_ends, tile_keys, tile_key_counts)
    row_lengths = np.full(shape.row_count, shape.row_length, np.int32)
    output_mask = PackedMask(first_tokens, text_starts, text_ends, row_tokens, row_lengths)
    outputs = PackOutputs(np.fromiter(itertools.chain(*rows), np.int64), np.array(output_indices, np.int64))
    return TextPack(tokens, token_indices - text_starts, mask, output_mask), outputs


def _count_tile_keys(lengths: Lengths, row_length: int, tile_size: int) -> np.ndarray:
    """Return the total length of the texts and padding that each tile overlaps, in a row of texts with `lengths`."""
    bounds = np.concatenate([[0], lengths.cumsum(), np.arange(lengths.sum(), row_length) + 1])
    tile_starts = np.arange(0, row_length, tile_size)
    key_starts = bounds[np.searchsorted(bounds, tile_starts, side="right") - 1]
    return bounds[np.searchsorted(bounds, tile_starts + tile_size)] - key_starts


def _count_outputs(rows: list[Row]) -> int:
    return _round_up_to_power(max(4, *map(len, rows)), base=4)


def _round_up_to_power(number: int, base: int) -> int:
    return next(base**exponent for exponent in itertools.count() if base**exponent >= number)
