"""A training file and a test file, for classification or for anomaly detection."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from jaxts.data.config import FRAME, MAX_STEPS
from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.event_datasets import NAMED_EVENTS
from jaxts.data.frame_schema import DataSource, Frame
from jaxts.data.messages import format_count, format_names
from jaxts.data.readers import ReadOptions
from jaxts.data.readers.labeled import FlaggedRows, read_flagged_rows, read_series
from jaxts.data.readers.vocabulary import normalize_name
from jaxts.data.series_dataset import SeriesDataset
from jaxts.errors import JaxtsError
from jaxts.runtime.config import require_known_keys

Frames = tuple[Frame | None, Frame | None]


class TrainTestConfig(ReadOptions):
    """`source` is the training file, or a named data set with its own test part. `label` is the labels' column."""

    source: str = Field(min_length=1)
    test: str | None = None
    label: str | None = None
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("source", "test", "aggregate", "absent")

    @field_validator("source", "test")
    @classmethod
    def _make_path_absolute(cls, source: str | None) -> str | None:
        return source if source in (None, FRAME, *NAMED_EVENTS) else str(Path(str(source)).expanduser().absolute())

    def get_scoring_settings(self) -> dict[str, Any]:
        """Return the settings that decide which values a test score is over."""
        return {"test": self.test or self.source, "label": self.label}

    def get_sources(self, frames: Frames) -> list[DataSource]:
        """Return the training and the test file, or any `frames` instead."""
        if self.test is None:
            raise JaxtsError("data.test is missing. Name the test file.")
        return [name if frame is None else frame for name, frame in zip((self.source, self.test), frames, strict=True)]

    def read_series(
        self, source: DataSource, are_events: bool, conventions: Conventions = NO_CONVENTIONS
    ) -> SeriesDataset:
        """Apply `labeled.read_series` with these options."""
        with prefix_errors(source):
            return read_series(
                _require_readable(source), self, self.label, are_events=are_events, conventions=conventions
            )

    def read_flagged_rows(self, source: DataSource, conventions: Conventions = NO_CONVENTIONS) -> FlaggedRows:
        """Apply `labeled.read_flagged_rows` with these options."""
        with prefix_errors(source):
            return read_flagged_rows(_require_readable(source), self, self.label, conventions)

    def with_reading_options(self, options: dict[str, Any]) -> Self:
        """Return a copy with other reading `options`, for a new file."""
        require_known_keys(options, [*ReadOptions.model_fields, "label"])
        return type(self).from_keywords(**self.model_dump() | options)


class ClassificationData(TrainTestConfig):
    """`scale_on` selects the training cases that a network's scaler and clock are fitted to.

    "fitting" leaves out the cases that are held out for validation.
    """

    scale_on: Literal["fitting", "all"] = "fitting"
    resume_mutable_fields: ClassVar[tuple[str, ...]] = (*TrainTestConfig.resume_mutable_fields, "scale_on")
    format_1_values: ClassVar[dict[str, str]] = ReadOptions.format_1_values | {"scale_on": "all"}


class DetectionData(TrainTestConfig):
    """A row's score depends on the `lookback` rows up to it."""

    lookback: PositiveInt = Field(default=96, le=MAX_STEPS)


@contextmanager
def prefix_errors(source: DataSource) -> Iterator[None]:
    """Put the name of the file `source` before the message of a `JaxtsError`, for where several files are read."""
    try:
        yield
    except JaxtsError as error:
        name = Path(source).name if isinstance(source, str | Path) else None
        if name is None or name in str(error):
            raise
        raise JaxtsError(f"{name}: {error}") from None


def match_channels(actual: tuple[str, ...], expected: tuple[str, ...]) -> np.ndarray:
    """Return the index in `actual` of each `expected` channel. Named channels may be in any order, and among others.

    Raises:
        JaxtsError: If a channel is missing.
    """
    is_numbered = any(all(name.startswith(("dim_", "column ")) for name in names) for names in (actual, expected))
    if is_numbered and actual and expected:
        if len(actual) == len(expected):
            return np.arange(len(actual))
        raise JaxtsError(
            f"It has {format_count(len(actual), 'channel')}, and the training data has {len(expected)}. "
            "Give the same channels."
        )
    indices = {normalize_name(name): index for index, name in enumerate(actual)}
    indices |= {name: index for index, name in enumerate(actual)}
    if missing_names := [name for name in expected if name not in indices and normalize_name(name) not in indices]:
        raise JaxtsError(
            f"It lacks the training data's {'channels' if missing_names[1:] else 'channel'} "
            f"{format_names(missing_names, 8)}: its numeric columns are {format_names(actual, 8) or 'none'}. "
            "Give the same channels."
        )
    return np.array([indices.get(name, indices.get(normalize_name(name))) for name in expected], np.int64)


def _require_readable(source: DataSource) -> DataSource:
    if isinstance(source, str) and source == FRAME:
        raise JaxtsError("This configuration was fitted to a DataFrame. Give files in data.source and data.test.")
    return source
