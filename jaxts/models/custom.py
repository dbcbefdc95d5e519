"""A user's own Flax module, named by a reference such as `package.module:Class` or `file.py:Class`."""

import inspect
from dataclasses import field
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.errors import ModifyScopeVariableError
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import ConfigDict, field_validator

from jaxts.data.panel import Panel
from jaxts.data.windows import Batch, DataSpec
from jaxts.errors import JaxtsError
from jaxts.layers.dropout import get_example_seeds
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import get_submodule_variables, select_mutable_collections
from jaxts.runtime.module_source import find_trained_source, read_module_source, record_trained_source
from jaxts.runtime.user_objects import find_object_in_memory, is_in_memory, normalize_reference, resolve_reference

USER_SUBTREE = "weights"
"""The name under which each collection of a `UserModuleAdapter` holds that of the user's module."""


def get_train_option(module: nn.Module, train: bool) -> dict[str, Any]:
    """Return `{"train": train}` if `module` takes that argument, and otherwise no options."""
    return {"train": train} if "train" in inspect.signature(module.__call__).parameters else {}


class UserModuleAdapter(nn.Module):
    """Calls `module` on each window with that window's dropout key, so that splitting a batch changes nothing.

    In training, a module with mutable collections gets the whole batch instead, which the trainer then does not split.

    Attributes:
        settings: Stands for `module` in comparisons, since its fields may be unhashable.
        module: Maps [batch, lookback, channels] to [batch, horizon, channels].
    """

    settings: str
    module: nn.Module = field(compare=False)

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch horizon channels"]:
        batch = Batch.from_inputs(inputs)
        module = self.module.clone(parent=None)
        options = get_train_option(module, train)
        if self.is_initializing():
            key = self.make_rng("params")
            self._put_variables({"params": {}, **module.init({"params": key, "dropout": key}, batch.values, **options)})
        variables = get_submodule_variables(dict(self.variables), USER_SUBTREE)
        mutable_names = list(select_mutable_collections(variables))
        seeds = get_example_seeds(self, batch) if train else jnp.zeros(len(batch.values), jnp.uint32)

        if train and mutable_names:
            rngs = {"dropout": jax.random.key(seeds[0])}
            forecast, updates = module.apply(variables, batch.values, **options, rngs=rngs, mutable=mutable_names)
            self._put_variables(updates)
            return forecast

        def forecast_window(values: Array, seed: Array) -> Array:
            return module.apply(variables, values[None], **options, rngs={"dropout": jax.random.key(seed)})[0]

        try:
            return jax.vmap(forecast_window)(batch.values, seeds)
        except ModifyScopeVariableError as error:
            raise JaxtsError(
                f"The module updates {', '.join(mutable_names)} outside training. Give its __call__ a `train` "
                "argument, and use it as in nn.BatchNorm(use_running_average=not train)."
            ) from error

    @nn.nowrap
    def _put_variables(self, variables: Any) -> None:
        for collection, subtree in variables.items():
            self.put_variable(collection, USER_SUBTREE, subtree)


class CustomConfig(ModelConfig):
    """A user's module. Parsing these settings runs none of its code, since they may come from an untrusted run.

    Every other key is a field of the module. Fields named `lookback`, `horizon` or `channels` are filled in, and
    so is `dtype` in mixed precision.

    Attributes:
        source_hash: The hash of the source that was trained. Another source is another model.
    """

    model_config = ConfigDict(extra="allow")
    source_hash: str | None = None

    @field_validator("name")
    @classmethod
    def _normalize_name(cls, name: str) -> str:
        return normalize_reference(name)

    def load_module_class(self) -> type[nn.Module]:
        """Run the user's code, and return its class.

        Raises:
            JaxtsError: If `name` refers to no Flax module, or the module lacks a field that these settings give.
        """
        module_class = resolve_reference(self.name, "model.name", self.source_hash)
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise JaxtsError(f"model.name={self.name!r} is no Flax Linen module. Give the class of one.")
        for key in self.model_extra or ():
            if key not in module_class.__dataclass_fields__:
                raise JaxtsError(f"The module has no field {key!r}. Make the keys under `model` match its fields.")
        return module_class

    def pin_dependencies(self, panel: Panel | None = None) -> Self:
        config = self.model_copy(update={"source_hash": None})
        config.load_module_class()
        if is_in_memory(self.name):
            return config
        source = read_module_source(self.name)
        record_trained_source(source)
        return self.model_copy(update={"source_hash": source.digest})

    def verify_module(self, trust_code: bool) -> Self:
        """Check a saved model's module before any of its code runs, and return the settings pinned to that source.

        Raises:
            JaxtsError: If the module was defined in another process's memory, if its source has changed since training
                or, without `trust_code`, if this user has not trained that source on this machine.
        """
        if is_in_memory(self.name):
            if find_object_in_memory(self.name) is None:
                class_name = self.name.rpartition(":")[2]
                raise JaxtsError(
                    f"This model's class {class_name} was defined in a notebook or a script. Give it again: "
                    f"jaxts.load(path, model={class_name}) in Python, or --model file.py:{class_name}."
                )
            return self
        source = read_module_source(self.name)
        if self.source_hash not in (None, source.digest):
            copy = find_trained_source(str(self.source_hash))
            raise JaxtsError(
                f"The source of {self.name} was edited after this model was trained, so the weights are another "
                f"model's. Train again, or restore the source{f' from {copy}' if copy else ''}."
            )
        if not trust_code and not find_trained_source(source.digest):
            raise JaxtsError(
                f"Loading this model runs the Python code of {self.name}, which you have not trained on this machine. "
                "If you trust that code, pass --trust-code, or trust_code=True in Python."
            )
        config = self.model_copy(update={"source_hash": source.digest})
        config.load_module_class()
        return config

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        module_class = self.load_module_class()
        size_fields = {"lookback", "horizon", "channels"} & module_class.__dataclass_fields__.keys()
        fields = {name: getattr(spec, name) for name in sorted(size_fields)}
        if jnp.dtype(compute_dtype) != jnp.float32 and "dtype" in module_class.__dataclass_fields__:
            fields["dtype"] = jnp.dtype(compute_dtype)
        try:
            module = module_class(**fields | (self.model_extra or {}))
        except TypeError as error:
            raise JaxtsError(f"{error}. Make the keys under `model` match the module's fields.") from error
        return UserModuleAdapter(f"{self.model_dump_json()} {fields}", module)
