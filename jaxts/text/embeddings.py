"""The last-token embedding of every window's prompts, computed once and cached."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float32, Int64
from numpy.typing import ArrayLike

from jaxts.data.panel import Panel
from jaxts.runtime import distributed
from jaxts.text.backbone import Backbone
from jaxts.text.cache import KEY_DTYPE, EmbeddingStore, Keys, compute_prompt_keys
from jaxts.text.cache_population import Indices, find_cached_rows, is_embedding_skipped, populate_store, split_chunks
from jaxts.text.config import PromptConfig
from jaxts.text.packing import Tokens, build_prefix_trees, divide_rounding_up
from jaxts.text.precision import Precision, resolve_precision
from jaxts.text.progress import describe_duration
from jaxts.text.prompts import find_start_rows, format_prompts
from jaxts.text.tokens import tokenize_prompts

# The length check and the time estimate each tokenize at most this many prompts.
_MAX_SAMPLE_SIZE = 512
_PROMPTS_PER_LENGTH_CHECK = 64


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One vector for each window and channel, or for each text.

    Attributes:
        vectors: A memory map of the cache.
        rows: The row in `vectors` of each embedding.
        computed_count: The number of distinct embeddings that were not cached before.
    """

    vectors: Float32[np.ndarray, "rows width"]
    rows: Int64[np.ndarray, "*shape"]
    computed_count: int

    @classmethod
    def create_zeros(cls, shape: tuple[int, ...], width: int) -> Self:
        """Return zero vectors of length `width`, with `rows` of `shape`."""
        return cls(np.zeros((1, width), np.float32), np.broadcast_to(0, shape), 0)

    @property
    def width(self) -> int:
        """The length of an embedding."""
        return self.vectors.shape[1]

    def take(self, indices: ArrayLike) -> Float32[np.ndarray, "*shape width"]:
        """Return the embeddings of the windows or texts at `indices`, in the order in which they were requested."""
        return np.asarray(self.vectors)[self.rows[np.asarray(indices, np.int64)]]


def embed_windows(
    panel: Panel, origins: ArrayLike, lookback: int, config: PromptConfig, *, progress: bool = True
) -> Embeddings:
    """Embed each channel of each window, computing only what the cache lacks.

    Args:
        panel: The series.
        origins: The row after each window, which has the rows `origin - lookback : origin`.
        lookback: The number of rows in a window.
        config: The prompts and the model.
        progress: Whether to print a time estimate and the progress.

    Returns:
        Embeddings whose `rows` have the shape [windows, channels].

    Raises:
        JaxtsError: If a window is not inside one series, a prompt is too long, or the model or the cache is unusable.
    """
    origin_rows = np.asarray(origins, np.int64)
    channel_count = len(panel.channels)
    backbone = Backbone(config.backbone, config.random_weights)
    if is_embedding_skipped():
        return Embeddings.create_zeros((len(origin_rows), channel_count), backbone.architecture.width)
    order = _sort_by_prefix(find_start_rows(panel, origin_rows, lookback, config), channel_count)

    def get_prompts(prompt_indices: Indices) -> list[str]:
        window_indices, channel_indices = np.divmod(order[prompt_indices], channel_count)
        return format_prompts(panel, origin_rows[window_indices], channel_indices, lookback, config)

    prompt_keys, prompt_lengths = _hash_prompts(get_prompts, len(order))
    keys, prompt_indices, key_indices = np.unique(prompt_keys, return_index=True, return_inverse=True)
    precision = resolve_precision(config.precision)
    store = EmbeddingStore(backbone.fingerprint, precision, backbone.architecture.width)
    key_rows, is_missing = find_cached_rows(store, keys)
    missing_prompts = np.sort(prompt_indices[is_missing])
    if len(missing_prompts):
        # These import JAX, which reading a warm cache does not need.
        from jaxts.text.gpt2_encoder import GPT2Encoder
        from jaxts.text.replication import load_encoder

        def tokenize_keys(indices: Indices) -> list[Tokens]:
            return tokenize_prompts(backbone, get_prompts(prompt_indices[indices]))

        # A prompt that is too long should raise its error before any is encoded.
        tokenize_prompts(backbone, get_prompts(_select_longest(missing_prompts, prompt_lengths)))
        if progress and distributed.is_primary_process():
            sample = get_prompts(missing_prompts[:_MAX_SAMPLE_SIZE])
            _print_estimate(backbone, precision, sample, len(missing_prompts), len(keys))
        encoder = load_encoder(GPT2Encoder, backbone, backbone.fingerprint, precision, config.fused_attention)
        key_rows = populate_store(store, keys, key_indices[missing_prompts], tokenize_keys, encoder, progress)
    rows = np.empty(len(order), np.int64)
    rows[order] = key_rows[key_indices]
    return Embeddings(store.map_vectors(), rows.reshape(-1, channel_count), len(missing_prompts))


def compute_last_token_attention(
    panel: Panel, origin: int, channel: int, lookback: int, config: PromptConfig
) -> tuple[list[str], Float32[np.ndarray, " tokens"]]:
    """Return one prompt's tokens, and its last token's attention to each in the last block, averaged over heads.

    The prompt is that of `channel` in the window before `origin`. See `embed_windows` for the other arguments.
    """
    backbone = Backbone(config.backbone, config.random_weights)
    prompts = format_prompts(panel, np.array([origin]), np.array([channel]), lookback, config)
    (ids,) = tokenize_prompts(backbone, prompts)
    keys = compute_prompt_keys(prompts)
    # The weights are cached like an embedding, so that a run on a warm cache never loads the model.
    store = EmbeddingStore(f"{backbone.fingerprint}-attention", "float32", backbone.architecture.positions)
    if store.find_rows(keys)[0] < 0:
        from jaxts.text.gpt2_encoder import compute_final_attention
        from jaxts.text.weights import load_params

        weights = compute_final_attention(backbone.architecture, load_params(backbone), ids)
        store.append_vectors(keys, np.pad(weights, (0, store.width - len(ids)))[None])
    (row,) = store.find_rows(keys)
    return backbone.tokenizer.decode_tokens(ids), np.array(store.map_vectors()[row, : len(ids)])


def _sort_by_prefix(start_rows: Int64[np.ndarray, " windows"], channel_count: int) -> Indices:
    """Return every `window_index * channel_count + channel_index`, with prompts of a common prefix adjacent."""
    return np.argsort((start_rows[:, None] * channel_count + np.arange(channel_count)).ravel(), kind="stable")


def _hash_prompts(get_prompts: Callable[[Indices], list[str]], prompt_count: int) -> tuple[Keys, Indices]:
    """Return the key of every prompt, and its length in characters."""
    keys = np.empty(prompt_count, KEY_DTYPE)
    lengths = np.empty(prompt_count, np.int32)
    for chunk in split_chunks(np.arange(prompt_count)):
        prompts = get_prompts(chunk)
        keys[chunk] = compute_prompt_keys(prompts)
        lengths[chunk] = [len(prompt) for prompt in prompts]
    return keys, lengths


def _select_longest(prompt_indices: Indices, prompt_lengths: Indices) -> Indices:
    sample_size = min(_MAX_SAMPLE_SIZE, divide_rounding_up(len(prompt_indices), _PROMPTS_PER_LENGTH_CHECK))
    return prompt_indices[np.argsort(prompt_lengths[prompt_indices])[-sample_size:]]


def _print_estimate(
    backbone: Backbone, precision: Precision, sample: list[str], missing_count: int, total_count: int
) -> None:
    """Print how long `missing_count` prompts will take, if they share as many tokens as those of `sample`."""
    from jaxts.text.gpt2_encoder import estimate_seconds_per_token

    (tree,) = build_prefix_trees(tokenize_prompts(backbone, sample), 1)
    local_token_count = len(tree.tokens) / len(sample) * missing_count / distributed.get_process_count()
    duration = describe_duration(local_token_count * estimate_seconds_per_token(backbone.architecture, precision))
    model_name = backbone.name + (" (random weights)" if backbone.random_weights else "")
    cached_note = f" ({total_count - missing_count:,} more are cached)" if missing_count < total_count else ""
    print(f"Embedding {missing_count:,} prompts{cached_note} with {model_name}: {duration}.", file=sys.stderr)
