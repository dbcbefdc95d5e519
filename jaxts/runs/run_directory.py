"""A run's directory, which is resumed but never overwritten."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config
from jaxts.runtime import distributed
from jaxts.runtime.locks import lock_directory
from jaxts.runtime.paths import read_versioned_json, write_file_atomically, write_json
from jaxts.tasks.config import RunConfig

FORMAT = 2
_RUN_ENTRIES = (
    "config.yaml",
    "metrics.json",
    "forecast.csv",
    "forecast.png",
    "series_scores.csv",
    "series_scores.parquet",
    "predictions.csv",
    "scores.csv",
    "scores.png",
    "report.html",
    "figures.json",
    "backtest.parquet",
    "errors.parquet",
    "checkpoints",
    "logs",
    "model",
)
_HASH_DESCRIPTIONS = {
    "model.source_hash": "of the module before its source changed",
    "train.source_hash": "of the loss or the optimizer before its source changed",
    "init_hash": "that started from other weights",
}


@contextmanager
def lock_run_directory(directory: Path | None, config: RunConfig, data_hash: str) -> Iterator[None]:
    """Hold any `directory` for a run, and write its identity. See `check_run_directory`."""
    with ExitStack() as stack:

        def acquire_directory() -> None:
            if directory:
                stack.enter_context(lock_directory(directory))
                check_run_directory(directory, config, data_hash)
                write_json(directory / "run.json", {"format": FORMAT, "data_hash": data_hash})
                write_file_atomically(directory / "config.yaml", config.to_yaml())

        distributed.run_on_primary(acquire_directory)
        yield


def check_run_directory(directory: Path, config: RunConfig, data_hash: str) -> None:
    """Raise `JaxtsError` unless `directory` is free, or holds a run of `config` on the data with `data_hash`."""
    remedy = "Choose another directory."
    if not (directory / "run.json").exists():
        if existing := [name for name in _RUN_ENTRIES if (directory / name).exists()]:
            raise JaxtsError(f"{directory} is not a run, and its {existing[0]} would be overwritten. {remedy}")
        return
    if read_versioned_json(directory / "run.json", FORMAT)["data_hash"] != data_hash:
        raise JaxtsError(f"{directory} holds a run on different data, or on another split or scaling of it. {remedy}")
    if not (directory / "config.yaml").exists():
        return
    stored = load_config(directory / "config.yaml").get_result_settings()
    requested = config.get_result_settings()
    if not stored.get("model.source_hash"):  # Format 1 has none.
        requested["model.source_hash"] = None
    for key in stored | requested:
        if stored.get(key) != requested.get(key):
            difference = _HASH_DESCRIPTIONS.get(key, f"with {key}={stored.get(key)}, not {requested.get(key)}")
            raise JaxtsError(f"{directory} holds a run {difference}. {remedy}")


def inherit_stored_settings(config: RunConfig, directory: Path) -> RunConfig:
    """Give `config` the split, scaling and embedding precision of a run in `directory`, unless it sets others."""
    if not all((directory / name).exists() for name in ("run.json", "config.yaml")):
        return config
    read_versioned_json(directory / "run.json", FORMAT)
    stored = load_config(directory / "config.yaml")
    if stored.task != config.task:
        return config
    config = config.with_default_precision(stored.embedding_precision)
    return config.with_data_defaults({key: getattr(stored.data, key) for key in stored.data.format_1_values})


def find_available_directory(directory: Path, config: RunConfig, data_hash: str) -> Path:
    """Return the first of `directory`, `directory-2`, ... that `check_run_directory` accepts."""
    candidate = directory
    for number in itertools.count(2):
        with suppress(JaxtsError):
            check_run_directory(candidate, config, data_hash)
            break
        candidate = directory.with_name(f"{directory.name}-{number}")
    return candidate
