"""What TimeCMA's attention and fusion do with some windows."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxts.models.diagnostics import Diagnostic, Heatmap, ScalarDiagnostics
from jaxts.models.least_squares import regress_on_features

Tokens = Float[np.ndarray, "windows channels width"]


def describe_attention(
    weights: dict[str, np.ndarray], layer_index: int, channels: tuple[str, ...]
) -> dict[str, Diagnostic]:
    """Average the attention `weights` of each encoder's layer `layer_index`, and of the alignment, over windows."""
    heatmaps: dict[str, Diagnostic] = {}
    for encoder in ("series", "prompt"):
        if (encoder_weights := weights.get(f"{encoder}_encoder{layer_index}")) is not None:
            title = f"The {encoder} encoder: each channel's attention to the others"
            heatmaps[title] = Heatmap(encoder_weights.mean((0, 1)), channels, channels)
    if "align" in weights:
        heatmaps["The alignment: series dimensions (down) on prompt dimensions"] = Heatmap(weights["align"].mean(0))
    return heatmaps


def describe_channels(unfused: Tokens, fused: Tokens, prompt_attention: np.ndarray | None) -> dict[str, Diagnostic]:
    """Measure how distinct the channels' tokens are before and after fusion, and how selective the prompts are."""
    if min(fused.shape[:2]) < 2:
        return {}
    values: dict[str, Any] = {
        "probe before fusion": score_channel_probe(unfused),
        "probe after": score_channel_probe(fused),
        "variance between channels": float(fused.mean(0).var(0).sum() / (fused.var((0, 1)).sum() + 1e-30)),
    }
    if prompt_attention is not None:
        entropy = -(prompt_attention * np.log(prompt_attention + 1e-30)).sum(-1).mean()
        values["prompt attention's entropy"] = float(entropy / np.log(fused.shape[1]))
    explanation = (
        "A probe is the accuracy with which a linear map, fitted to the earlier half of these validation windows, "
        "names the channel of a later token. The variance is a share, after fusion. An entropy of 1 is uniform."
    )
    return {"Channels": ScalarDiagnostics(values, explanation)}


def score_channel_probe(tokens: Tokens) -> float:
    """Return the accuracy with which a linear map of the first half of `tokens` names the channel in the second."""
    window_count, channel_count, width = tokens.shape
    earlier, later = np.split(tokens, [window_count // 2])
    labels = np.tile(np.eye(channel_count), (len(earlier), 1))
    weight, bias = regress_on_features(earlier.reshape(-1, width), labels, 0.1)
    return float(((later @ weight + bias).argmax(-1) == np.arange(channel_count)).mean())
