"""The host prepares the next chunk while the encoder works on the present one."""

import threading

import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.text import cache_population
from jaxts.text.cache import EmbeddingStore, compute_prompt_keys
from jaxts.text.cache_population import EmbeddingBatch, populate_store

KEYS = np.sort(compute_prompt_keys("abcd"))


class MockEncoder:
    """Embeds a sequence as itself, after it calls `on_encode`."""

    def __init__(self, on_encode=lambda: None):
        self.on_encode = on_encode

    def plan_packs(self, sequences):
        return sequences

    def encode_plan(self, plan):
        self.on_encode()
        yield EmbeddingBatch(np.arange(len(plan)), np.array(plan, np.float32))


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(cache_population, "CHUNK_SIZE", 2)
    return EmbeddingStore("weights", "float32", 1)


def test_second_chunk_is_tokenized_while_first_is_encoded(store):
    # Each side waits for the other, so sequential execution breaks the barrier.
    barrier = threading.Barrier(2, timeout=30)
    encode_actions = iter([barrier.wait, lambda: None])

    def tokenize_keys(indices):
        if indices[0] == 2:
            barrier.wait()
        return indices[:, None]

    encoder = MockEncoder(on_encode=lambda: next(encode_actions)())
    rows = populate_store(store, KEYS, np.arange(4), tokenize_keys, encoder, show_progress=False)

    assert store.map_vectors()[rows, 0].tolist() == [0, 1, 2, 3]


def test_tokenizer_error_is_raised_after_earlier_chunk_is_stored(store):
    def tokenize_keys(indices):
        if indices[0] == 2:
            raise JaxtsError("invalid prompt")
        return indices[:, None]

    with pytest.raises(JaxtsError, match="invalid prompt"):
        populate_store(store, KEYS, np.arange(4), tokenize_keys, MockEncoder(), show_progress=False)

    assert store.find_rows(KEYS).tolist() == [0, 1, -1, -1]
