"""Whole operations, each with a reference in plain JAX and any faster implementations for a platform.

A kernel runs its reference, whose docstring defines it, unless it is traced inside `select_kernels`.
"""

from jaxts.kernels.cpu import attention as cpu_attention
from jaxts.kernels.cpu import batching as cpu_batching
from jaxts.kernels.cpu import convolution as cpu_convolution
from jaxts.kernels.cpu import fusion_barriers as cpu_barriers
from jaxts.kernels.cpu import linear as cpu_linear
from jaxts.kernels.cpu import lstm as cpu_lstm
from jaxts.kernels.cpu import scinet as cpu_scinet
from jaxts.kernels.cpu import sine as cpu_sine
from jaxts.kernels.dispatch import Kernel, select_kernels
from jaxts.kernels.gpu import attention as gpu_attention
from jaxts.kernels.gpu import lstm as gpu_lstm
from jaxts.kernels.gpu import scinet as gpu_scinet
from jaxts.kernels.reference import attention, batching, convolution, linear, lstm, residual, scinet, sine

__all__ = ["Kernel", "select_kernels"]

add_residual = Kernel(residual.add_residual, cpu=cpu_barriers.add_residual)
apply_affine_linear = Kernel(linear.apply_affine_linear, cpu=cpu_linear.apply_affine_linear)
apply_frozen_linear = Kernel(linear.apply_frozen_linear, cpu=cpu_linear.apply_frozen_linear)
compute_sine = Kernel(sine.compute_sine, cpu=cpu_sine.compute_sine)
map_examples = Kernel(batching.map_examples, cpu=cpu_batching.map_examples)

compute_packed_attention = Kernel(
    attention.compute_packed_attention,
    accepts_any_float=True,
    cpu=cpu_attention.compute_packed_attention,
    gpu=gpu_attention.compute_packed_attention,
)

split_even_odd = Kernel(scinet.split_even_odd, cpu=cpu_scinet.split_even_odd)
apply_filter_pair = Kernel(scinet.apply_filter_pair, cpu=cpu_scinet.apply_filter_pair, gpu=gpu_scinet.apply_filter_pair)
map_groups = Kernel(scinet.map_groups, cpu=cpu_scinet.map_groups)

convolve = Kernel(convolution.convolve, cpu=cpu_convolution.convolve)
max_pool = Kernel(convolution.max_pool, cpu=cpu_convolution.max_pool)
convolve_and_pool = Kernel(convolution.convolve_and_pool, cpu=cpu_convolution.convolve_and_pool)

scan_lstm = Kernel(lstm.scan_lstm, cpu=cpu_lstm.scan_lstm, gpu=gpu_lstm.scan_lstm)
