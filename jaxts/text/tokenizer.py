"""One interface to both APIs of the `tokenizers` package: a plain install gets 1.0, and transformers requires 0.23."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxts.text.packing import Tokens

# The library's encodings take about a hundred bytes per token, so they are converted in batches.
_BATCH_SIZE = 512


class Tokenizer:
    """The tokenizer in a `tokenizer.json`, without any truncation or padding that the file specifies."""

    def __init__(self, path: Path) -> None:
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
        if hasattr(tokenizer, "compile"):
            tokenizer.truncation = None
            tokenizer.padding = None
            tokenizer = tokenizer.compile()
            self._encode_batch = tokenizer.encode_batch
        else:
            tokenizer.no_truncation()
            tokenizer.no_padding()
            self._encode_batch = tokenizer.encode_batch_fast
        self._tokenizer = tokenizer
        self.vocabulary_size: int = tokenizer.get_vocab_size()

    def encode_texts(self, texts: Sequence[str], *, add_special_tokens: bool) -> list[Tokens]:
        """Return the token ids of each text."""
        sequences = []
        for start in range(0, len(texts), _BATCH_SIZE):
            encodings = self._encode_batch(texts[start : start + _BATCH_SIZE], add_special_tokens=add_special_tokens)
            sequences += [np.array(encoding.ids, np.int32) for encoding in encodings]
        return sequences

    def decode_tokens(self, token_ids: Tokens) -> list[str]:
        """Return the text of each token."""
        return [self._tokenizer.decode([token_id], skip_special_tokens=False) for token_id in token_ids.tolist()]

    def get_token_id(self, token: str) -> int | None:
        """Return the id of `token`, or None if it is not in the vocabulary."""
        return self._tokenizer.token_to_id(token)
