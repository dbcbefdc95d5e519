"""`jaxts benchmark`: speed beside PyTorch.

Each side of a case runs in its own process, whose time and memory must not include the other framework. So JAX and
PyTorch are imported inside functions, except in `torch_models`, `profiling` and `recipes.preparation`.
"""
