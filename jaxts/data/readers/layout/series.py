"""Finding the columns that say which series a row belongs to."""

import re
import unicodedata
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxts.data.messages import format_count, format_list, format_names, quote_cell
from jaxts.data.panel import SINGLE_SERIES_ID
from jaxts.data.readers.cells.table import Column, Table, cast_to_text, factorize_column, is_text, sample_cells
from jaxts.data.readers.columns.numbers import cast_to_floats
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import ID_NAMES, normalize_label, normalize_name

_MAX_CANDIDATE_COUNT = 6
_MAX_ID_COLUMN_COUNT = 3
# Id columns must remove all but this fraction of the repeated times.
_MAX_REMAINING_REPEATS = 0.02
_ROW_NUMBER_NAME = re.compile(r"column1|unnamed\d+|index|idx|id|row|rowid|rownames?|no|nr|obs|sample|record|")


class SeriesLabels(NamedTuple):
    """Each row's series as an index into `ids`, and the values of each id's columns, if `ids` lose any."""

    series_indices: np.ndarray
    ids: list[str]
    originals: pa.Table | None = None


def find_id_columns(table: Table, times: pd.Index | None, context: ReadContext) -> list[str]:
    """Return a column with a customary name, or else the fewest columns that tell apart the rows that share a time."""
    if exact_names := [name for name in table.columns if normalize_name(name) == "uniqueid"]:
        return exact_names[:1]
    time_indices = None if times is None else pd.factorize(times)[0]
    repeat_count = 0 if time_indices is None else _count_repeats([time_indices])

    def removes_repeats(label_indices: list[np.ndarray]) -> bool:
        if time_indices is None:
            return True
        return _count_repeats([time_indices, *label_indices]) <= _MAX_REMAINING_REPEATS * repeat_count

    def report_choice(names: list[str], series_count: int) -> list[str]:
        series = format_count(series_count, "series")
        context.add_note(f"The table holds {series}, named by {format_names(names)}. Set id to change that.")
        return names

    for name, column in table.columns.items():
        if normalize_name(name) in ID_NAMES and _holds_labels(column):
            indices, labels = _factorize_labels(column)
            if 3 * len(labels) <= len(indices) and removes_repeats([indices]):
                return report_choice([name], len(labels))
    if time_indices is None or repeat_count < len(time_indices) / 10:
        return []

    max_series_count = 3 * np.bincount(time_indices).max()
    candidates = [
        name
        for name, column in table.columns.items()
        if _holds_labels(column) and 1 < len(column.unique()) <= max_series_count
    ]
    candidates.sort(key=lambda name: cast_to_floats(sample_cells(table.columns[name])) is not None)
    label_indices = {name: _factorize_labels(table.columns[name])[0] for name in candidates[:_MAX_CANDIDATE_COUNT]}
    for column_count in range(1, min(_MAX_ID_COLUMN_COUNT + 1, len(table.columns))):
        for names in combinations(label_indices, column_count):
            parts = [label_indices[name] for name in names]
            if removes_repeats(parts) and (series_count := _combine_indices(parts).max() + 1) <= max_series_count:
                return report_choice([name for name in table.columns if name in names], series_count)
    return []


def label_rows(table: Table, id_columns: list[str]) -> SeriesLabels:
    """Return the series of `table` in order of appearance. Several `id_columns` give ids such as "north/tea"."""
    if not id_columns:
        return SeriesLabels(np.zeros(len(table), np.int32), [SINGLE_SERIES_ID])
    factorized = [_factorize_labels(table.columns[name]) for name in id_columns]
    series_indices = _combine_indices([indices for indices, _ in factorized]).astype(np.int32, copy=False)
    first_rows = np.zeros(series_indices.max() + 1, np.int64)
    first_rows[series_indices[::-1]] = np.arange(len(table), dtype=np.int32)[::-1]
    parts = [np.array(labels, object)[indices[first_rows]].tolist() for indices, labels in factorized]
    ids = list(map("/".join, zip(*parts, strict=True)))
    if len(set(ids)) < len(ids):  # As "a/b" with "c", and "a" with "b/c".
        ids = [
            "/".join(re.sub(r"([/\\])", r"\\\1", part) for part in id_parts) for id_parts in zip(*parts, strict=True)
        ]
    originals = table.take_originals(id_columns, first_rows)
    if originals is None and len(id_columns) > 1:
        originals = pa.table(parts, id_columns)
    return SeriesLabels(series_indices, ids, originals)


def merge_spellings(labels: SeriesLabels, times: pd.Index, context: ReadContext) -> SeriesLabels:
    """Join ids such as "North" and "north." under their commonest spelling, unless two of them share a time."""
    series_indices, ids, originals = labels
    folded_ids = np.array([normalize_label(name) for name in ids], object)
    groups = pd.factorize(folded_ids)[0]
    has_variants = np.bincount(groups)[groups] > 1
    if not has_variants.any():
        return labels
    is_variant_row = has_variants[series_indices]
    rows = pd.DataFrame({"series": series_indices[is_variant_row], "time": times[is_variant_row]}).drop_duplicates()
    rows["series"] = groups[rows["series"]]
    is_separate = np.isin(groups, rows["series"][rows.duplicated()])
    commonest_indices = pd.Series(np.bincount(series_indices)).groupby(groups).idxmax().to_numpy()
    merged_indices = np.where(is_separate, np.arange(len(ids)), commonest_indices[groups])
    if len(renamed := np.flatnonzero(merged_indices != np.arange(len(ids)))):
        pairs = (f"{quote_cell(ids[index])} as {quote_cell(ids[merged_indices[index]])}" for index in renamed)
        context.add_note(f"Read the series {format_list(pairs, len(renamed))}.")
    new_indices, kept_indices = pd.factorize(merged_indices)
    return SeriesLabels(
        new_indices.astype(np.int32)[series_indices],
        [ids[index] for index in kept_indices],
        originals and originals.take(kept_indices),
    )


def find_row_number_columns(channels: dict[str, np.ndarray], column_names: list[str]) -> list[str]:
    """Return the index that pandas, R or a database wrote: consecutive integers, under no name or one like "id"."""
    has_header = any(not name.startswith("column ") for name in column_names)
    row_number_columns = []
    for name in column_names[:2] if len(column_names) > 1 else []:
        values = channels.get(name, np.zeros(0))
        if len(values) < 3 or not _ROW_NUMBER_NAME.fullmatch(normalize_name(name)) or (values % 1 != 0).any():
            continue
        gaps = np.diff(np.sort(values))
        is_consecutive = np.mean(np.abs(np.diff(values)) == 1) > 0.9 or (has_header and (gaps == 1).all())
        is_unnamed = has_header and normalize_name(name) in ("column1", "unnamed0")
        if is_consecutive or (is_unnamed and (gaps > 0).all() and values.max() < 100 * len(values)):
            row_number_columns.append(name)
    return row_number_columns


def _holds_labels(column: Column) -> bool:
    numbers = cast_to_floats(sample_cells(column))
    return is_text(column) if numbers is None else bool((numbers == np.floor(numbers)).all())


def _combine_indices(index_arrays: list[np.ndarray]) -> np.ndarray:
    """Return each row's index among the distinct combinations of `index_arrays`."""
    combined = index_arrays[0]
    for indices in index_arrays[1:]:
        combined = pd.factorize(combined.astype(np.int64) * (indices.max() + 1) + indices)[0]
    return combined


def _count_repeats(index_arrays: list[np.ndarray]) -> int:
    return int(len(index_arrays[0]) - _combine_indices(index_arrays).max() - 1)


def _factorize_labels(column: Column) -> tuple[np.ndarray, list[str]]:
    """Return each cell's index among the distinct trimmed labels, and those labels."""
    indices, distinct = factorize_column(column)
    labels = [unicodedata.normalize("NFC", label.strip(" \t\n\0\xa0")) for label in cast_to_text(distinct).to_pylist()]
    if len(set(labels)) < len(labels):
        trimmed_indices, trimmed_labels = pd.factorize(np.array(labels, object))
        indices = trimmed_indices[indices]
        labels = trimmed_labels.tolist()
    if "" in labels[1:] and (is_blank := indices == labels.index("")).mean() > 0.5:
        # Merged cells and pivot tables name a series in its first row only.
        indices, used_indices = pd.factorize(
            indices[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(indices))))]
        )
        labels = [labels[index] for index in used_indices]
    return indices, labels
