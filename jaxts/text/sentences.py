"""BERT's embeddings of free text, computed once and cached."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxts.runtime import distributed
from jaxts.text.backbone import Backbone
from jaxts.text.cache import EmbeddingStore, compute_prompt_keys
from jaxts.text.cache_population import Indices, find_cached_rows, is_embedding_skipped, populate_store
from jaxts.text.embeddings import Embeddings
from jaxts.text.packing import Tokens
from jaxts.text.precision import Precision, resolve_precision

NO_TEXT = "No text is available for this time."
"""The text that is embedded instead of an empty one."""

# No tokenizer averages this many characters per token, so later characters cannot reach the model.
_MAX_CHARACTERS_PER_TOKEN = 32

Texts = Sequence[str] | np.ndarray


class TextCounts(NamedTuple):
    """The numbers of distinct texts: all, those that are truncated, and those with mostly unknown tokens."""

    total: int
    truncated: int
    unknown: int


def embed_texts(
    texts: Texts,
    backbone: Backbone,
    precision: Precision = "auto",
    *,
    fused_attention: bool = False,
    progress: bool = True,
) -> Embeddings:
    """Return the last layer's [CLS] state for each text, computing only what the cache lacks.

    Args:
        texts: The texts. An empty one is embedded as `NO_TEXT`, and a long one is truncated.
        backbone: A BERT.
        precision: As in `PromptConfig`.
        fused_attention: As in `PromptConfig`.
        progress: Whether to print the progress.

    Raises:
        JaxtsError: If the model or the cache is unusable.
    """
    if is_embedding_skipped():
        return Embeddings.create_zeros((len(texts),), backbone.architecture.width)
    text_codes, distinct_texts = pd.factorize(np.asarray(texts, object))
    prompts = np.array([_trim_text(text, backbone) or NO_TEXT for text in distinct_texts], object)
    keys, prompt_indices, key_indices = np.unique(compute_prompt_keys(prompts), return_index=True, return_inverse=True)
    precision = resolve_precision(precision)
    store = EmbeddingStore(backbone.fingerprint, precision, backbone.architecture.width)
    key_rows, is_missing = find_cached_rows(store, keys)
    missing_indices = np.flatnonzero(is_missing)
    if len(missing_indices):
        # These import JAX, which reading a warm cache does not need.
        from jaxts.text.bert_encoder import BertEncoder
        from jaxts.text.replication import load_encoder

        def tokenize_keys(indices: Indices) -> list[Tokens]:
            return tokenize_texts(backbone, prompts[prompt_indices[indices]])

        if progress and distributed.is_primary_process():
            print(f"Embedding {len(missing_indices):,} texts with {backbone.name}.", file=sys.stderr)
        encoder = load_encoder(BertEncoder, backbone, backbone.fingerprint, precision, fused_attention)
        key_rows = populate_store(store, keys, missing_indices, tokenize_keys, encoder, progress)
    return Embeddings(store.map_vectors(), key_rows[key_indices][text_codes], len(missing_indices))


def tokenize_texts(backbone: Backbone, texts: Texts) -> list[Tokens]:
    """Return the token ids of `texts` between [CLS] and [SEP], truncated to the positions of `backbone`."""
    max_length = backbone.architecture.positions
    return [
        ids if len(ids) <= max_length else np.concatenate([ids[: max_length - 1], ids[-1:]])
        for ids in _tokenize_without_truncation(backbone, texts)
    ]


def count_texts(texts: np.ndarray, backbone: Backbone) -> TextCounts:
    """Count the distinct, nonempty `texts`, and those that `backbone` reads only in part."""
    distinct_texts = [text for text in pd.unique(texts) if text.strip()]
    unknown_id = backbone.tokenizer.get_token_id("[UNK]")
    truncated_count = 0
    unknown_count = 0
    for text, ids in zip(distinct_texts, _tokenize_without_truncation(backbone, distinct_texts), strict=True):
        truncated_count += len(ids) > backbone.architecture.positions or _trim_text(text, backbone) != text.strip()
        content_ids = ids[1:-1]
        unknown_count += 2 * int((content_ids == unknown_id).sum()) > len(content_ids)
    return TextCounts(len(distinct_texts), truncated_count, unknown_count)


def _trim_text(text: str, backbone: Backbone) -> str:
    return text.strip()[: _MAX_CHARACTERS_PER_TOKEN * backbone.architecture.positions]


def _tokenize_without_truncation(backbone: Backbone, texts: Texts) -> list[Tokens]:
    return backbone.tokenizer.encode_texts([_trim_text(text, backbone) for text in texts], add_special_tokens=True)
