"""What the configurations of all tasks share."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import yaml
from pydantic import Field, field_validator

from jaxts.errors import JaxtsError
from jaxts.runtime.config import BaseConfig
from jaxts.runtime.paths import as_path
from jaxts.runtime.user_objects import is_in_memory, is_reference
from jaxts.text.precision import Precision


class RunConfig(BaseConfig):
    """The base of a task's configuration, which adds the sections `data`, `model` and `train`.

    Attributes:
        seed: Of the initial weights, the batch order and dropout.
        init: A run or a saved model whose weights training starts from.
        init_hash: The hash of those weights.
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    init: str | None = None
    init_hash: str | None = None
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("init",)
    task: ClassVar[str]
    models: ClassVar[Mapping[str, type[BaseConfig]]]
    user_model_class: ClassVar[type[BaseConfig] | None] = None

    @field_validator("init", mode="before")
    @classmethod
    def _make_absolute(cls, location: Any) -> str | None:
        return location if location is None or is_in_memory(str(location)) else str(as_path(str(location)).absolute())

    @field_validator("model", mode="before", check_fields=False)
    @classmethod
    def _parse_model_section(cls, model: Any) -> Any:
        return cls.parse_model(model) if isinstance(model, dict) else model

    @classmethod
    def parse_model(cls, keys: dict[str, Any]) -> Any:
        """Return the configuration of the model that `keys` name."""
        name = cls.get_model_name(keys)
        return cls.get_model_class(name).model_validate(keys | {"name": name})

    @classmethod
    def get_model_name(cls, keys: Any) -> str:
        """Return the name in the `model` section `keys`, or the task's default."""
        default_name = cls.model_fields["model"].default.name
        name = str(keys.get("name", default_name)) if isinstance(keys, dict) else default_name
        return name if is_reference(name) else name.lower()

    @classmethod
    def get_model_class(cls, name: str) -> type[BaseConfig]:
        """Return the configuration class of the model `name`, or raise `JaxtsError`."""
        if name in cls.models:
            return cls.models[name]
        if cls.user_model_class and is_reference(name):
            return cls.user_model_class
        alternative = ", or name your own as file.py:Class" if cls.user_model_class else ""
        raise JaxtsError(f"Unknown model {name!r}. Choose from {', '.join(cls.models)}{alternative}.")

    @property
    def uses_embeddings(self) -> bool:
        """Whether a language model reads the data before training."""
        return False

    @property
    def embedding_precision(self) -> Precision:
        """The precision of that language model, or "auto" if the model has no such setting."""
        return "auto"

    def with_default_precision(self, precision: Precision) -> Self:
        """Return a copy in which `precision` replaces an `embedding_precision` of "auto"."""
        return self

    def with_data_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Return a copy with `defaults` for those settings under `data` that the user did not give."""
        return self.model_copy(update={"data": self.data.with_defaults(**defaults)})  # type: ignore[attr-defined]

    def to_dict(self) -> dict[str, Any]:
        """Return the task's name and every setting, as JSON."""
        return {"task": self.task} | self.model_dump(mode="json")

    def to_yaml(self) -> str:
        """Return the content of `config.yaml`."""
        return yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True)

    def get_result_settings(self) -> dict[str, Any]:
        """Return every setting on which the result depends, by dotted key."""
        return dict(_iterate_result_settings(self, self.to_dict(), ""))


def _iterate_result_settings(config: Any, keys: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from _iterate_result_settings(getattr(config, key, None), value, f"{prefix}{key}.")
        elif key not in getattr(config, "resume_mutable_fields", ()):
            yield prefix + key, value
