"""The configuration and a small tokenizer of a GPT-2 or a BERT, so that one with random weights needs no download."""

import json
import string
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

if TYPE_CHECKING:
    from jaxts.text.backbone import Architecture

# The sizes that the smallest GPT-2 and BERT share.
WIDTH = 768
HEAD_COUNT = 12
LAYER_COUNT = 12

BERT_CHARACTERS = string.ascii_lowercase + string.digits
_PROMPT_WORDS = "to the values were every hour week The total trend value was -"


def create_gpt2_tokenizer() -> Tokenizer:
    """Return a tokenizer that splits prompts about as GPT-2's does: into words, small numbers, years and 3 digits."""
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "From", "000000"]
    tokens += [str(year) for year in range(1990, 2030)]
    tokens += [f"{number:0{digit_count}}" for digit_count in (2, 3) for number in range(10**digit_count)]
    words = [*_PROMPT_WORDS.split(), *map(str, range(521)), *(f"0{digit}" for digit in range(10))]
    tokens += [f"Ġ{word}" for word in words]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="?", continuing_subword_prefix=""))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def write_mock_gpt2(directory: Path, architecture: "Architecture | None" = None) -> None:
    """Write all of a GPT-2 but its weights to `directory`. The default `architecture` is the smallest published one."""
    from jaxts.text.backbone import Architecture

    architecture = architecture or Architecture()
    config = {
        "model_type": "gpt2",
        "vocab_size": architecture.vocabulary,
        "n_positions": architecture.positions,
        "n_embd": architecture.width,
        "n_head": architecture.heads,
        "n_layer": architecture.layers,
    }
    _write_backbone(directory, config, create_gpt2_tokenizer())


def write_mock_bert(directory: Path, architecture: "Architecture") -> None:
    """Write all of a BERT but its weights to `directory`. It has a token for each of `BERT_CHARACTERS`."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *BERT_CHARACTERS]
    tokens += [f"##{character}" for character in BERT_CHARACTERS]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    config = {
        "model_type": "bert",
        "intermediate_size": 4 * architecture.width,
        "vocab_size": architecture.vocabulary,
        "max_position_embeddings": architecture.positions,
        "hidden_size": architecture.width,
        "num_attention_heads": architecture.heads,
        "num_hidden_layers": architecture.layers,
    }
    _write_backbone(directory, config, tokenizer)


def _write_backbone(directory: Path, config: dict[str, object], tokenizer: Tokenizer) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(directory / "tokenizer.json"))
