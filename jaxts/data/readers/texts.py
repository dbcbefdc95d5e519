"""A table of dated texts, in any order."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.frame_schema import DataSource
from jaxts.data.messages import format_names, quote_cell
from jaxts.data.readers.cells.table import Column, Table, cast_to_text, is_text, sample_cells, to_string_array
from jaxts.data.readers.columns.dates import parse_dates
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.series import label_rows
from jaxts.data.readers.layout.timeline import drop_undated_rows, find_timeline, holds_dates
from jaxts.data.readers.loading import load_content
from jaxts.data.readers.options import ReadOptions
from jaxts.data.readers.vocabulary import ID_NAMES, normalize_name, split_tokens
from jaxts.errors import JaxtsError

END_NAMES = ("enddate", "end", "endtime", "periodend", "dateend", "dateto", "todate", "to", "until", "weekending")
_PUBLISHED_NAMES = ("knownat", "published", "publishedat", "publishdate", "publicationdate", "releasedate", "released")
_TEXT_NAMES = ("text", "summary", "fact", "article", "body", "content", "news", "report", "headline", "title", "note")
# Time-MMD's `preds` are a language model's forecasts.
_NON_TEXT_NAMES = ("preds", "url", "link", "sourceurl", "model")
_DATE_RANGE_PATTERN = r"^.*\d (?:-|to) (\d+[-/.]\d+[-/.]\d.*)$"


@dataclass(frozen=True, eq=False)
class DatedTexts:
    """The rows of a table of texts.

    Attributes:
        ends: The end of the period that a text covers; missing where it has none.
        series: The id of the series that a text is about; empty for all of them.
        table: The other columns.
        months: The number of months that a date stands for, if dates name no day.
    """

    texts: np.ndarray
    times: pd.Index
    ends: pd.Index | None
    series: np.ndarray
    table: Table
    months: int = 0
    notes: tuple[str, ...] = ()

    def get_column(self, *normalized_names: str) -> np.ndarray:
        """Return the cells of the first column with one of these names, or empty strings."""
        name = self.table.find_first_column(normalized_names)
        return to_string_array(self.table.columns[name]) if name else np.full(len(self.texts), "", object)


def read_texts(
    source: DataSource, options: ReadOptions, text_column: str | None = None, id_names: tuple[str, ...] = ()
) -> DatedTexts:
    """Read dated texts. A column of publication dates takes precedence over any period.

    `options.id` is used if the table has that column, and otherwise any with a customary name or one of `id_names`.
    """
    context = ReadContext(options)
    table = load_content(source, context)
    if not isinstance(table, Table):
        raise JaxtsError("Dated texts need a table. Give one with a column of dates and a column of text.")
    text_column = (
        table.find_column(text_column, "the text's column") if text_column else _find_text_column(table, context)
    )
    id_columns = table.match_all_columns(options.id.split(",")) if options.id else []
    if not id_columns and (name := table.find_first_column([*sorted(ID_NAMES - {"id"}, reverse=True), *id_names])):
        id_columns = [name]
    time_column = options.time or table.find_first_column(_PUBLISHED_NAMES)
    end_column = (
        None if time_column and normalize_name(time_column) not in END_NAMES else table.find_first_column(END_NAMES)
    )
    context.update_options(time=time_column or end_column)
    timeline = find_timeline(table.drop_columns([text_column, *id_columns]), context, "texts")
    if timeline is None:
        raise JaxtsError(
            f"None of the columns {format_names(list(table.columns), 8)} holds dates. Add a column of them."
        )

    time_cells = cast_to_text(table.columns[timeline.columns[0]])
    table, times = drop_undated_rows(table, timeline, context)
    ends = times if end_column else _parse_range_ends(time_cells.filter(np.asarray(timeline.times.notna())), context)
    if len(id_columns) > 1:
        labels = label_rows(table, id_columns)
        series = np.array(labels.ids, object)[labels.series_indices]
    else:
        series = to_string_array(table.columns[id_columns[0]]) if id_columns else np.full(len(table), "", object)
    months = _count_period_months(time_cells) if isinstance(times, pd.DatetimeIndex) else 0
    texts = to_string_array(table.columns[text_column])
    return DatedTexts(texts, times, ends, series, table.drop_columns([text_column]), months, tuple(context.notes))


def _find_text_column(table: Table, context: ReadContext) -> str:
    if name := table.find_first_column(_TEXT_NAMES):
        return name
    mean_lengths = {
        name: pc.mean(pc.utf8_length(sample_cells(column))).as_py()
        for name, column in table.columns.items()
        if is_text(column) and not holds_dates(column) and normalize_name(name) not in (*_NON_TEXT_NAMES, *ID_NAMES)
        if pc.any(pc.match_substring_regex(column, r"\pL")).as_py()
    }
    if not mean_lengths:
        raise JaxtsError(
            f"None of the columns {format_names(list(table.columns), 8)} holds text. Add a column called text."
        )
    name = max(mean_lengths, key=mean_lengths.__getitem__)
    if len(mean_lengths) > 1:
        context.add_note(f"The text is taken from {quote_cell(name)}.")
    return name


def _parse_range_ends(cells: Column, context: ReadContext) -> pd.Index | None:
    """Return the ends of any periods that are written in one cell, as in "2024-01-01 to 2024-01-07"."""
    if not pc.any(is_range := pc.match_substring_regex(cells, _DATE_RANGE_PATTERN)).as_py():
        return None
    ends = pc.if_else(
        is_range, pc.replace_substring_regex(cells, _DATE_RANGE_PATTERN, r"\1"), pa.scalar("", cells.type)
    )
    return parse_dates(ends, "the periods' ends", context)


def _count_period_months(cells: Column) -> int:
    """Return 12 for cells such as "2024", 3 for "2024 Q1", 1 for "Jan 2024", and 0 for dates with a day."""
    sample = [cell.strip().lower() for cell in sample_cells(cells).to_pylist() if re.search(r"\d", cell)]
    if all(re.fullmatch(r"\d{4}(\.0)?", cell) for cell in sample):
        return 12
    if all(re.search(r"q[1-4]", cell) for cell in sample):
        return 3
    return int(
        all(
            (len(split_tokens(cell)) == 2 and len(cell) < 16) or re.fullmatch(r"\d{6}|\d{4}m\d+", cell)
            for cell in sample
        )
    )
