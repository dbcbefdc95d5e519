"""Assigning each text to the step of a panel at which it became known."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxts.data.calendars.calendar import to_microseconds
from jaxts.data.calendars.patterns import DAY
from jaxts.data.config import FRAME, DataConfig
from jaxts.data.dataset_registry import NAMED_TEXTS
from jaxts.data.frame_schema import DataSource, Frame, is_frame
from jaxts.data.messages import format_count, format_names
from jaxts.data.panel import SINGLE_SERIES_ID, Panel
from jaxts.data.readers import ReadOptions
from jaxts.data.readers.cells.table import Table
from jaxts.data.readers.columns.dates import parse_dates
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.texts import END_NAMES, DatedTexts, read_texts
from jaxts.data.readers.vocabulary import is_missing, normalize_name
from jaxts.data.train_test_files import prefix_errors
from jaxts.errors import JaxtsError


class _AssignedText(NamedTuple):
    row: int
    time: float
    text: str


def attach_known_text(panel: Panel, config: DataConfig, frame: Frame | None = None) -> Panel:
    """Return `panel` with the texts of `config`'s columns and of its second table, for which `frame` may stand.

    A text goes to the first step at or after the time when it was known. A step's texts are joined, latest first.
    """
    assigned_texts: list[_AssignedText] = []
    notes = list(panel.notes)
    if columns := [name for name in panel.text if normalize_name(name) in map(normalize_name, config.text)]:
        assigned_texts += _assign_rows(panel, _get_column_texts(panel, columns, config), config.text_delay, True)
    source = config.text_file if frame is None else frame
    if source is not None:
        with prefix_errors(source):
            texts = _read_text_table(source, config, panel.conventions.id_columns)
            table_texts = _assign_rows(panel, texts, config.text_delay, False)
            if not table_texts:
                raise JaxtsError(_explain_no_text(panel, texts))
        notes += [
            *(f"Texts: {note}" for note in texts.notes),
            _describe_delay(texts, len(table_texts), config.text_delay),
        ]
        assigned_texts += table_texts
    row_texts: dict[int, dict[str, None]] = {}
    for row, _, text in sorted(assigned_texts, key=lambda assigned: (-assigned.time, assigned.text)):
        row_texts.setdefault(row, {})[text] = None
    known_text = np.full(len(panel.values), "", object)
    known_text[list(row_texts)] = np.array(["\n".join(distinct_texts) for distinct_texts in row_texts.values()], object)
    return replace(panel, known_text=known_text, notes=tuple(notes))


def get_texts_frame(options: dict[str, Any] | None) -> Frame | None:
    """Return the option `text` if it is a data frame."""
    text = (options or {}).get("text")
    return text if is_frame(text) else None


def _read_text_table(source: DataSource, config: DataConfig, id_columns: tuple[str, ...]) -> DatedTexts:
    if isinstance(source, str):
        if source == FRAME:
            raise JaxtsError("The model's texts were a DataFrame. Give the texts again, with `text`.")
        if source in NAMED_TEXTS:
            source = NAMED_TEXTS[source].fetch_file()
        elif not Path(source).exists():
            raise JaxtsError(f"There is no file of texts {source}. Name one with `text`.")
    options = ReadOptions(
        time=config.text_time, id=",".join(id_columns) or None, date_order=config.date_order, encoding=config.encoding
    )
    return read_texts(source, options, config.text_column)


def _get_column_texts(panel: Panel, columns: list[str], config: DataConfig) -> DatedTexts:
    """A row's text is known at the row's time, unless the table says that it covers a period which ends later."""
    rows = np.tile(np.arange(len(panel.values)), len(columns))
    ends = None
    end_column = next((name for name in panel.text if normalize_name(name) in END_NAMES), None)
    if end_column and panel.calendar.is_dated:
        cells = pa.chunked_array([pa.array(panel.text[end_column], pa.string())])
        ends = parse_dates(cells, end_column, ReadContext(config, panel.conventions))[rows]
    texts = np.concatenate([panel.text[name] for name in columns])
    series = np.repeat(np.array(panel.ids, object), panel.lengths)[rows]
    return DatedTexts(texts, panel.times[rows], ends, series, Table({}, rows))


def _assign_rows(panel: Panel, texts: DatedTexts, delay: str | None, are_panel_rows: bool) -> list[_AssignedText]:
    known_times, step_delays = _compute_known_times(panel, texts, delay, are_panel_rows)
    text_indices = np.flatnonzero([not is_missing(text) for text in texts.texts])
    groups = pd.Series(text_indices).groupby([_normalize_id(name) for name in texts.series[text_indices]])
    indices_by_id = {name: indices.to_numpy() for name, indices in groups}
    no_indices = np.zeros(0, int)
    matches_any_id = panel.ids == (SINGLE_SERIES_ID,) and len(indices_by_id) == 1
    # The steps before a series count too, so that older texts do not all land on its first row.
    earlier_steps = np.arange(-int(step_delays.max(initial=0)) - 1, 0)
    assigned_texts: list[_AssignedText] = []
    for name, start, end in zip(panel.ids, panel.bounds, panel.bounds[1:], strict=False):
        indices = text_indices
        if not matches_any_id:
            indices = np.union1d(indices_by_id.get("", no_indices), indices_by_id.get(_normalize_id(name), no_indices))
        earlier_times = panel.calendar.shift_times(panel.times[[start] * len(earlier_steps)], earlier_steps)
        step_times = _convert_to_panel_clock(earlier_times.append(panel.times[start:end]), panel)
        rows = start - len(earlier_steps) + np.searchsorted(step_times, known_times[indices]) + step_delays[indices]
        is_inside = (rows >= start) & (rows < end)
        indices = indices[is_inside]
        assigned_texts += map(
            _AssignedText, rows[is_inside].tolist(), known_times[indices].tolist(), texts.texts[indices]
        )
    return assigned_texts


def _normalize_id(name: str) -> str:
    """A spreadsheet may have respelled "North" as "north", or "01" as "1"."""
    return "/".join(part.removesuffix(".0").lstrip("0") or part for part in name.casefold().split("/"))


def _compute_known_times(
    panel: Panel, texts: DatedTexts, delay: str | None, are_panel_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each text, a time on the panel's clock, and how many steps after that it was known."""
    calendar = panel.calendar
    is_dated = isinstance(texts.times, pd.DatetimeIndex)
    if is_dated != calendar.is_dated:
        text_kind, series_kind = ("dates", "step numbers") if is_dated else ("step numbers", "dates")
        raise JaxtsError(f"The texts have {text_kind}, and the series {series_kind}. Date both in the same way.")
    times = _convert_to_panel_clock(texts.times, panel)
    ends = texts.ends
    if texts.months > calendar.months:
        ends = (texts.times if ends is None else ends) + pd.DateOffset(months=texts.months, days=-1)
    has_period = np.zeros(len(times), bool) if ends is None else np.asarray(ends.notna())
    if ends is not None:
        times[has_period] = np.maximum(times[has_period], _convert_to_panel_clock(ends[has_period], panel))
    if is_dated and not are_panel_rows and calendar.is_intraday and not (times % DAY).any():
        times += DAY  # A date without a time could be any hour of its day.
    if delay is None:
        return times, has_period.astype(int)
    if delay.isdigit():
        return times, np.full(len(times), int(delay))
    if not is_dated:
        raise JaxtsError("The series has no dates. Give data.text_delay as a number of steps.")
    return times + pd.Timedelta(delay) // pd.Timedelta(1, "us"), np.zeros(len(times), int)


def _convert_to_panel_clock(times: pd.Index, panel: Panel) -> np.ndarray:
    """Return `times` as numbers that compare with the panel's. Dates without a time of day compare by the day."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(float, copy=True)
    calendar = panel.calendar
    zone = panel.times.tz
    if calendar.is_intraday:
        if zone and not times.tz:
            times = times.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
        return to_microseconds(times if zone else times.tz_localize(None)).copy()
    if times.tz or (calendar.wall_zone and not zone and (to_microseconds(times) % DAY).any()):
        times = calendar.get_wall_times(times.tz_convert(zone) if zone else times)
    wall_times = to_microseconds(times).copy()
    has_time_of_day = calendar.get_wall_microseconds(panel.times[:1])[0] % DAY
    return wall_times if has_time_of_day else wall_times - wall_times % DAY


def _explain_no_text(panel: Panel, texts: DatedTexts) -> str:
    if not any(texts.texts):
        return "Every text is empty. Set data.text_column to the column that holds them."
    if texts.series.all() and set(map(_normalize_id, texts.series)).isdisjoint(map(_normalize_id, panel.ids)):
        return (
            f"The texts are about {format_names(list(pd.unique(texts.series)), 4)}, and the series are "
            f"{format_names(panel.ids, 4)}. Use the same ids, or remove their column from the texts."
        )
    first_time, last_time = panel.calendar.format_times(panel.times[[panel.times.argmin(), panel.times.argmax()]])
    return (
        f"No text was known within the series, from {first_time} to {last_time}: they are dated from "
        f"{texts.times.min()} to {texts.times.max()}. Check the dates and their order, or give texts of that time."
    )


def _describe_delay(texts: DatedTexts, assigned_count: int, delay: str | None) -> str:
    reference = "its date" if texts.ends is None else "its period's end"
    if delay is None:
        known_time = "at its date" if texts.ends is None else f"one step after {reference}"
    else:
        known_time = f"{delay}{' steps' * delay.isdigit()} after {reference}"
    text_count = format_count(len(texts.texts), "text")
    return f"Of {text_count}, {assigned_count:,} fall within a series. Each counts as known {known_time}."
