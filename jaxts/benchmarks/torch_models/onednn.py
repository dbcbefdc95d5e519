"""PyTorch's large matrix products through oneDNN. Its default, MKL, reaches under half the peak on some AMD CPUs."""

import warnings

import torch
from torch import Tensor

# Below this many multiplications, calling oneDNN costs more than it saves.
_MIN_MULTIPLICATION_COUNT = 2**22


def reroute_matmuls() -> torch.library.Library:
    """Replace the CPU's matrix products, forward and backward, for as long as the result is referenced."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        library.impl("mm", _compute_mm, "CPU")
        library.impl("addmm", _compute_addmm, "CPU")
    return library


def _is_rerouted(left: Tensor, right: Tensor) -> bool:
    return left.dtype == torch.float32 and left.numel() * right.shape[1] >= _MIN_MULTIPLICATION_COUNT


def _apply_onednn_linear(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")


def _compute_mm(left: Tensor, right: Tensor) -> Tensor:
    if _is_rerouted(left, right):
        return _apply_onednn_linear(left, right)
    return torch.mm(left, right, out=left.new_empty(0))


def _compute_addmm(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Tensor:
    if not scales and bias.shape == right.shape[1:] and _is_rerouted(left, right):
        return _apply_onednn_linear(left, right, bias)
    return torch.ops.aten.addmm.out(bias, left, right, **scales, out=left.new_empty(0))
