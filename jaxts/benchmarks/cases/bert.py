"""Text embeddings, beside Hugging Face's BERT. The unit is one text, about as long as GDELT's summaries.

The jaxts side is `embed_texts` from strings to an empty cache, so it also tokenizes and stores them. PyTorch is given
tensors, in the unpadded batches that sorting a whole data set by length gives.
"""

import tempfile
from pathlib import Path

import numpy as np

from jaxts.benchmarks import jaxts_work
from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.cases.gpt2 import ACCELERATOR_BATCH_FACTOR, ACCELERATOR_TEXT_FACTOR
from jaxts.benchmarks.mock_backbones import BERT_CHARACTERS, LAYER_COUNT, WIDTH, write_mock_bert

_TEXT_COUNT = 60
_MEAN_LENGTH = 102
_LENGTH_STANDARD_DEVIATION = 32
_TORCH_BATCH_SIZE = 10


def _generate_texts(text_count: int) -> list[str]:
    """Return texts whose mean length, with BERT's two special tokens, is exactly `_MEAN_LENGTH`."""
    generator = np.random.default_rng(0)
    offsets = generator.normal(0, _LENGTH_STANDARD_DEVIATION, text_count // 2).clip(-90, 90).round().astype(int)
    lengths = _MEAN_LENGTH + np.r_[offsets, -offsets]
    return [" ".join(generator.choice(list(BERT_CHARACTERS), length - 2)) for length in lengths]


def _build_jaxts_work() -> Work:
    from jaxts.text.backbone import Backbone
    from jaxts.text.bert import BERT_BASE
    from jaxts.text.sentences import embed_texts

    factor = ACCELERATOR_TEXT_FACTOR if jaxts_work.is_jax_on_accelerator() else 1
    texts = _generate_texts(factor * _TEXT_COUNT)
    directory = tempfile.TemporaryDirectory()
    write_mock_bert(Path(directory.name), BERT_BASE)

    def embed() -> object:
        return embed_texts(texts, Backbone(directory.name, random_weights=True, family="BERT"), progress=False)

    return jaxts_work.build_embedding_work(embed, len(texts), directory)


def _build_torch_work(use_compile: bool) -> Work:
    import torch
    from transformers import BertConfig, BertModel

    from jaxts.benchmarks.torch_models.training import build_embedding_work

    text_count = _TEXT_COUNT
    batch_size = _TORCH_BATCH_SIZE
    if torch.cuda.is_available():
        text_count *= ACCELERATOR_TEXT_FACTOR
        batch_size *= ACCELERATOR_BATCH_FACTOR
    config = BertConfig(use_cache=False)
    token_ids = torch.randint(config.vocab_size, (text_count // batch_size, batch_size, _MEAN_LENGTH))
    return build_embedding_work(BertModel(config, add_pooling_layer=False), token_ids, 0, use_compile)


def _count_flops() -> float:
    """The last block needs only the keys and values of all but the first token."""
    full_block = 24 * WIDTH**2 + 4 * WIDTH * _MEAN_LENGTH
    last_block = 4 * WIDTH**2
    return float(_MEAN_LENGTH * ((LAYER_COUNT - 1) * full_block + last_block))


CASES = [Case("bert/embed/gdelt", _build_jaxts_work, _build_torch_work, _count_flops, uses_float16=True)]
