"""The order of the batches, as a function of the seed and the step."""

from typing import Any, Protocol

import numpy as np


class Examples(Protocol):
    """Examples on the host: whatever a loss needs, beside the rows on the device, to gather a batch.

    Those too many to shuffle in memory also have `order(seed, pass_index, batch_size, positions)`.
    """

    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray) -> Any:
        """Return a tree of arrays whose leading axes are those of `indices`."""


class BatchSampler:
    """Selects the `examples` of each step, in batches of `batch_size`. With `shuffle`, each pass has a new order."""

    def __init__(self, examples: Examples, batch_size: int, shuffle: bool) -> None:
        self.batches_per_pass = len(examples) // batch_size
        self._examples = examples
        self._batch_size = batch_size
        self._shuffle = shuffle
        self._order_key: tuple[int, int] | None = None
        self._order = np.zeros(0, np.int32)

    def sample_examples(self, seed: int, first_step: int, step_count: int, batch_indices: np.ndarray) -> Any:
        """Return the examples at `batch_indices` of the batches of `step_count` steps, with a leading step axis."""
        pass_indices, batch_numbers = np.divmod(np.arange(first_step, first_step + step_count), self.batches_per_pass)
        positions = batch_numbers[:, None, None] * self._batch_size + batch_indices % self._batch_size
        indices = [
            self._get_example_indices(seed, int(pass_index), positions[pass_indices == pass_index])
            for pass_index in np.unique(pass_indices)
        ]
        return self._examples.take(np.concatenate(indices))

    def _get_example_indices(self, seed: int, pass_index: int, positions: np.ndarray) -> np.ndarray:
        """The few examples that do not fill a batch are left out of this pass."""
        if self._shuffle and (compute_order := getattr(self._examples, "get_shuffled_indices", None)):
            return compute_order(seed, pass_index, self._batch_size, positions)
        positions = positions + len(self._examples) % self._batch_size
        if not self._shuffle:
            return positions
        if self._order_key != (seed, pass_index):
            self._order_key = seed, pass_index
            self._order = np.arange(len(self._examples), dtype=np.int32)
            np.random.default_rng([seed, pass_index]).shuffle(self._order)
        return self._order[positions]
