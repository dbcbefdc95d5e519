"""Writing a function as a `jax.export` file, which needs only JAX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import write_file_atomically, write_json

PLATFORMS = ("cpu", "cuda", "tpu")
_FORMAT_KEY = "jaxts_export"


class InputSpec(NamedTuple):
    """One input of one example."""

    shape: tuple[int, ...]
    dtype: Any
    meaning: str


class ExportFunction(NamedTuple):
    """A `function` of a dictionary with one example of each of `inputs`. Those that it does not read are left out."""

    function: Callable[[dict[str, Any]], Any]
    inputs: dict[str, InputSpec]
    output_meaning: str
    metadata: dict[str, Any]


def write_export(model: ExportFunction, path: Path) -> dict[str, Any]:
    """Write `model` to `path`, and its description, which is also returned, to a JSON file beside it.

    The exported function is `call(values, **others)`, with any number of examples along the first axis of each.

    Raises:
        JaxtsError: If either file exists and is not an export.
    """
    description_path = path.with_name(f"{path.name}.json")
    holds_export = description_path.exists() and _FORMAT_KEY.encode() in description_path.read_bytes()[:64]
    for output_path in (path, description_path):
        if output_path.exists() and not holds_export:
            raise JaxtsError(
                f"{output_path} exists and is not an exported model, so it would be lost. Choose another --out."
            )
    example = {name: jnp.zeros(spec.shape, spec.dtype) for name, spec in sorted(model.inputs.items())}
    is_read = dce_jaxpr(jax.make_jaxpr(model.function)(example).jaxpr, True)[1]
    used_names = [name for name, is_used in zip(example, is_read, strict=True) if is_used or name == "values"]

    def call(values: Any, **others: Any) -> Any:
        return jax.vmap(lambda inputs: model.function(example | inputs))(others | {"values": values})

    (batch_size,) = jax.export.symbolic_shape("batch")
    specs = {name: jax.ShapeDtypeStruct((batch_size, *example[name].shape), example[name].dtype) for name in used_names}
    exported = jax.export.export(jax.jit(call), platforms=PLATFORMS)(specs.pop("values"), **specs)
    inputs = {
        name: {"shape": ["batch", *spec.shape], "dtype": np.dtype(spec.dtype).name, "meaning": spec.meaning}
        for name, spec in model.inputs.items()
        if name in used_names
    }
    output = {"shape": ["batch", *exported.out_avals[0].shape[1:]], "meaning": model.output_meaning}
    description = {_FORMAT_KEY: 1, "jax": jax.__version__, "inputs": inputs, "output": output} | model.metadata
    write_json(description_path, description)
    write_file_atomically(path, bytes(exported.serialize()))
    return description
