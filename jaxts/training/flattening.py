"""Small parameters joined into one vector, so that an update and an all-reduce are a few operations, not hundreds."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

# Larger arrays stay separate: copying them in and out would cost more than it saves.
_MAX_JOINED_SIZE = 2**15


class FlatParameters(NamedTuple):
    """The small arrays of a tree of parameters, concatenated, and each large one."""

    vector: Any
    large_arrays: tuple[Any, ...]


@dataclass(frozen=True)
class ParameterFlattener:
    """Converts between a tree of parameters and `FlatParameters`. Unless it `is_enabled`, it changes nothing."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    is_enabled: bool

    @classmethod
    def from_params(cls, params: Any, is_enabled: bool = True) -> Self:
        """Create the flattener of trees like `params`. One vector has one dtype, so they must be float32."""
        leaves, structure = jax.tree.flatten(params)
        is_float32 = all(leaf.dtype == np.float32 for leaf in leaves)
        return cls(structure, tuple(leaf.shape for leaf in leaves), is_enabled and is_float32)

    def flatten(self, params: Any) -> Any:
        """Convert `params` to their flat form, in NumPy."""
        if not self.is_enabled:
            return params
        leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(params)]
        small_arrays = [leaf.ravel() for leaf in leaves if leaf.size <= _MAX_JOINED_SIZE]
        large_arrays = tuple(leaf for leaf in leaves if leaf.size > _MAX_JOINED_SIZE)
        return FlatParameters(np.concatenate([np.zeros(0, np.float32), *small_arrays]), large_arrays)

    def unflatten(self, flat_params: Any) -> Any:
        """Convert `flat_params`, in NumPy or in JAX, back to their tree."""
        if not self.is_enabled:
            return flat_params
        # The gradient of a split is one concatenation, where that of many slices is many pads.
        split: Any = np.split if isinstance(flat_params.vector, np.ndarray) else jnp.split
        ends = np.cumsum([size for size in map(math.prod, self.shapes) if size <= _MAX_JOINED_SIZE], dtype=int)
        small_arrays = iter(split(flat_params.vector, ends[:-1]))
        large_arrays = iter(flat_params.large_arrays)
        leaves = [
            next(small_arrays).reshape(shape) if math.prod(shape) <= _MAX_JOINED_SIZE else next(large_arrays)
            for shape in self.shapes
        ]
        return jax.tree.unflatten(self.structure, leaves)

    def unflatten_all(self, tree: Any) -> Any:
        """Unflatten every `FlatParameters` in `tree`, such as the moments in an optimizer's state."""
        return jax.tree.map(lambda node: self.unflatten(node) if _is_flat(node) else node, tree, is_leaf=_is_flat)

    def flatten_like(self, tree: Any, template: Any) -> Any:
        """Invert `unflatten_all`: flatten each subtree of `tree` where `template` has `FlatParameters`."""

        def flatten_node(template_node: Any, node: Any) -> Any:
            return self.flatten(node) if _is_flat(template_node) else node

        return jax.tree.map(flatten_node, template, tree, is_leaf=_is_flat)


def _is_flat(node: Any) -> bool:
    return isinstance(node, FlatParameters)
