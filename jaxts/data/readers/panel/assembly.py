"""Assembling the rows of a table into a `Panel`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.messages import format_count, format_names, format_rows
from jaxts.data.panel import Panel
from jaxts.data.readers import limits
from jaxts.data.readers.calendar.inference import infer_calendar
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.data.readers.panel.gaps import check_gap_lengths, describe_gaps, infer_absent_meaning
from jaxts.data.readers.panel.repeats import are_evenly_spaced, merge_repeated_rows
from jaxts.data.readers.panel.static import encode_static_columns


def build_panel(
    records: Records, context: ReadContext, text_columns: Sequence[str] = (), static_columns: Sequence[str] = ()
) -> Panel:
    """Return `records` with one row for each step. A row without values or text in `text_columns` counts as absent.

    The `static_columns` become `Conventions.static_values` and `Panel.static`. They keep a series without values.

    Raises:
        JaxtsError: If the times are irregular, or repeated or absent rows are ambiguous.
    """
    absent = context.options.absent or context.previous.absent
    static = encode_static_columns(records, static_columns, context)
    records = replace(records, text={name: cells for name, cells in records.text.items() if name not in static_columns})
    records = _drop_empty_rows(records, text_columns, absent == "zero", static is not None, context).sort_rows(context)
    original_times = records.time_values
    calendar, times = infer_calendar(records, context)
    continues_series = records.continues_series
    records = replace(records, times=times)
    step_indices = calendar.get_step_indices(times)

    is_repeat = np.r_[False, continues_series & (np.diff(step_indices) == 0)]
    row_counts = None
    if is_repeat.any():
        row_counts = np.diff(np.flatnonzero(~is_repeat), append=len(is_repeat))
        records = merge_repeated_rows(records, original_times, is_repeat, calendar, context)
        step_indices = step_indices[~is_repeat]
        if context.conventions.aggregate == "sum" and not are_evenly_spaced(original_times, continues_series):
            absent = absent or "zero"  # The sum of no events.
    step_gaps = np.where(records.continues_series, np.diff(step_indices) - 1, 0)
    if step_gaps.any():
        check_gap_lengths(records, step_gaps, step_indices, calendar)
        absent = absent or infer_absent_meaning(records, step_gaps, calendar, context)
        if absent == "missing":
            context.add_note(describe_gaps(records, step_gaps, calendar))
    context.record(absent=absent, aggregate=context.options.aggregate or context.conventions.aggregate)
    panel = _fill_steps(records, step_indices, row_counts, calendar, context)
    return panel if static is None else replace(panel, static=static[np.unique(records.series_indices)])


def _drop_empty_rows(
    records: Records, text_columns: Sequence[str], keeps_gaps: bool, keeps_empty_series: bool, context: ReadContext
) -> Records:
    """Only rows at the ends of a series are lost: the others return as gaps, or stay if `keeps_gaps`."""
    has_content = np.zeros(len(records), bool)
    for values in records.channels.values():
        has_content |= ~np.isnan(values)
    for name in text_columns:
        has_content |= records.text[name] != ""
    # An empty cell of a categorical covariate is a value: no category.
    if has_content.all() or any(context.options.get_column_role(name) == "covariate" for name in records.text):
        return records
    series_indices = records.series_indices
    if keeps_empty_series:
        has_content |= ~np.isin(series_indices, series_indices[has_content])
    empty_series = np.setdiff1d(series_indices[~has_content], series_indices[has_content])
    if len(empty_series):
        context.add_note(
            f"Skipped the series {format_names([records.ids[index] for index in empty_series])}, without values."
        )
    if keeps_gaps:  # An empty cell is unknown, also where an absent row is zero.
        return records.take_rows(~np.isin(series_indices, empty_series))
    times = pd.Series(records.time_values)
    content_times = times.where(has_content).groupby(series_indices)
    is_outside = (
        ~times.between(content_times.transform("min"), content_times.transform("max")).to_numpy() & ~has_content
    )
    if is_outside.any():
        row_numbers = format_rows(records.row_numbers[is_outside])
        context.add_note(f"Skipped cells in {row_numbers}: empty, before a series starts or after it ends.")
    return records.take_rows(has_content)


def _fill_steps(
    records: Records,
    step_indices: np.ndarray,
    merged_counts: np.ndarray | None,
    calendar: Calendar,
    context: ReadContext,
) -> Panel:
    """Give each series every step from its first row to its last or, if absent rows are zero, to the table's last."""
    first_rows = np.flatnonzero(np.r_[True, ~records.continues_series])
    row_counts = np.diff(first_rows, append=len(records))
    first_steps = step_indices[first_rows]
    last_steps = step_indices[first_rows + row_counts - 1]
    zero_names = []
    if context.conventions.absent == "zero":
        zero_names = [name for name in records.channels if context.options.get_column_role(name) != "covariate"]
        has_target = np.any([~np.isnan(records.channels[name]) for name in zero_names], axis=0)
        last_target_step = (
            step_indices[has_target].max(initial=step_indices.min()) if zero_names else step_indices.min()
        )
        last_steps = np.maximum(last_steps, last_target_step)
    lengths = last_steps - first_steps + 1
    bounds = np.r_[0, np.cumsum(lengths)]
    limits.check_shape(bounds[-1], len(records.channels))

    has_gaps = bounds[-1] > len(records)
    rows = step_indices + np.repeat(bounds[:-1] - first_steps, row_counts) if has_gaps else slice(None)
    values = np.full((bounds[-1], len(records.channels)), np.nan)
    times = records.times
    if has_gaps:
        steps = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
        times = calendar.shift_times(times[first_rows].repeat(lengths), steps)
    if has_gaps and zero_names:
        is_past = steps + np.repeat(first_steps, lengths) <= last_target_step
        values[np.ix_(is_past, np.isin(list(records.channels), zero_names))] = 0
        absent_count = int(is_past.sum() - is_past[rows].sum())
        context.add_note(f"{format_count(absent_count, 'step')} without a row, up to the table's last, count as 0.")
    for column, channel_values in enumerate(records.channels.values()):
        values[rows, column] = channel_values
    text = {name: np.full(bounds[-1], "", object) for name in records.text}
    for name, cells in records.text.items():
        text[name][rows] = cells
    source_counts = None
    if zero_names or merged_counts is not None:
        source_counts = np.zeros(bounds[-1], np.int32)
        source_counts[rows] = 1 if merged_counts is None else merged_counts
    return Panel(
        values=values,
        channels=tuple(records.channels),
        ids=tuple(records.ids[index] for index in records.series_indices[first_rows]),
        bounds=bounds,
        times=times.rename(None),
        calendar=calendar,
        text=text,
        notes=tuple(context.notes),
        conventions=context.conventions,
        schema=records.schema,
        row_counts=source_counts,
    )
