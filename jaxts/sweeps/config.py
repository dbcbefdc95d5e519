"""A sweep's configuration, and the variants that it stands for."""

import difflib
import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import yaml
from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from jaxts.errors import JaxtsError
from jaxts.models.custom import CustomConfig
from jaxts.runs.config import Overrides, parse_config, parse_overrides, read_yaml
from jaxts.runs.recipes import find_config
from jaxts.runtime.config import BaseConfig

MAX_RUNS = 10_000


def _flatten_keys(keys: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        dotted_key = f"{prefix}{key}"
        if isinstance(value, dict) and value.keys().isdisjoint({"low", "high"}):
            yield from _flatten_keys(value, f"{dotted_key}.")
        else:
            yield "model.name" if dotted_key == "model" else dotted_key, value


def _parse_changes(changes: Any) -> Any:
    """Return overrides by dotted key, from nested keys or from `key=value` texts."""
    if isinstance(changes, Mapping):
        return dict(_flatten_keys(changes))
    texts = changes.split() if isinstance(changes, str) else changes or ()
    return parse_overrides(map(str, texts)) if isinstance(texts, list | tuple) else changes


Changes = Annotated[dict[str, Any], BeforeValidator(_parse_changes)]


class SearchRange(BaseConfig):
    """The numbers from `low` to `high`, which are integers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_ends(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and with log must be above 0")
        return self


class SearchConfig(BaseConfig):
    """The number of `trials`, and the `space` of values by dotted key."""

    trials: PositiveInt = Field(default=20, le=MAX_RUNS)
    space: Annotated[
        dict[str, Annotated[list[Any], Field(min_length=1)] | SearchRange], BeforeValidator(_parse_changes)
    ]


class Variant(NamedTuple):
    """A named configuration. `block` names the data that it is scored on, and only variants of one are compared."""

    name: str
    config: Any
    changes: dict[str, Any]
    block: str = ""

    @property
    def directory_name(self) -> str:
        """Distinct for distinct names, also where case is ignored."""
        slug = re.sub(r"[^a-z0-9_=.+]+", "-", self.name.lower()).strip("-.")[:80]
        is_reversible = slug.replace("-", " ") == self.name
        return slug if is_reversible else f"{slug}--{hashlib.sha256(self.name.encode()).hexdigest()[:6]}"


class SweepConfig(BaseConfig):
    """`variants` and `grid` together give every variant at every point.

    Attributes:
        base: A recipe or a YAML file.
        overrides: For every run.
        reference: The variant that the others are compared with; by default the first.
        score: The one to compare and to search by; by default the task's first.
        show: The titles of any diagnostics whose numbers get a table.
        group: How many runs take their steps in one call; by default what suits the device and its memory.
    """

    base: str
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(default=(0, 1, 2, 3, 4), min_length=1)
    overrides: Changes = Field(default_factory=dict)
    variants: dict[str, Changes] = Field(default_factory=dict)
    grid: Changes = Field(default_factory=dict)
    search: SearchConfig | None = None
    reference: str | None = None
    score: str | None = None
    show: tuple[str, ...] = ()
    group: PositiveInt | None = Field(default=None, le=256)

    @field_validator("seeds")
    @classmethod
    def _require_distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, and would count as evidence twice")
        return seeds

    @field_validator("seeds", mode="before")
    @classmethod
    def _require_list(cls, seeds: Any) -> Any:
        if not isinstance(seeds, list | tuple | range):
            raise ValueError("expected a list, such as [0, 1, 2]")
        return tuple(itertools.islice(seeds, MAX_RUNS + 1))

    def create_variant(self, name: str, changes: dict[str, Any]) -> Variant:
        """Return the variant `name`: the base with the sweep's overrides and `changes`, or raise `JaxtsError`."""
        overrides = self.overrides | changes
        if "seed" in overrides:
            raise JaxtsError("A sweep sets each run's seed. List them under `seeds`.")
        keys = read_yaml(find_config(str(overrides.pop("base", self.base))))
        try:
            config = parse_config(keys, overrides)
            if isinstance(config.model, CustomConfig):
                config.model.model_copy(update={"source_hash": None}).load_module_class()
            return Variant(name, config, changes)
        except JaxtsError as error:
            raise JaxtsError(f"In {name!r}: {error}") from None

    def expand_variants(self) -> list[Variant]:
        """Return every variant at every point of the grid, or raise `JaxtsError` for the first invalid one."""
        if self.search and (self.grid or self.variants):
            raise JaxtsError("A search chooses its own variants. Remove `search`, or `variants` and `grid`.")
        grid = {key: values if isinstance(values, list) else [values] for key, values in self.grid.items()}
        run_count = math.prod(map(len, grid.values())) * max(1, len(self.variants)) * len(self.seeds)
        if not 0 < run_count <= MAX_RUNS:
            raise JaxtsError(f"The sweep has {run_count:,} runs, and may have 1 to {MAX_RUNS:,}. Change its lists.")
        variants = []
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            for name, changes in (self.variants or {"": {}}).items():
                if shared_keys := changes.keys() & point.keys():
                    raise JaxtsError(f"{min(shared_keys)} is set by both the grid and {name!r}. Leave it to one.")
                label = ", ".join(filter(None, [name, _format_settings(point)]))
                variants.append(self.create_variant(label or "base", changes | point))
        name_counts = Counter(variant.name for variant in variants)
        if repeated_names := [name for name, count in name_counts.items() if count > 1]:
            raise JaxtsError(f"The variant {repeated_names[0]!r} occurs twice. Remove one.")
        if len({variant.config.task for variant in variants}) > 1:
            raise JaxtsError("The variants are of different tasks, so they cannot be compared. Split the sweep.")
        return _assign_blocks(variants)


def _format_settings(settings: dict[str, Any]) -> str:
    def format_value(value: Any) -> str:
        return (
            value if isinstance(value, str) else yaml.safe_dump([value], default_flow_style=True, width=math.inf)[1:-2]
        )

    return ", ".join(f"{key}={format_value(value)}" for key, value in settings.items())


def _assign_blocks(variants: list[Variant]) -> list[Variant]:
    """Scores can be compared if they are of the same values."""
    all_settings = [variant.config.data.get_scoring_settings() for variant in variants]
    first = all_settings[0]
    varying_keys = [key for key in first if any(settings[key] != first[key] for settings in all_settings)]
    return [
        variant._replace(block=_format_settings({key: settings[key] for key in varying_keys}))
        for variant, settings in zip(variants, all_settings, strict=True)
    ]


def load_sweep(source: str | Path | Mapping[str, Any], overrides: Overrides = ()) -> SweepConfig:
    """Read a sweep from a file, a recipe or a mapping. The file of a single run stands for a sweep of its seeds.

    One of `overrides` that names a key of the sweep, such as `seeds=[0,1]`, changes that. Any other is for every run.
    """
    keys = dict(source) if isinstance(source, Mapping) else _read_sweep_file(find_config(source))
    if "base" not in keys:
        raise JaxtsError("A sweep needs a `base`: a recipe or a YAML file. Add it.")
    for key in keys.keys() - SweepConfig.model_fields.keys():
        matches = difflib.get_close_matches(str(key), SweepConfig.model_fields, 1)
        remedy = f"Did you mean {matches[0]}?" if matches else "Put settings for every run under `overrides`."
        raise JaxtsError(f"Unknown key {key} in the sweep. {remedy}")
    changes = _parse_changes(overrides if isinstance(overrides, Mapping) else list(overrides))
    keys |= {key: changes.pop(key) for key in changes.keys() & SweepConfig.model_fields.keys()}
    sweep = SweepConfig.from_keywords(**keys)
    return sweep.model_copy(update={"overrides": sweep.overrides | changes})


def _read_sweep_file(path: Path) -> dict[str, Any]:
    """A base may lie beside the file. Names are taken as written, where YAML would make `no` false or merge two."""
    keys = read_yaml(path)
    if "base" not in keys and "data" in keys:
        return {"base": str(path)}
    if isinstance(keys.get("base"), str):
        base_path = path.parent / keys["base"]
        if base_path.exists() and not base_path.is_dir():
            keys["base"] = str(base_path)
    if isinstance(keys.get("variants"), dict):
        root: Any = yaml.compose(path.read_bytes())
        variants_node = next(value for key, value in root.value if key.value == "variants")
        names = [str(key.value) for key, _ in variants_node.value]
        if len(names) != len(keys["variants"]):
            raise JaxtsError(f"Two variants in {path} have the same name. Rename one.")
        keys["variants"] = dict(zip(names, keys["variants"].values(), strict=True))
    return keys
