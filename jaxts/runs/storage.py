"""A model's files: `model.json` and one directory of arrays, with their migrations."""

import re
import secrets
from pathlib import Path
from typing import Any, NamedTuple

from jaxts.data.conventions import Conventions
from jaxts.data.frame_schema import FrameSchema
from jaxts.errors import JaxtsError
from jaxts.runs.config import migrate_keys, parse_config
from jaxts.runtime.array_storage import load_arrays, save_arrays
from jaxts.runtime.paths import read_versioned_json, remove_directory, write_json
from jaxts.tasks.config import RunConfig

FORMAT = 2
_ARRAYS_PREFIX = "arrays"


class StoredModel(NamedTuple):
    """The content of `model.json`, migrated to the current format, and the model's arrays."""

    metadata: dict[str, Any]
    arrays: dict[str, Any]

    @property
    def config(self) -> Any:
        """The configuration of the run."""
        return parse_config(self.metadata["config"])

    @property
    def conventions(self) -> Conventions:
        """What was inferred in reading the training data."""
        return Conventions(**self.metadata["conventions"])

    @property
    def schema(self) -> FrameSchema:
        """The types of the data's ids, labels and times. Format 1 has none."""
        return FrameSchema.from_arrays(self.arrays.get("schema", {}))


def write_stored_model(directory: Path, config: RunConfig, conventions: Conventions, model: StoredModel) -> None:
    """Save `model` in `directory`, replacing any other atomically.

    The arrays go to a new subdirectory. Replacing `model.json`, which names it, then switches from the old model to the
    new one in one step, on a disk as in a bucket. Only after that are the old arrays removed.
    """
    directory.mkdir(parents=True, exist_ok=True)
    arrays_name = f"{_ARRAYS_PREFIX}-{secrets.token_hex(4)}"
    save_arrays(directory / arrays_name, model.arrays)
    header = {"format": FORMAT, "arrays": arrays_name, "config": config.to_dict()}
    write_json(directory / "model.json", header | {"conventions": conventions.model_dump()} | model.metadata)
    for path in directory.iterdir():
        if re.match(rf"{_ARRAYS_PREFIX}(-[0-9a-f]{{8}})?($|\.orbax)", path.name) and path.name != arrays_name:
            remove_directory(path)


def read_stored_model(directory: Path) -> StoredModel:
    """Read the model in a saved model's `directory`, or in a run's. This runs none of the model's code.

    Raises:
        JaxtsError: If there is no intact model.
    """
    directory = directory / "model" if (directory / "model" / "model.json").exists() else directory
    if not (directory / "model.json").exists():
        raise JaxtsError(f"{directory} holds no saved model. Give the directory of a finished run, or of `model.save`.")
    metadata = read_versioned_json(directory / "model.json", FORMAT)
    if metadata["format"] == 1:
        metadata = _migrate_format_1(metadata)
    try:
        return StoredModel(metadata, load_arrays(directory / Path(metadata["arrays"]).name))
    except Exception as error:  # Orbax reports a damaged file as a bare Exception.
        raise JaxtsError(f"The weights in {directory} cannot be read. Copy the whole directory again.") from error


def _migrate_format_1(metadata: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no conventions, but its other fields show some of them."""
    conventions = {"id_columns": metadata.get("key", ()), "calendar": metadata.get("frequency")}
    if "shape" in metadata:
        conventions["numeric_columns"] = metadata["channels"]
    return metadata | {"arrays": _ARRAYS_PREFIX, "config": migrate_keys(metadata["config"]), "conventions": conventions}
