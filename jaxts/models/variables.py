"""A module's Flax collections, and the names under which modules sow values in "intermediates"."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict

from jaxts.data.windows import Batch
from jaxts.kernels.compilation import compile_unoptimized
from jaxts.layers.adaptation import PRETRAINED as PRETRAINED

Variables = dict[str, Any]
"""A module's collections. "params" is trained, and any but `FROZEN` and `PRETRAINED` may change in training."""

FROZEN = "frozen"
"""The collection of variables that are fitted in closed form, and saved."""

EARLIER_FORECASTS = "earlier_forecasts"
"""Further forecasts that the loss counts."""

SELF_SUPERVISED_LOSS = "self_supervised_loss"
"""Each example's loss. A module that sows it is trained on that alone."""

PENALTY = "penalty"
"""A term that is added to a classifier's mean loss."""

FEATURES = "features"
"""An encoder's features."""


@compile_unoptimized
def compute_intermediates(module: nn.Module, variables: Variables, batch: Batch) -> Variables:
    """Apply `module` with `variables` to `batch`, and return what it sows."""
    return dict(module.apply(variables, batch, mutable="intermediates")[1])


def collect_intermediates(collections: Any, name: str) -> list[Any]:
    """Return every value in `collections` that a module or its submodules sowed under `name`."""
    return [value for path, values in flatten_dict(collections).items() if path[-1] == name for value in values]


def get_submodule_variables(variables: Variables, name: str) -> Variables:
    """Return the part of `variables` that belongs to the submodule `name`."""
    return {collection: subtrees[name] for collection, subtrees in variables.items() if name in subtrees}


def set_submodule_variables(variables: Variables, name: str, submodule_variables: Variables) -> Variables:
    """Return a copy of `variables` in which the submodule `name` has the collections of `submodule_variables`."""
    return variables | {
        collection: variables.get(collection, {}) | {name: subtree}
        for collection, subtree in submodule_variables.items()
    }


def remove_pretrained(variables: Mapping[str, Any]) -> Variables:
    """Return `variables` without the collection `PRETRAINED`."""
    return {collection: subtree for collection, subtree in variables.items() if collection != PRETRAINED}


def select_mutable_collections(variables: Mapping[str, Any]) -> Variables:
    """Return the collections of `variables` that a module updates itself in training, such as "batch_stats"."""
    return {name: subtree for name, subtree in variables.items() if name not in ("params", FROZEN, PRETRAINED)}


def flatten_by_path(tree: Any, separator: str = "/") -> dict[str, Any]:
    """Return the leaves of `tree` in their order, by paths such as "params/Dense_0/kernel"."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=separator): leaf for path, leaf in leaves}
