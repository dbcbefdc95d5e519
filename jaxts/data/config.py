"""The settings of a forecasting run's data."""

import re
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd
from pydantic import Field, PositiveInt, field_validator, model_validator

from jaxts.data.dataset_registry import NAMED_DATASETS, NAMED_TEXTS
from jaxts.data.date_split import SplitBy
from jaxts.data.frame_schema import DataSource, is_frame, require_source
from jaxts.data.readers.options import ColumnRole, ReadOptions
from jaxts.runtime.paths import as_path, is_remote

SYNTHETIC = "synthetic"
FRAME = "DataFrame"
PREPARED_PREFIX = "tfds:"
MAX_STEPS = 10_000
READING_KEYS = (*ReadOptions.model_fields, "text_file", "text_column", "text_time", "text_delay")
"""The settings of `DataConfig` that may differ for the new rows of a saved model."""
_TABLE_SUFFIX = re.compile(r"(?i)\.(csv|tsv|txt|parquet|xlsx?|ods|gz|bz2|xz|zst|zip|jsonl?)$")
_DEFAULT_TIME2VEC_PERIODS = 8


class DataConfig(ReadOptions):
    """What to forecast, and from what.

    Attributes:
        source: A named data set, "synthetic", a file, or "tfds:" and the name of prepared data.
        lookback: Chosen on validation data if None.
        targets: The columns to forecast; if empty, all numeric ones that are not covariates.
        past: Covariates that are known only up to the present.
        future: Covariates that are known over the horizon too.
        static: Attributes of a series, numeric or categorical.
        calendar: Whether to use the time of day, the weekday and the time of year; chosen on validation data if None.
        time2vec: How many periods a Time2Vec of the time learns, for any model; `true` is 8.
        split: "standard" is the source's own split, and "horizon" is 70/15/15, widened to suit the horizon.
        split_by: Whether several series are split at common dates, or each by itself. "auto" uses dates if the series
            share a period.
        scored_windows: Score a sample of this many windows of the validation part and of the test part; all if None.
        scaling: "standard" is the training mean and deviation of each series and column, as in published benchmarks.
            "robust" also handles series that outgrow them, and gives covariates one meaning in all series. "auto" is
            "standard" for a named data set in its standard split.
        disruptions: Whether isolated spikes and level shifts are repaired. They are kept under "standard" scaling.
        text_file: A second table, of dated texts. A table that is given as `text` ends up here.
        text_column, text_time: That table's columns, if their names are not customary ones.
        text_delay: From a text's date, or its period's end, until it was known: steps, or a time such as "3D".
    """

    source: str = Field(min_length=1)
    lookback: PositiveInt | None = Field(default=None, le=MAX_STEPS)
    horizon: PositiveInt = Field(default=24, le=MAX_STEPS)
    targets: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    future: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    calendar: bool | None = False
    time2vec: int = Field(default=0, ge=0, le=256)
    split: Literal["standard", "horizon"] = "standard"
    split_by: SplitBy = "auto"
    scored_windows: PositiveInt | None = None
    scaling: Literal["auto", "robust", "standard"] = "auto"
    disruptions: Literal["repair", "keep"] = "repair"
    text_file: str | None = None
    text_column: str | None = None
    text_time: str | None = None
    text_delay: str | None = None
    # The data's hash covers what these settings do.
    resume_mutable_fields: ClassVar[tuple[str, ...]] = (
        "source",
        "text_file",
        "split_by",
        "scaling",
        "disruptions",
        "aggregate",
        "absent",
    )
    format_1_values: ClassVar[dict[str, str]] = ReadOptions.format_1_values | {
        "split_by": "series",
        "scaling": "standard",
    }

    @property
    def has_standard_scaling(self) -> bool:
        """Whether the scaling is that of published benchmarks."""
        is_benchmark = self.source in NAMED_DATASETS and self.split == "standard"
        return self.scaling == "standard" or (self.scaling == "auto" and is_benchmark)

    @property
    def repairs_disruptions(self) -> bool:
        """Whether `repair_disruptions` applies."""
        return self.disruptions == "repair" and not self.has_standard_scaling

    def get_static_columns(self) -> tuple[str, ...]:
        return self.static

    def get_scoring_settings(self) -> dict[str, Any]:
        """Return the settings that decide which values a test score is over."""
        keys = {
            "source",
            "horizon",
            "targets",
            "split",
            "split_by",
            "scored_windows",
            "scaling",
            "frequency",
            "sheet",
            "aggregate",
            "absent",
        }
        return self.model_dump(mode="json", include=keys)

    def get_column_role(self, column_name: str) -> ColumnRole:
        def is_among(names: tuple[str, ...]) -> bool:
            return column_name.casefold() in (
                part.strip().casefold() for name in names for part in (name, *name.split(","))
            )

        if is_among(self.past + self.future):
            return "covariate"
        return "target" if not self.targets or is_among(self.targets) else "unused"

    @model_validator(mode="before")
    @classmethod
    def _move_text_table(cls, keys: Any) -> Any:
        text = keys.get("text") if isinstance(keys, dict) else None
        entries = list(text) if isinstance(text, list | tuple) else [] if text is None else [text]
        tables = [entry for entry in entries if _is_table(entry)]
        if len(tables) > 1:
            raise ValueError("text names several tables; join them into one")
        if not tables:
            return keys
        return keys | {"text": [entry for entry in entries if not _is_table(entry)], "text_file": tables[0]}

    @field_validator("text_file", mode="before")
    @classmethod
    def _normalize_text_file(cls, source: Any) -> Any:
        if is_frame(source):
            return FRAME
        return source if source in (None, FRAME, *NAMED_TEXTS) else str(Path(str(source)).expanduser().absolute())

    @field_validator("time2vec", mode="before")
    @classmethod
    def _convert_true_to_count(cls, value: Any) -> Any:
        return _DEFAULT_TIME2VEC_PERIODS if value is True else value

    @field_validator("text_delay")
    @classmethod
    def _validate_delay(cls, delay: str | None) -> str | None:
        if delay is None or (delay.isdigit() and int(delay) <= MAX_STEPS):
            return delay
        if delay[-1:].isalpha() and pd.to_timedelta(delay, errors="coerce") >= pd.Timedelta(0):
            return delay
        raise ValueError("expected a number of steps, or a time such as 3D or 12h")

    @field_validator("source")
    @classmethod
    def _normalize_source(cls, source: str) -> str:
        if source.startswith(PREPARED_PREFIX):
            name = source.removeprefix(PREPARED_PREFIX)
            return PREPARED_PREFIX + str(as_path(name).absolute()) if "/" in name and not is_remote(name) else source
        names = {name.lower().replace("-", ""): name for name in (*NAMED_DATASETS, SYNTHETIC, FRAME)}
        return names.get(source.lower().replace("-", "").replace("_", "")) or str(Path(source).expanduser().absolute())

    @field_validator("targets", "past", "future", "static", mode="before")
    @classmethod
    def _wrap_single_column(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)


def get_source_name(source: DataSource) -> str:
    """Return what a configuration records of a path or a data frame, or raise `JaxtsError` for anything else."""
    require_source(source)
    return str(source) if isinstance(source, str | Path) else FRAME


def _is_table(text: Any) -> bool:
    if not isinstance(text, str):
        return isinstance(text, Path) or is_frame(text)
    return text in NAMED_TEXTS or bool(_TABLE_SUFFIX.search(text)) or ("/" in text and Path(text).is_file())
