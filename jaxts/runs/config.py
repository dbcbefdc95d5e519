"""Parsing a run's configuration: from a file, a recipe or keywords, with overrides."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from jaxts.errors import JaxtsError
from jaxts.runs.recipes import find_config
from jaxts.runtime.config import BaseConfig, format_validation_error
from jaxts.tasks.classification.config import ClassificationConfig
from jaxts.tasks.config import RunConfig
from jaxts.tasks.detection.config import DetectionConfig
from jaxts.tasks.forecasting.config import ForecastConfig

Overrides = Mapping[str, Any] | Iterable[str]
"""Values by dotted key, or texts such as "train.epochs=3"."""

_CONFIG_CLASSES: dict[str, Any] = {cls.task: cls for cls in (ForecastConfig, ClassificationConfig, DetectionConfig)}


def load_config(name: str | Path, overrides: Overrides = ()) -> Any:
    """Read the YAML file or the shipped recipe `name`, and apply `overrides`. See `parse_config`."""
    path = find_config(name)
    keys = read_yaml(path)
    is_stored = path.name == "config.yaml" and path.with_name("run.json").exists()
    return parse_config(migrate_keys(keys) if is_stored else keys, overrides)


def parse_config(keys: dict[str, Any], overrides: Overrides = ()) -> Any:
    """Return the `RunConfig` of the task that `keys` name, with `overrides` applied.

    Raises:
        JaxtsError: For the first unknown key or invalid value.
    """
    if "base" in keys:
        raise JaxtsError("This configuration has a `base`, so it is a sweep. Give it to `jaxts sweep`.")
    keys = {key: _copy_sections(value) for key, value in keys.items() if value is not None}
    task = str(keys.pop("task", "forecast"))
    if task not in _CONFIG_CLASSES:
        raise JaxtsError(f"Unknown task {task!r}. Choose from {', '.join(_CONFIG_CLASSES)}.")
    config_class = _CONFIG_CLASSES[task]
    changes = parse_overrides(overrides)
    if isinstance(keys.get("model"), str):
        keys["model"] = {"name": keys["model"]}
    model_name = config_class.get_model_name(keys.get("model"))
    if "model.name" in changes and config_class.get_model_name({"name": changes["model.name"]}) != model_name:
        keys["model"] = {}  # One model's settings mean nothing to another.
    for key, value in changes.items():
        _set_dotted_key(keys, key, value)
    try:
        return config_class.model_validate(keys)
    except ValidationError as error:
        raise JaxtsError(_explain_error(error, keys, config_class)) from None


def build_config(task: str, model: str, overrides: Overrides, options: dict[str, Any]) -> Any:
    """Return the configuration of a command or a call on a user's own data.

    Args:
        task: "forecast", "classify" or "detect".
        model: The model's name.
        overrides: Any other settings.
        options: The settings under `data`, and perhaps `seed`, `init`, `head`, `point` and `refit`. For a forecast,
            whatever they leave out is chosen on validation data.
    """
    data = dict(options)
    keys = {"task": task, "seed": data.pop("seed", 0), "init": data.pop("init", None), "model": {"name": model}}
    if task == "forecast":
        keys["refit"] = data.pop("refit", True)
        keys |= {name: data.pop(name, None) for name in ("head", "point")}
        data = {"split": "horizon", "calendar": None} | data
    return parse_config(keys | {"data": data}, overrides)


def migrate_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Complete a stored configuration with the settings that its format lacks, so that it means the same run."""
    config_class = _CONFIG_CLASSES.get(str(keys.get("task", "forecast")))
    if config_class is None or not isinstance(keys.get("data"), dict):
        return keys
    keys = _migrate_embedding_precision(keys)
    return keys | {"data": config_class.model_fields["data"].annotation.format_1_values | keys["data"]}


def _migrate_embedding_precision(keys: dict[str, Any]) -> dict[str, Any]:
    """Rename the embedding precision "bfloat16" of format 1, which lacks `fused_attention`, to "jax_default"."""
    keys = _copy_sections(keys)
    model = keys.get("model")
    if isinstance(model, dict) and model.get("name") in ("timecma", "gpt4mts"):
        section = model.get("prompt", model)
        if isinstance(section, dict) and section.get("precision") == "bfloat16" and "fused_attention" not in section:
            section["precision"] = "jax_default"
    return keys


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file at `path`, or raise `JaxtsError`."""
    try:
        keys = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise JaxtsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(keys, dict):
        raise JaxtsError(f"{path} is not a configuration. It needs keys such as `data:`, `model:` and `train:`.")
    return keys


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Return `overrides` as values by dotted key."""
    return dict(overrides if isinstance(overrides, Mapping) else map(_parse_override, overrides))


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals_sign, value = text.partition("=")
    if not equals_sign or not key:
        raise JaxtsError(f"{text!r} is not an override. Write key=value, as in train.epochs=3.")
    try:
        parsed = yaml.safe_load(value)
    except yaml.YAMLError:
        parsed = value
    # YAML would convert the name of a file or a column such as "no", "007" or "a #1".
    is_literal = isinstance(parsed, list) or value[:1] in "'\"" or value in ("null", "true", "false")
    is_number = isinstance(parsed, int | float) and not key.startswith("data.") and key != "init"
    is_mapping = isinstance(parsed, dict) and ": " in value and not key.endswith("template")
    return "model.name" if key == "model" else key, parsed if is_literal or is_number or is_mapping else value


def _copy_sections(value: Any) -> Any:
    return {key: _copy_sections(child) for key, child in value.items()} if isinstance(value, dict) else value


def _set_dotted_key(keys: dict[str, Any], dotted_key: str, value: Any) -> None:
    *section_names, key = dotted_key.split(".")
    section = keys
    for name in section_names:
        section = section.setdefault(name, {})
        if not isinstance(section, dict):
            raise JaxtsError(f"{dotted_key}: {name} holds a value, not further keys. Write {name}=VALUE.")
    section[key] = value


def _explain_error(error: ValidationError, keys: dict[str, Any], config_class: type[RunConfig]) -> str:
    """Return the first error in one line. An unknown key comes first, since it often explains a missing one."""
    first_error = min(error.errors(), key=lambda record: record["type"] != "extra_forbidden")
    path = [str(part) for part in first_error["loc"]]
    if first_error["type"] == "missing":
        return f"{'.'.join(path[:2])} is missing. Add it to the configuration."
    if first_error["type"] != "extra_forbidden":
        return format_validation_error(first_error)
    model_class = config_class.get_model_class(config_class.get_model_name(keys.get("model")))
    known_keys = list(_iterate_known_keys(config_class, model_class))
    key = ".".join(path)
    in_other_sections = [known_key for known_key in known_keys if known_key.endswith(f".{path[-1]}")]
    if matches := in_other_sections or difflib.get_close_matches(key, known_keys, 1, cutoff=0.8):
        return f"Unknown key {key}. Did you mean {matches[0]}?"
    siblings = [known_key.rpartition(".")[2] for known_key in known_keys if known_key.split(".")[:-1] == path[:-1]]
    return f"Unknown key {key}. Choose from {', '.join(siblings)}."


def _iterate_known_keys(config_class: type[BaseModel], model_class: type[BaseConfig]) -> Iterator[str]:
    for name, field in config_class.model_fields.items():
        yield name
        section_class = model_class if name == "model" else field.annotation
        if isinstance(section_class, type) and issubclass(section_class, BaseModel):
            yield from (f"{name}.{key}" for key in _iterate_known_keys(section_class, model_class))
