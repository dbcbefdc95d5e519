"""The arithmetic that each forecaster's matrix products and convolutions need for one window's forward pass.

A training step needs three times as much: one product forward and two backward. Frozen weights need one backward.
"""


def count_scinet_flops(
    lookback: int,
    horizon: int,
    channels: int,
    expansion: float,
    levels: int,
    stacks: int = 1,
    kernel: int = 5,
    groups: int = 1,
    keep: int = 0,
    independent: bool = False,
    **_: object,
) -> float:
    """Count the filters and the decoders. The arguments are those of `torch_models.scinet.SCINet`."""
    mixed_channels = 1 if independent else channels
    connection_count = channels * max(int(mixed_channels * expansion), groups) / groups
    later_length = min(keep or lookback, lookback) + horizon
    multiplication_count = 0.0
    for length in [lookback] + [later_length] * (stacks - 1):
        multiplication_count += length * horizon * channels
        for level in range(levels):
            filter_count = 4 * 2**level
            step_count = length / 2 ** (level + 1)
            multiplication_count += filter_count * connection_count * (kernel * (step_count + 2) + 3 * step_count)
    return 2 * multiplication_count


def count_timecma_flops(
    lookback: int,
    horizon: int,
    channels: int,
    width: int,
    prompt_width: int = 768,
    encoder_layers: int = 1,
    decoder_layers: int = 1,
    feedforward: int = 2048,
    **_: object,
) -> float:
    """Count the encoders, the alignment and the decoder. The arguments are those of `torch_models.timecma.TimeCMA`."""

    def count_layer(layer_width: int, attention_count: int) -> int:
        attention = 4 * layer_width**2 + 2 * channels * layer_width
        return attention_count * attention + 2 * layer_width * feedforward

    embedding_and_head = width * (lookback + horizon)
    encoders = encoder_layers * (count_layer(width, 1) + count_layer(prompt_width, 1))
    alignment = 2 * channels * (width + prompt_width) + 2 * width * prompt_width
    decoder = decoder_layers * count_layer(width, 2)
    return 2.0 * channels * (embedding_and_head + encoders + alignment + decoder)


def count_gpt4mts_flops(
    lookback: int, patch: int, stride: int, width: int, layers: int, channels: int = 1, **_: object
) -> float:
    """Count GPT-2's blocks and the text's projection. The arguments are those of `torch_models.gpt4mts.GPT4MTS`."""
    patch_count = (lookback + stride - patch) // stride + 1
    series_matrix_count = 12 * layers * channels
    # The last block needs only the prompt's keys and values.
    prompt_matrix_count = 1 + 12 * (layers - 1) + 2
    return 2.0 * patch_count * width**2 * (series_matrix_count + prompt_matrix_count)
