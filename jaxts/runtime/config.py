"""The base of every configuration."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from jaxts.errors import JaxtsError


class BaseConfig(BaseModel):
    """A frozen, hashable and typed configuration that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    resume_mutable_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that decide no result, such as the path of a file whose hash is stored. They may change on resuming."""

    format_1_values: ClassVar[dict[str, str]] = {}
    """For fields that run format 1 lacks, the values that reproduce its runs."""

    @classmethod
    def from_keywords(cls, **keys: Any) -> Self:
        """Construct the configuration from `keys`, and raise `JaxtsError` for the first invalid one."""
        try:
            return cls(**keys)
        except ValidationError as error:
            raise JaxtsError(format_validation_error(error.errors()[0])) from None

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy with the values of `defaults` in those fields that were not set."""
        unset_fields = {key: value for key, value in defaults.items() if key not in self.model_fields_set}
        return self.model_copy(update=unset_fields)


def format_validation_error(error: Mapping[str, Any]) -> str:
    """Return one of pydantic's error records as a line with the key, its value and the cause."""
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part.isidentifier())
    value = "" if isinstance(error["input"], dict) else f"={error['input']!r}"
    return f"{key}{value}: {error['msg'].removeprefix('Value error, ')}."


def require_known_keys(keys: Iterable[str], known_keys: Collection[str]) -> None:
    """Raise `JaxtsError` for the first of the keyword arguments `keys` that is not among `known_keys`."""
    for key in keys:
        if key not in known_keys:
            matches = difflib.get_close_matches(key, known_keys, 1)
            remedy = f"Did you mean {matches[0]}?" if matches else f"Choose from {', '.join(known_keys)}."
            raise JaxtsError(f"Unknown keyword {key}. {remedy}")
