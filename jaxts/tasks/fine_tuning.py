"""The settings and the weights that a run takes from the model that `init` names."""

from typing import Any

from jaxts.models.variables import remove_pretrained
from jaxts.runtime.config import BaseConfig
from jaxts.runtime.user_objects import is_in_memory
from jaxts.tasks.config import RunConfig
from jaxts.training.initial_weights import InitialWeights


def inherit_model_settings[Config: RunConfig](config: Config, saved_model: Any) -> Config:
    """Return `config` with the settings of `saved_model`, except those that it gives. Another model inherits none."""
    model = getattr(config, "model")  # noqa: B009
    if "model" not in config.model_fields_set:
        return config.model_copy(update={"model": saved_model})
    if model.name != saved_model.name:
        return config
    keys = _merge_settings(saved_model.model_dump(), model)
    return config.model_copy(update={"model": type(saved_model).model_validate(keys)})


def describe_source(config: RunConfig, model_name: str) -> str:
    """Return the words by which messages name the network `model_name` of `config.init`."""
    location = "the given model" if is_in_memory(str(config.init)) else config.init
    return f"{model_name.rpartition(':')[2]} in {location}"


def get_initial_weights(config: RunConfig, predictor: Any) -> InitialWeights | None:
    """Return all the weights of a saved `predictor`, if there is one."""
    if predictor is None:
        return None
    return InitialWeights(describe_source(config, predictor.config.model.name), remove_pretrained(predictor.variables))


def _merge_settings(saved_keys: dict[str, Any], config: BaseConfig) -> dict[str, Any]:
    given_keys = {
        name: _merge_settings(saved_keys.get(name) or {}, value) if isinstance(value, BaseConfig) else value
        for name, value in config
        if name in config.model_fields_set
    }
    return saved_keys | given_keys
