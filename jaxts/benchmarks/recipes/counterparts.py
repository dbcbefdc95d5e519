"""Which recipes the PyTorch implementations can run. A setting that is not listed here must have its default."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, NoReturn

from jaxts.benchmarks.recipes.spec import TrainSettings
from jaxts.errors import JaxtsError
from jaxts.runtime.config import BaseConfig

MODULE_FIELDS = {
    "scinet": ("expansion", "levels", "stacks", "kernel", "groups", "dropout", "instance_norm", "keep", "independent"),
    "timecma": (
        "width",
        "heads",
        "encoder_layers",
        "decoder_layers",
        "feedforward",
        "align_feedforward",
        "dropout",
        "prompt_width",
    ),
    "gpt4mts": ("patch", "stride", "layers", "dropout", "text_width"),
}
"""For each model, the fields of its Flax module that its PyTorch class takes under the same name."""

# These decide only the inputs and the initial weights, which both sides share, or the report.
_SHARED_MODEL_SETTINGS = {
    "scinet": ("start", "ridge", "entropy"),
    "timecma": ("prompt", "fingerprint"),
    "gpt4mts": (
        "ridge",
        "backbone",
        "random_weights",
        "text_encoder",
        "precision",
        "fused_attention",
        "fingerprint",
        "text_fingerprint",
    ),
}
_SHARED_TRAIN_SETTINGS = ("validation_windows", "checkpoint_seconds")
_TRAIN_CHOICES = {"loss": ("mae", "mse", "huber"), "optimizer": ("adamw", "adam", "sgd")}
_MIN_TIMECMA_CHANNELS = 3


def validate_config(config: Any) -> None:
    """Raise `JaxtsError` if the task, the model or a setting of the run `config` has no PyTorch counterpart."""
    if config.task != "forecast":
        _raise_unsupported(f"task={config.task!r}", "Give a forecasting recipe, or the case prefix btsf or time2vec")
    model_name = config.model.name
    if model_name not in MODULE_FIELDS:
        _raise_unsupported(f"model.name={model_name!r}", f"Choose from {', '.join(MODULE_FIELDS)}")
    if config.init:
        _raise_unsupported(f"init={config.init!r}", "Set init=null")
    _require_defaults("model", config.model, MODULE_FIELDS[model_name] + _SHARED_MODEL_SETTINGS[model_name])
    for name, choices in _TRAIN_CHOICES.items():
        value = getattr(config.train, name)
        if value not in choices:
            _raise_unsupported(f"train.{name}={value!r}", f"Choose from {', '.join(choices)}")
    train_names = [field.name for field in fields(TrainSettings)]
    _require_defaults("train", config.train, [*train_names, *_SHARED_TRAIN_SETTINGS])


def validate_data(model: Any, data: Any) -> None:
    """Raise `JaxtsError` if the PyTorch implementation of the configuration `model` cannot read the `ForecastData`."""
    spec = data.spec
    if data.stream:
        _raise_unsupported("Streaming prepared data", "Set data.source to a file")
    if spec.past or spec.future:
        _raise_unsupported("A covariate", "Remove data.past and data.future")
    if spec.calendar:
        _raise_unsupported("The calendar", "Set data.calendar=false")
    if spec.periods:
        _raise_unsupported("Time2Vec", "Remove data.time2vec")
    if model.name == "timecma" and spec.channels < _MIN_TIMECMA_CHANNELS:
        _raise_unsupported(f"TimeCMA on {spec.channels} channels", f"Give at least {_MIN_TIMECMA_CHANNELS} targets")
    if model.name == "scinet":
        later_length = min(model.keep or spec.lookback, spec.lookback) + spec.horizon
        for length in [spec.lookback, later_length][: model.stacks]:
            if length % 2**model.levels:
                remedy = f"Change data.lookback or model.levels, so that it is a multiple of {2**model.levels}"
                _raise_unsupported(f"A stack's input length of {length} with model.levels={model.levels}", remedy)


def _require_defaults(section: str, config: BaseConfig, supported_names: Collection[str]) -> None:
    for name, field in type(config).model_fields.items():
        value = getattr(config, name)
        if name not in supported_names and value != field.default:
            _raise_unsupported(f"{section}.{name}={value!r}", f"Set it to its default, {field.default!r}")


def _raise_unsupported(subject: str, remedy: str) -> NoReturn:
    raise JaxtsError(f"{subject} has no PyTorch counterpart to compare with. {remedy}.")
