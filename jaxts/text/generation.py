"""Hub models that generate and compare texts, through transformers and PyTorch. Every output is cached on disk."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import get_local_cache_directory
from jaxts.text.progress import track_progress

FORMAT_VERSION = 1
_BATCH_SIZE = 16
_MAX_INPUT_TOKENS = 512
_MAX_NEW_TOKENS = 96
_LOCK_TIMEOUT_SECONDS = 60

BatchFunction = Callable[[list[str]], list[bytes]]


class _HubModel:
    """A model that is loaded only if the cache lacks an output. The name of a subclass is part of the cache key.

    Args:
        name: A name on the Hugging Face hub, or a directory.
        progress: Whether to show the progress.
    """

    def __init__(self, name: str, progress: bool = True) -> None:
        self.name = name
        self._progress = progress
        self._modification_time = 0
        directory = Path(name).expanduser()
        if directory.is_dir():
            self.name = str(directory.absolute())
            self._modification_time = max((path.stat().st_mtime_ns for path in directory.iterdir()), default=0)

    def _get_outputs(self, inputs: Sequence[str], compute_batch: BatchFunction) -> list[bytes]:
        """Return the output for each of `inputs`, calling `compute_batch` on those that the cache lacks."""
        path = get_local_cache_directory() / "generated" / f"v{FORMAT_VERSION}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        identity = repr((type(self).__name__, self.name, self._modification_time))
        keys = {text: hashlib.sha256((identity + text).encode()).digest() for text in inputs}
        try:
            with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as database:
                outputs = self._populate_cache(database, keys, compute_batch)
        except sqlite3.Error as error:
            raise JaxtsError(f"Cannot use the cache {path} ({error}). Delete it, or set JAXTS_CACHE.") from error
        return [outputs[text] for text in inputs]

    def _populate_cache(
        self, database: sqlite3.Connection, keys: dict[str, bytes], compute_batch: BatchFunction
    ) -> dict[str, bytes]:
        """Return the output for each text in `keys`. Each batch is committed, so an interruption loses at most one."""
        database.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB)")
        query = "SELECT answer FROM answers WHERE key = ?"
        outputs = {text: row[0] for text, key in keys.items() for row in database.execute(query, (key,))}
        missing_texts = sorted(keys.keys() - outputs.keys(), key=lambda text: (len(text), text))
        with track_progress(len(missing_texts), self._progress and bool(missing_texts), self.name) as advance_progress:
            for batch in batched(missing_texts, _BATCH_SIZE):
                outputs |= zip(batch, compute_batch(list(batch)), strict=True)
                rows = [(keys[text], outputs[text]) for text in batch]
                with database:
                    database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)
                advance_progress(len(batch))
        return outputs

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise JaxtsError(
                "Summarizing needs PyTorch and transformers. Install jaxts with its `summarize` extra."
            ) from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            model = self._get_model_class(transformers, config).from_pretrained(self.name, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise JaxtsError(
                f"Could not load the model {self.name!r} ({type(error).__name__}). Check the name and the network."
            ) from error
        return tokenizer, model.to("cuda" if torch.cuda.is_available() else "cpu").eval().requires_grad_(False)

    def _get_model_class(self, transformers: Any, config: Any) -> Any:
        return transformers.AutoModel

    def _tokenize_texts(self, texts: list[str]) -> Any:
        tokenizer, model = self._tokenizer_and_model
        max_length = min(_MAX_INPUT_TOKENS, tokenizer.model_max_length)
        inputs = tokenizer(texts, truncation=True, max_length=max_length, padding=True, return_tensors="pt")
        return inputs.to(model.device)


class Writer(_HubModel):
    """Greedy generation with an encoder-decoder such as T5, or with a chat model."""

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """Return the text that the model generates for each of `prompts`."""
        return [output.decode() for output in self._get_outputs(prompts, self._generate_batch)]

    def _get_model_class(self, transformers: Any, config: Any) -> Any:
        return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM

    def _generate_batch(self, prompts: list[str]) -> list[bytes]:
        tokenizer, model = self._tokenizer_and_model
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        inputs = self._tokenize_texts(prompts)
        options = {"max_new_tokens": _MAX_NEW_TOKENS, "do_sample": False}
        if model.config.is_encoder_decoder:
            ids = model.generate(
                inputs.input_ids, attention_mask=inputs.attention_mask, no_repeat_ngram_size=4, **options
            )
        else:
            inputs = self._tokenize_chats(tokenizer.batch_decode(inputs.input_ids, skip_special_tokens=True))
            ids = model.generate(inputs.input_ids, attention_mask=inputs.attention_mask, **options)
            ids = ids[:, inputs.input_ids.shape[1] :]
        return [" ".join(text.split()).encode() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    def _tokenize_chats(self, prompts: list[str]) -> Any:
        tokenizer, model = self._tokenizer_and_model
        if tokenizer.chat_template:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(prompts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt")
        return inputs.to(model.device)


class Ranker(_HubModel):
    """A sentence encoder, whose last states are averaged."""

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each of `texts`, so that dot products are cosine similarities."""
        return np.array([np.frombuffer(output, "<f4") for output in self._get_outputs(texts, self._embed_batch)])

    def _embed_batch(self, texts: list[str]) -> list[bytes]:
        _, model = self._tokenizer_and_model
        inputs = self._tokenize_texts(texts)
        sums = (model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1).float().cpu()
        return [vector.numpy().astype("<f4").tobytes() for vector in sums / sums.norm(dim=1, keepdim=True)]
