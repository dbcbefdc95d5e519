"""Separating the parameters that `train.freeze` names from those that train."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import jax

from jaxts.data.messages import format_list
from jaxts.errors import JaxtsError
from jaxts.models.variables import flatten_by_path

_MAX_LISTED_PATHS = 12


def split_frozen_params(params: Any, patterns: Sequence[str]) -> tuple[Any, Any]:
    """Return the trainable and the frozen `params`, each with None in place of the other's arrays.

    A pattern is a glob of one or more whole segments of a path: "Dense_0" and "Dense_*/bias" both match
    "encoder/Dense_0/bias".

    Raises:
        JaxtsError: If a pattern matches no parameter, or the patterns match all.
    """
    arrays = flatten_by_path(params)
    frozen_paths: set[str] = set()
    for pattern in patterns:
        matches = [path for path in arrays if fnmatchcase(f"/{path}/", f"*/{pattern.strip('/')}/*")]
        if not matches:
            paths = format_list(arrays, len(arrays), _MAX_LISTED_PATHS)
            raise JaxtsError(f"train.freeze={pattern!r} matches no parameter. The parameters are {paths}.")
        frozen_paths.update(matches)
    if patterns and len(frozen_paths) == len(arrays):
        raise JaxtsError(
            f"train.freeze={list(patterns)} matches every parameter, so nothing would train. Narrow the patterns, or "
            "score the model with `jaxts evaluate`."
        )
    structure = jax.tree.structure(params)
    trainable = [None if path in frozen_paths else array for path, array in arrays.items()]
    frozen = [array if path in frozen_paths else None for path, array in arrays.items()]
    return jax.tree.unflatten(structure, trainable), jax.tree.unflatten(structure, frozen)


def merge_frozen_params(trainable: Any, frozen: Any) -> Any:
    """Invert `split_frozen_params`."""
    return jax.tree.map(
        lambda array, frozen_array: frozen_array if array is None else array,
        trainable,
        frozen,
        is_leaf=lambda node: node is None,
    )
