"""The permutation entropy of windows, before and after SCINet's tree."""

import math

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from jaxts.models.diagnostics import ScalarDiagnostics

_ORDER = 6

Windows = Float[np.ndarray, "channels steps windows"]


def compute_permutation_entropy(windows: Windows, order: int = _ORDER) -> float:
    """Return the entropy of the orderings of `order` consecutive steps (Bandt and Pompe, 2002), from 0 to 1.

    It is the mean over the channels of `windows`.
    """
    entropies = []
    for channel in windows:
        orderings = sliding_window_view(channel.T, order, 1).argsort(kind="stable") @ order ** np.arange(order)
        probabilities = np.unique(orderings, return_counts=True)[1] / orderings.size
        entropies.append(-probabilities @ np.log(probabilities) / math.log(math.factorial(order)))
    return float(np.mean(entropies))


def describe_entropy(inputs: Windows, tree_outputs: Windows, decoder_inputs: Windows) -> ScalarDiagnostics:
    """Return the permutation entropy at these three stages of a stack."""
    order = min(_ORDER, inputs.shape[1])
    stages = {"input": inputs, "tree's output": tree_outputs, "decoder's input": decoder_inputs}
    return ScalarDiagnostics(
        {name: compute_permutation_entropy(windows, order) if order > 1 else None for name, windows in stages.items()},
        f"Of the orderings of {order} steps in a row, in the first stack on validation windows. 1 is noise.",
    )
