"""Prompt embeddings, beside Hugging Face's GPT-2. The unit is one prompt.

The jaxts side is `embed_windows` from a table to an empty cache, so it also writes, tokenizes and stores its prompts.
PyTorch is given the paper's prompts as tensors, in the unpadded batches that sorting a whole data set by length gives.
"""

import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.mock_backbones import LAYER_COUNT, WIDTH, create_gpt2_tokenizer, write_mock_gpt2

if TYPE_CHECKING:
    from jaxts.data.panel import Panel

# An accelerator gets this many times the texts, in batches this many times as large.
ACCELERATOR_TEXT_FACTOR = 128
ACCELERATOR_BATCH_FACTOR = 16


@dataclass(frozen=True)
class PromptWorkload:
    """Consecutive windows of a generated series, whose channels have the means and amplitudes of a real one's."""

    frequency_alias: str
    lookback: int
    means: tuple[float, ...]
    amplitudes: tuple[float, ...]
    window_count: int
    torch_batch_size: int
    torch_batch_count: int = 2
    style: Literal["window", "rolling"] = "window"

    def create_case(self, name: str) -> Case:
        """Return the case whose unit is one prompt."""
        return Case(name, self.build_jaxts_work, self.build_torch_work, self.count_flops, uses_float16=True)

    def build_jaxts_work(self) -> Work:
        from jaxts.text.config import PromptConfig
        from jaxts.text.embeddings import embed_windows

        factor = ACCELERATOR_TEXT_FACTOR if jaxts_work.is_jax_on_accelerator() else 1
        panel, origins = self._generate_windows(factor * self.window_count)
        directory = tempfile.TemporaryDirectory()
        write_mock_gpt2(Path(directory.name))
        config = PromptConfig(backbone=directory.name, style=self.style, digits="integer", random_weights=True)
        embed = partial(embed_windows, panel, origins, self.lookback, config, progress=False)
        return jaxts_work.build_embedding_work(embed, len(origins) * len(self.means), directory)

    def build_torch_work(self, use_compile: bool) -> Work:
        import torch
        from transformers import GPT2Config, GPT2Model

        from jaxts.benchmarks.torch_models.training import build_embedding_work

        batch_size = self.torch_batch_size
        batch_count = self.torch_batch_count
        if torch.cuda.is_available():
            batch_size *= ACCELERATOR_BATCH_FACTOR
            batch_count *= ACCELERATOR_TEXT_FACTOR // ACCELERATOR_BATCH_FACTOR
        sequences = replace(self, style="window")._tokenize_prompts()
        mean_length = round(sum(map(len, sequences)) / len(sequences))
        token_ids = np.resize(np.concatenate(sequences), (batch_count, batch_size, mean_length))
        model = GPT2Model(GPT2Config(use_cache=False))
        return build_embedding_work(model, torch.from_numpy(token_ids).long(), -1, use_compile)

    def count_flops(self) -> float:
        """Count a shared prefix once. The last block needs only the keys and values of all but the last token."""
        sequences = self._tokenize_prompts()
        token_count = 0
        attended_count = 0
        previous_tokens: list[int] = []
        # In sorted order, a sequence shares its longest prefix with the one before it.
        for tokens in sorted(sequence.tolist() for sequence in sequences):
            shared_length = _count_shared_tokens(previous_tokens, tokens)
            token_count += len(tokens) - shared_length
            attended_count += sum(range(shared_length + 1, len(tokens) + 1))
            previous_tokens = tokens
        full_block = 24 * WIDTH**2 * token_count + 4 * WIDTH * attended_count
        last_tokens = sum(20 * WIDTH**2 + 4 * WIDTH * len(sequence) for sequence in sequences)
        last_block = 4 * WIDTH**2 * token_count + last_tokens
        return ((LAYER_COUNT - 1) * full_block + last_block) / len(sequences)

    def _generate_windows(self, window_count: int) -> "tuple[Panel, np.ndarray]":
        """Return a panel and the origins of `window_count` windows, of which the first starts a rolling prompt."""
        import pandas as pd

        from jaxts.data.calendars.calendar import Calendar
        from jaxts.data.panel import Panel

        row_count = 2 * self.lookback + window_count
        calendar = Calendar(self.frequency_alias)
        noise = np.random.default_rng(0).normal(size=(row_count, len(self.means)))
        season = np.sin(2 * np.pi * np.arange(row_count) / calendar.seasons[0])[:, None]
        values = np.round(self.means + np.array(self.amplitudes) * (season + 0.4 * noise), 3)
        is_count = np.array(self.means) > 100
        values = np.where(is_count, np.abs(values).round(), values)
        times = pd.date_range("2002-01-01", periods=row_count, freq=self.frequency_alias)
        panel = Panel(values, tuple(map(str, self.means)), ("series",), np.array([0, row_count]), times, calendar)
        first_row = -calendar.get_step_indices(times[:1])[0] % self.lookback
        return panel, first_row + self.lookback + np.arange(window_count)

    def _tokenize_prompts(self) -> list[np.ndarray]:
        from jaxts.text.config import PromptConfig
        from jaxts.text.prompts import format_prompts

        panel, origins = self._generate_windows(self.window_count)
        window_indices, channel_indices = np.divmod(np.arange(len(origins) * len(self.means)), len(self.means))
        config = PromptConfig(style=self.style, digits="integer")
        prompts = format_prompts(panel, origins[window_indices], channel_indices, self.lookback, config)
        return [np.array(encoding.ids, np.int32) for encoding in create_gpt2_tokenizer().encode_batch(prompts)]


def _count_shared_tokens(first: list[int], second: list[int]) -> int:
    min_length = min(len(first), len(second))
    return next((index for index in range(min_length) if first[index] != second[index]), min_length)


_ETTH1 = PromptWorkload(
    "h",
    lookback=96,
    means=(7.4, 2.2, 4.3, 0.9, 3.1, 0.9, 13.3),
    amplitudes=(8, 2, 7, 1.5, 1.2, 0.6, 4),
    window_count=4,
    torch_batch_size=8,
)
_ILI = PromptWorkload(
    "W-TUE",
    lookback=36,
    means=(1.9, 1.8, 3400, 5200, 14000, 1300, 650000),
    amplitudes=(1, 1, 2400, 4000, 9000, 300, 300000),
    window_count=6,
    torch_batch_size=16,
)
CASES = [
    _ETTH1.create_case("gpt2/embed/etth1"),
    _ILI.create_case("gpt2/embed/ili"),
    replace(_ETTH1, style="rolling", window_count=_ETTH1.lookback).create_case("gpt2/rolling/etth1"),
]
