"""Deciding what each column of a table is: the time, an id, a channel or text."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from jaxts.data.frame_schema import FrameSchema
from jaxts.data.messages import format_names, format_rows, quote_cell
from jaxts.data.readers.cells.table import Table, to_string_array
from jaxts.data.readers.columns.missing_codes import mask_inferred_codes
from jaxts.data.readers.columns.numbers import read_numeric_columns
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.periods import drop_coarse_periods
from jaxts.data.readers.layout.series import (
    SeriesLabels,
    find_id_columns,
    find_row_number_columns,
    label_rows,
    merge_spellings,
)
from jaxts.data.readers.layout.timeline import Timeline, drop_undated_rows, find_timeline
from jaxts.errors import JaxtsError

_BLANK_ID = "(blank)"


@dataclass(frozen=True, eq=False)
class Records:
    """What each row says: its series, as an index into `ids`, its time, its values, its text and its number."""

    series_indices: np.ndarray
    ids: list[str]
    times: pd.Index
    channels: dict[str, np.ndarray]
    text: dict[str, np.ndarray]
    row_numbers: np.ndarray
    schema: FrameSchema = field(default_factory=FrameSchema)

    def __len__(self) -> int:
        return len(self.series_indices)

    def take_rows(self, selection: np.ndarray) -> Self:
        """Return the rows that a mask or an array of indices selects."""
        return replace(
            self,
            series_indices=self.series_indices[selection],
            times=self.times[selection],
            channels={name: values[selection] for name, values in self.channels.items()},
            text={name: cells[selection] for name, cells in self.text.items()},
            row_numbers=self.row_numbers[selection],
        )

    @cached_property
    def continues_series(self) -> np.ndarray:
        """For each row but the first, whether it is in the same series as the one before."""
        return self.series_indices[1:] == self.series_indices[:-1]

    @property
    def time_values(self) -> np.ndarray:
        """The times as numbers."""
        return self.times.asi8 if isinstance(self.times, pd.DatetimeIndex) else self.times.to_numpy()

    def sort_rows(self, context: ReadContext) -> Self:
        """Return the rows by series and by time. Rows with the same time keep their order."""
        records = self
        if (records.series_indices[1:] < records.series_indices[:-1]).any():
            records = records.take_rows(np.argsort(records.series_indices, kind="stable"))
        times = records.time_values
        if ((times[1:] < times[:-1]) & records.continues_series).any():
            context.add_note("The rows were sorted by time.")
            records = records.take_rows(np.lexsort((times, records.series_indices)))
        return records


def build_records(
    table: Table, context: ReadContext, *, are_events: bool = False, finds_new_codes: bool = True
) -> Records:
    """Return the records of `table`.

    Args:
        table: The table.
        context: The state of reading.
        are_events: Whether the rows are events, which need no numbers but must each have a time.
        finds_new_codes: Whether to look for missing-value codes that an earlier table did not have.

    Raises:
        JaxtsError: If there are no numbers, or the times or the numbers are ambiguous.
    """
    options = context.options
    text_columns = [table.find_column(name, "text") for name in options.text]
    text_columns += table.match_columns(context.previous.categories).values()
    static_columns = find_static_columns(table, context)
    id_columns = list(table.id_columns)
    if not id_columns:
        id_columns = (
            table.find_columns(options.id, "id") if options.id else table.match_all_columns(context.previous.id_columns)
        )
    table = drop_coarse_periods(table, [*text_columns, *static_columns, *id_columns], context)
    timeline = find_timeline(
        table.drop_columns([*text_columns, *static_columns, *id_columns]), context, "events" if are_events else "steps"
    )
    if are_events:
        _require_times(table, timeline)
    schema = FrameSchema(table.library)
    times = None
    if timeline:
        if len(timeline.columns) == 1:
            schema = replace(schema, time_type=table.take_originals(timeline.columns, np.arange(0)))
        table, times = drop_undated_rows(table, timeline, context)

    previous_channels = set(table.match_columns(context.previous.numeric_columns).values())
    id_columns = id_columns or find_id_columns(table.drop_columns([*text_columns, *previous_channels]), times, context)
    labels = _label_series(table, id_columns, times, context)
    series_indices = labels.series_indices
    if times is None:
        times = pd.Index(pd.Series(series_indices).groupby(series_indices).cumcount().to_numpy())

    table = table.drop_columns([name for name in id_columns if name not in static_columns])
    text_columns += static_columns
    numeric_columns = read_numeric_columns(table.drop_columns(text_columns), context)
    text = {name: to_string_array(column) for name, column in table.columns.items() if name not in numeric_columns}
    channels = _select_channels(numeric_columns, list(table.columns), previous_channels, context)
    if not channels and not are_events:
        content = f"only {format_names(list(text), 5)}, with text" if text else "only times or empty cells"
        raise JaxtsError(f"The table has no column of numbers: {content}. Give one with at least one numeric column.")
    inferred_text = [name for name in text if name not in text_columns and options.get_column_role(name) != "covariate"]
    if inferred_text and not are_events:
        context.add_note(f"Read as text, not as numbers: {format_names(inferred_text)}.")
    channels = mask_inferred_codes(channels, series_indices, context, finds_new_codes)

    time_columns = tuple(timeline.columns) if timeline else ()
    context.record(numeric_columns=tuple(channels), id_columns=tuple(id_columns), time_columns=time_columns)
    schema = schema.with_lookup("unique_id", labels.ids, labels.originals)
    return Records(series_indices, labels.ids, times, channels, text, table.row_numbers, schema)


def find_static_columns(table: Table, context: ReadContext) -> list[str]:
    """Return the columns of `table` that describe a series. New rows may lack those of an earlier table."""
    if context.previous.static_values:
        return list(table.match_columns(context.previous.static_values).values())
    names = context.options.get_static_columns()
    return list(dict.fromkeys(column for name in names for column in table.find_columns(name, "static")))


def _label_series(table: Table, id_columns: list[str], times: pd.Index | None, context: ReadContext) -> SeriesLabels:
    labels = label_rows(table, id_columns)
    if "" in labels.ids:
        labels.ids[labels.ids.index("")] = _BLANK_ID
        context.add_note(f"Rows without {format_names(id_columns)} are the series {_BLANK_ID!r}.")
    elif merged_columns := [name for name in id_columns if table.find_blank_rows([name]).mean() > 0.5]:
        context.add_note(f"Where {format_names(merged_columns)} is empty, the name in the row above applies.")
    return labels if times is None else merge_spellings(labels, times, context)


def _select_channels(
    numeric_columns: dict[str, np.ndarray], column_names: list[str], previous_channels: set[str], context: ReadContext
) -> dict[str, np.ndarray]:
    """Drop the columns that are empty or that only number the rows, unless an earlier table had them as channels."""
    new_columns = {name: values for name, values in numeric_columns.items() if name not in previous_channels}
    empty_names = {name: None for name, values in new_columns.items() if np.isnan(values).all()}
    row_number_names = find_row_number_columns(new_columns, [name for name in column_names if name not in empty_names])
    for name in row_number_names:
        context.add_note(f"Skipped the column {quote_cell(name)}, which only numbers the rows.")
    if empty_names:
        context.add_note(f"Skipped the empty columns {format_names(list(empty_names))}.")
    skipped_names = {*empty_names, *row_number_names}
    return {name: values for name, values in numeric_columns.items() if name not in skipped_names}


def _require_times(table: Table, timeline: Timeline | None) -> None:
    if timeline is None:
        raise JaxtsError("No column holds the events' times. Name that column ds, or set time to it.")
    lacks_time = np.asarray(timeline.times.isna()) & ~table.find_blank_rows()
    if lacks_time.any():
        raise JaxtsError(
            f"There is no readable time in {quote_cell(timeline.columns[0])} in "
            f"{format_rows(table.row_numbers[lacks_time][:20])}. Every event needs one: fill it in, or remove the row."
        )
