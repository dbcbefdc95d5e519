"""The location of a prepared data set, and all that is known of it without reading its rows."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Int64

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.conventions import Conventions
from jaxts.data.date_split import SplitBy
from jaxts.data.moments import Moments
from jaxts.data.panel import decode_times
from jaxts.data.scaling import Scaler
from jaxts.data.splits import Split
from jaxts.errors import JaxtsError
from jaxts.runtime.paths import as_path, get_cache_directory, read_versioned_json, write_file_atomically, write_json

FORMAT = 2
TFDS_VERSION = "1.0.0"
TFDS_SPLIT = "rows"
METADATA_FILE = "jaxts.json"
ARRAYS_FILE = "series.npz"
_FORMAT_1_NOTE = (
    "This data was prepared in format 1, so each series is split and scaled by itself. "
    "Prepare it again for a split at common dates and robust scaling."
)


def import_tfds() -> Any:
    """Return the module `tensorflow_datasets`, or raise `JaxtsError` if the extra `stream` is not installed."""
    try:
        import grain  # noqa: F401
        import tensorflow_datasets
    except ImportError:
        raise JaxtsError('Prepared data needs TFDS and Grain. In the checkout, run: pip install ".[stream]"') from None
    return tensorflow_datasets


def get_dataset_directory(name: str) -> Path:
    """Return the directory of `name`, which is under TFDS_DATA_DIR or the cache unless it starts with a directory."""
    parent, slash, last_part = name.rstrip("/").rpartition("/")
    tfds_name = last_part.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z]\w*", tfds_name, re.ASCII):
        raise JaxtsError(
            f"{last_part!r} cannot name a data set. Use letters, digits and underscores, from a letter on."
        )
    root = as_path(parent + slash or os.environ.get("TFDS_DATA_DIR") or get_cache_directory() / "tfds")
    return root / tfds_name / TFDS_VERSION


@dataclass(frozen=True, eq=False)
class Catalog:
    """The description of series that are concatenated, as in a `Panel`, in records of `block_length` rows.

    Attributes:
        digest: A hash of the rows and the split.
        has_gaps: For each channel, whether any value is missing.
        first_times: Of each series, as `encode_times` gives them.
        ends: The row after each series' last value of each channel.
        scaler: The scale in which the rows are stored.
        part_moments: The moments of each part, series and channel. Format 1 has none.
        split_by: The setting that `split` was made with.
        conventions: What was decided in reading the files.
    """

    channels: tuple[str, ...]
    ids: tuple[str, ...]
    notes: tuple[str, ...]
    calendar: Calendar
    time_zone: str | None
    block_length: int
    digest: str
    has_gaps: np.ndarray
    bounds: Int64[np.ndarray, " series_and_one"]
    first_times: np.ndarray
    ends: Int64[np.ndarray, "series channels"]
    split: Split
    scaler: Scaler
    part_moments: Moments | None
    split_by: SplitBy
    conventions: Conventions

    @property
    def first_step(self) -> int:
        """The step index of the first series' first row."""
        return int(self.calendar.get_step_indices(decode_times(self.first_times[:1], self.time_zone, self.calendar))[0])

    def require_split(self, split_by: SplitBy) -> None:
        """Raise `JaxtsError` if a run asks for another split than the stored one."""
        if split_by not in ("auto", self.split_by) and len(self.ids) > 1:
            raise JaxtsError(
                f"data.split_by={split_by} cannot be applied to data that was prepared with --split-by "
                f"{self.split_by}. Pass it to `jaxts data prepare`."
            )

    def get_times(self, series: np.ndarray, rows: np.ndarray) -> pd.Index:
        """Return the time of each of `rows`, which belong to `series`."""
        first_times = decode_times(self.first_times[series], self.time_zone, self.calendar)
        return self.calendar.shift_times(first_times, rows - self.bounds[series])

    def save(self, directory: Path) -> None:
        """Write the catalog's two files. The keys are a stored format."""
        archive = io.BytesIO()
        np.savez(
            archive,
            allow_pickle=False,
            gaps=self.has_gaps,
            bounds=self.bounds,
            first_times=self.first_times,
            ends=self.ends,
            edges=self.split.edges,
            mean=self.scaler.mean,
            deviation=self.scaler.deviation,
            part_moments=np.array(self.part_moments),
        )
        write_file_atomically(directory / ARRAYS_FILE, archive.getvalue())
        metadata = {
            "format": FORMAT,
            "channels": self.channels,
            "ids": self.ids,
            "notes": self.notes,
            "frequency": self.calendar.to_dict(),
            "zone": self.time_zone,
            "block": self.block_length,
            "digest": self.digest,
            "split_by": self.split_by,
            "conventions": self.conventions.model_dump(),
        }
        write_json(directory / METADATA_FILE, metadata)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the catalog in `directory`, or raise `JaxtsError` if there is none."""
        if not (directory / METADATA_FILE).exists():
            raise JaxtsError(f"There is no prepared data in {directory.parent}. Make it with `jaxts data prepare`.")
        metadata = read_versioned_json(directory / METADATA_FILE, FORMAT)
        arrays = dict(np.load(io.BytesIO((directory / ARRAYS_FILE).read_bytes())))
        if metadata["format"] == 1:
            notes = [*metadata["notes"], _FORMAT_1_NOTE]
            conventions = {"id_columns": metadata["key"], "calendar": metadata["frequency"]}
            metadata |= {"split_by": "series", "conventions": conventions, "notes": notes}
        return cls(
            channels=tuple(metadata["channels"]),
            ids=tuple(metadata["ids"]),
            notes=tuple(metadata["notes"]),
            calendar=Calendar.from_dict(metadata["frequency"]),
            time_zone=metadata["zone"],
            block_length=metadata["block"],
            digest=metadata["digest"],
            has_gaps=arrays["gaps"],
            bounds=arrays["bounds"],
            first_times=arrays["first_times"],
            ends=arrays["ends"],
            split=Split(arrays["edges"]),
            scaler=Scaler(arrays["mean"], arrays["deviation"]),
            part_moments=Moments(*arrays["part_moments"]) if "part_moments" in arrays else None,
            split_by=metadata["split_by"],
            conventions=Conventions(**metadata["conventions"]),
        )
