"""Prompts as GPT-2's token ids."""

from collections.abc import Sequence

from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.packing import Tokens


def tokenize_prompts(backbone: Backbone, prompts: Sequence[str]) -> list[Tokens]:
    """Return the token ids of each of `prompts`.

    Raises:
        JaxtsError: If a prompt has no tokens, or more than `backbone` has positions.
    """
    sequences = backbone.tokenizer.encode_texts(prompts, add_special_tokens=False)
    lengths = [len(sequence) for sequence in sequences]
    position_count = backbone.architecture.positions
    if max(lengths, default=0) > position_count:
        raise JaxtsError(
            f"A prompt has {max(lengths)} tokens, but {backbone.name} reads at most {position_count}. Use a shorter "
            "lookback or fewer digits, or rescale large values; a rolling prompt lists up to twice the lookback."
        )
    if 0 in lengths:
        raise JaxtsError(f"The tokenizer of {backbone.name} gives a prompt 0 tokens. Use GPT-2's byte-level tokenizer.")
    return sequences
