"""A saved model's weights, as the start of another run."""

import hashlib
from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxts.data.messages import format_list
from jaxts.errors import JaxtsError
from jaxts.models.variables import (
    Variables,
    flatten_by_path,
    get_submodule_variables,
    remove_pretrained,
    set_submodule_variables,
)

_MAX_LISTED_MISMATCHES = 4


@dataclass(frozen=True, eq=False)
class InitialWeights:
    """The weights that `init` names.

    Attributes:
        description: Where they come from, for messages.
        variables: The saved variables, without pretrained ones.
        submodule_path: The nested submodules of the new model that they belong to, if not to all of it.
    """

    description: str
    variables: Variables
    submodule_path: tuple[str, ...] = ()

    def load_into(self, variables: Variables) -> Variables:
        """Return a new model's `variables` with the saved arrays in their place.

        Raises:
            JaxtsError: If the paths or the shapes of the arrays differ. The message names them.
        """
        if self.submodule_path:
            name = self.submodule_path[0]
            inner_weights = replace(self, submodule_path=self.submodule_path[1:])
            loaded = inner_weights.load_into(get_submodule_variables(variables, name))
            return set_submodule_variables(variables, name, loaded)
        expected_arrays = flatten_by_path(remove_pretrained(variables))
        saved_arrays = flatten_by_path(self.variables)
        mismatches = [
            f"{path} is {_format_shape(saved_arrays, path)} there and {_format_shape(expected_arrays, path)} here"
            for path in expected_arrays | saved_arrays
            if _format_shape(saved_arrays, path) != _format_shape(expected_arrays, path)
        ]
        if mismatches:
            raise JaxtsError(
                f"init: the weights of {self.description} do not fit this model: "
                f"{format_list(mismatches, len(mismatches), _MAX_LISTED_MISMATCHES)}. Give the saved model's settings, "
                "horizon, covariates and number of targets."
            )
        leaves = [saved_arrays[path].astype(array.dtype) for path, array in expected_arrays.items()]
        return variables | jax.tree.unflatten(jax.tree.structure(remove_pretrained(variables)), leaves)

    def compute_hash(self) -> str:
        """Return a hash of the paths and the values of the arrays."""
        digest = hashlib.sha256()
        for path, array in flatten_by_path(self.variables).items():
            digest.update(path.encode() + np.asarray(array).tobytes())
        return digest.hexdigest()


def _format_shape(arrays: dict[str, np.ndarray], path: str) -> str:
    return str(list(arrays[path].shape)) if path in arrays else "absent"
