"""Files with labels: of whole series for classification, or of rows for anomaly detection."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.frame_schema import DataSource, FrameSchema
from jaxts.data.messages import format_count, format_names, quote_cell
from jaxts.data.panel import SINGLE_SERIES_ID, Panel
from jaxts.data.readers import limits
from jaxts.data.readers.cells.table import Table
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records, build_records
from jaxts.data.readers.loading import load_content, load_rows
from jaxts.data.readers.options import ReadOptions
from jaxts.data.readers.panel.assembly import build_panel
from jaxts.data.readers.vocabulary import DATE_NAMES, STEP_NAMES, is_missing, normalize_name
from jaxts.data.series_dataset import SeriesDataset
from jaxts.errors import JaxtsError

_CLASS_NAMES = ("label", "labels", "class", "classlabel", "target", "category")
_FLAG_NAMES = ("label", "labels", "isanomaly", "anomaly", "outlier", "attack", "class")
_CASE_NAMES = ("uniqueid", "id", "case", "caseid", "instance", "seriesid", "series", "sequenceid", "sequence")
_FLAG_VALUES = {
    **dict.fromkeys(["0", "false", "no", "normal", "ok"], 0.0),
    **dict.fromkeys(["1", "true", "yes", "anomaly", "anomalous", "abnormal", "attack", "outlier"], 1.0),
}
_MAX_CATEGORY_COUNT = 64
_ROW_INDEX_COLUMN = "\0"
"""The name of a text column that carries each row's index into the panel."""


@dataclass(frozen=True, eq=False)
class FlaggedRows:
    """A `panel`, and for each row of the file, the panel's row and a flag: 1 if anomalous, 0 if not, or NaN."""

    panel: Panel
    row_indices: np.ndarray
    flags: np.ndarray

    @property
    def notes(self) -> tuple[str, ...]:
        """The panel's notes."""
        return self.panel.notes

    @property
    def schema(self) -> FrameSchema:
        """The panel's schema."""
        return self.panel.schema


class _LabeledRecords(NamedTuple):
    """Records without their labels, which are never a channel, and each row's label in `column` of any `table`."""

    records: Records
    labels: np.ndarray
    table: Table | None = None
    column: str | None = None

    def add_label_lookup(self, labels: np.ndarray) -> FrameSchema:
        """Return the schema in which each of the rows' normalized `labels` has the value of its first cell."""
        if self.table is None or self.column is None:
            return self.records.schema
        first_labels = pd.Series(labels).drop_duplicates()
        first_labels = first_labels[first_labels != ""]
        table_rows = np.searchsorted(self.table.row_numbers, self.records.row_numbers[first_labels.index])
        return self.records.schema.with_lookup(
            "label", first_labels, self.table.take_originals([self.column], table_rows)
        )


def read_series(
    source: DataSource,
    options: ReadOptions,
    label_column: str | None = None,
    *,
    are_events: bool = False,
    conventions: Conventions = NO_CONVENTIONS,
) -> SeriesDataset:
    """Read a `.ts` file or a long table. Rows that `are_events` keep their times, and others go onto a calendar."""
    context = ReadContext(options, conventions)
    content = load_content(source, context)
    if isinstance(content, SeriesDataset):
        return replace(content, notes=tuple(context.notes), times=content.times if are_events else None)
    if isinstance(content, Table):
        has_dates = content.find_first_column(sorted(DATE_NAMES))
        step_column = None if has_dates else content.find_first_column(sorted(STEP_NAMES))
        context.update_options(
            id=options.id or content.find_first_column(_CASE_NAMES), time=options.time or step_column
        )
    labeled = _split_labels(content, label_column, _CLASS_NAMES, context, are_events=are_events)
    records = labeled.records
    if records.ids == [SINGLE_SERIES_ID] and len(set(labeled.labels)) > 1:
        raise JaxtsError("No column says which series a row belongs to. Name that column unique_id, or set id to it.")
    row_labels = _normalize_labels(labeled.labels, context)
    labels, row_numbers = _find_series_labels(records, row_labels)
    if are_events:
        dataset = _build_event_dataset(records, labels, row_numbers, options.text, context)
    else:
        dataset = _build_regular_dataset(records, labels, row_numbers, context)
    schema = labeled.add_label_lookup(row_labels)
    return replace(dataset, notes=tuple(context.notes), conventions=context.conventions, schema=schema)


def read_flagged_rows(
    source: DataSource, options: ReadOptions, label_column: str | None = None, conventions: Conventions = NO_CONVENTIONS
) -> FlaggedRows:
    """Read a table whose rows may be labeled as anomalous. After training, a new extreme value is never a code."""
    context = ReadContext(options, conventions)
    is_training = conventions == NO_CONVENTIONS
    labeled = _split_labels(load_rows(source, context), label_column, _FLAG_NAMES, context, finds_new_codes=is_training)
    records = labeled.records
    word_indices, words = pd.factorize(labeled.labels)
    word_flags = [
        np.nan if is_missing(word) else _FLAG_VALUES.get(_strip_zero_decimals(word).lower()) for word in words
    ]
    if None in word_flags:
        index = word_flags.index(None)
        raise JaxtsError(
            f"The label {quote_cell(words[index])} in row {records.row_numbers[(word_indices == index).argmax()]} is "
            "neither 0 nor 1. Write 1 for an anomaly and 0 for a normal row."
        )
    flags = np.array(word_flags, float)[word_indices]
    schema = labeled.add_label_lookup(
        np.array([f"{flag:.0f}".replace("nan", "") for flag in word_flags], object)[word_indices]
    )
    if "label" in schema.lookups and not _holds_numbers(schema.lookups["label"]):
        schema = records.schema

    indexed_records = replace(records, text={_ROW_INDEX_COLUMN: np.arange(len(records)).astype(str).astype(object)})
    panel = build_panel(indexed_records, context, [_ROW_INDEX_COLUMN])
    # The indices of rows that were combined are on separate lines.
    file_rows = pd.Series(panel.text[_ROW_INDEX_COLUMN]).str.split().explode().dropna()
    row_indices = np.empty(len(records), np.int64)
    row_indices[file_rows.to_numpy(np.int64)] = file_rows.index
    return FlaggedRows(replace(panel, text={}, schema=schema), row_indices, flags)


def match_labels(dataset: SeriesDataset, classes: tuple[str, ...]) -> np.ndarray:
    """Return each series' index in `classes`, in any letter case where that is clear, or -1 if it has no label.

    Raises:
        JaxtsError: If a label is none of `classes`.
    """
    folded_counts = Counter(name.casefold() for name in classes)
    class_indices = {
        name.casefold(): index for index, name in enumerate(classes) if folded_counts[name.casefold()] == 1
    }
    class_indices |= {name: index for index, name in enumerate(classes)} | {"": -1}
    indices = [
        class_indices.get(label, class_indices.get(label.casefold()) if len(label) > 1 else None)
        for label in dataset.labels
    ]
    if None in indices:
        series = indices.index(None)
        raise JaxtsError(
            f"The class {quote_cell(dataset.labels[series])}, first in row {dataset.row_numbers[series]}, is not among "
            f"the training data's {format_count(len(classes), 'classes')} ({format_names(classes, 12)}). "
            "Add training cases of it, or remove it."
        )
    return np.array(indices)


def _split_labels(
    content: Table | Records,
    label_column: str | None,
    default_names: tuple[str, ...],
    context: ReadContext,
    **flags: bool,
) -> _LabeledRecords:
    if isinstance(content, Records):
        return _LabeledRecords(content, np.full(len(content), "", object))
    column = content.find_first_column([normalize_name(label_column)] if label_column else default_names)
    if column:
        context.update_options(text=(*context.options.text, column))
    records = build_records(content, context, **flags)
    labels = records.text.pop(column) if column else np.full(len(records), "", object)
    return _LabeledRecords(records, labels, content, column)


def _holds_numbers(lookup: pa.Table) -> bool:
    return pa.types.is_primitive(lookup.schema.field(0).type)


def _build_regular_dataset(
    records: Records, labels: np.ndarray, row_numbers: np.ndarray, context: ReadContext
) -> SeriesDataset:
    panel = build_panel(replace(records, text={}), context)
    if len(panel.ids) < len(records.ids):
        index = min(map(records.ids.index, set(records.ids) - set(panel.ids)))
        raise JaxtsError(
            f"{quote_cell(records.ids[index])}, from row {row_numbers[index]}, has no values. Remove its rows."
        )
    step = panel.calendar.description.replace("business ", "") if panel.calendar.is_dated else ""
    ids = np.array(panel.ids, object)
    return SeriesDataset(panel.values, panel.channels, ids, panel.bounds, labels, row_numbers, step=step)


def _build_event_dataset(
    records: Records, labels: np.ndarray, row_numbers: np.ndarray, text_columns: tuple[str, ...], context: ReadContext
) -> SeriesDataset:
    records = _encode_categories(records, text_columns, context).sort_rows(context)
    is_dated = isinstance(records.times, pd.DatetimeIndex)
    times = records.time_values / (1e6 if is_dated else 1)
    values = np.array(list(records.channels.values())).reshape(-1, len(times)).T
    series, lengths = np.unique(records.series_indices, return_counts=True)
    ids = np.array(records.ids, object)[series]
    bounds = np.cumsum([0, *lengths])
    return SeriesDataset(
        values, tuple(records.channels), ids, bounds, labels[series], row_numbers[series], times, is_dated
    )


def _encode_categories(records: Records, text_columns: tuple[str, ...], context: ReadContext) -> Records:
    """Turn each word of a column such as the event's type into a channel of 0 and 1, named "column=word"."""
    channels = dict(records.channels)
    for name, cells in records.text.items():
        word_indices, words = pd.factorize(pd.Series(cells).str.casefold(), sort=True)
        if len(words) > _MAX_CATEGORY_COUNT or normalize_name(name) in map(normalize_name, text_columns):
            context.add_note(f"Skipped the text column {quote_cell(name)}, which is not one of a few categories.")
        else:
            limits.check_shape(len(cells), len(channels) + len(words))
            channels |= {f"{name}={word}": (word_indices == index) * 1.0 for index, word in enumerate(words)}
    return replace(records, channels=channels, text={})


def _strip_zero_decimals(word: str) -> str:
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", word)


def _normalize_labels(cells: np.ndarray, context: ReadContext) -> np.ndarray:
    """Read "1.0" as "1", and words that differ only in case as their commonest spelling. Single letters stay apart."""
    word_indices, distinct = pd.factorize(cells)
    words = [unicodedata.normalize("NFKC", word).strip("\0 ") for word in distinct]
    words = ["" if word.lower() in ("?", "nan", "n/a", "#n/a") else _strip_zero_decimals(word) for word in words]
    spellings: dict[str, str] = {}
    for index in np.argsort(-np.bincount(word_indices), kind="stable"):
        word = words[index]
        words[index] = spellings.setdefault(word.casefold().rstrip(".") if len(word) > 1 else word, word)
        if words[index] != word:
            context.add_note(f"Read the class {quote_cell(word)} as {quote_cell(words[index])}.")
    return np.array(words, object)[word_indices]


def _find_series_labels(records: Records, row_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each series' label, which one of its rows is enough to give, and the number of its first row."""
    rows = pd.DataFrame({"series": records.series_indices, "label": row_labels, "number": records.row_numbers})
    labeled_rows = rows[rows["label"] != ""].drop_duplicates(["series", "label"])
    if len(conflicts := labeled_rows[labeled_rows.duplicated("series")]):
        series, _, row_number = conflicts.iloc[0]
        conflicting_labels = format_names(labeled_rows["label"][labeled_rows["series"] == series].tolist(), 2)
        raise JaxtsError(
            f"The series {quote_cell(records.ids[series])} has several labels ({conflicting_labels}; see row "
            f"{row_number}). Give each series one label, or set id to the columns that tell the series apart."
        )
    labels = np.full(len(records.ids), "", object)
    labels[labeled_rows["series"]] = labeled_rows["label"]
    return labels, rows.groupby("series")["number"].min().reindex(range(len(records.ids)), fill_value=0).to_numpy()
