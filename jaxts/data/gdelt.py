"""GDELT's raw event exports, summed into daily series."""

import codecs
import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from jaxts.data.readers import files, limits
from jaxts.errors import JaxtsError

TARGETS = ["NumMentions", "NumSources", "NumArticles"]
PAPER_CODES = (1, 2, 3, 4, 5, 7, 8, 11, 17, 19)
_EVENT_TYPES = (
    "make public statement;appeal;express intent to cooperate;consult;engage in diplomatic cooperation;"
    "engage in material cooperation;provide aid;yield;investigate;demand;disapprove;reject;threaten;protest;"
    "exhibit force posture;reduce relations;coerce;assault;fight;use unconventional mass violence"
)
ROOT_CODES = dict(enumerate(_EVENT_TYPES.split(";"), 1))
"""CAMEO's names of the event types."""

Region = Literal["state", "country"]

_COMMON_FIELDS = {
    "event": 0,
    "happened": 1,
    "EventRootCode": 28,
    "NumMentions": 31,
    "NumSources": 32,
    "NumArticles": 33,
}
_VERSION_1_FIELDS = {"country": 51, "state": 52, "added": 56}
_VERSION_2_FIELDS = {"country": 53, "state": 54, "added": 59}
_FIELDS_BY_WIDTH = {57: _VERSION_1_FIELDS, 58: _VERSION_1_FIELDS, 61: _VERSION_2_FIELDS}
"""The number of fields in a record tells the versions apart. The country and the state are those of the action."""


def sum_events(
    paths: Iterable[Path], region: Region = "state", codes: Iterable[int] = PAPER_CODES, by_report: bool = False
) -> pd.DataFrame:
    """Return the three counts for each day, region and root code. An event that several files hold counts once.

    A state falls back to its country, and then to "unknown". A day that the exports cover is 0 for a series without
    events on it. `by_report` dates an event by when it was recorded, not by when it happened.
    """
    codes = list(codes)
    events = pd.concat([export[export["EventRootCode"].isin(codes)] for export in map(_read_export, paths)])
    if events.empty:
        raise JaxtsError(f"No event has any of the root codes {codes}. Choose other codes.")
    events = events.drop_duplicates("event")
    regions = events[region].where(events[region] != "", events["country"]).replace("", "unknown")
    events = events.assign(Date=events["added" if by_report else "happened"], Region=regions)
    sums = events.groupby(["Region", "EventRootCode", "Date"])[TARGETS].sum()
    series = sums.index.droplevel("Date").unique().to_frame(index=False)
    covered_days = events["added"].drop_duplicates().rename("Date")
    limits.check_shape(len(series) * len(covered_days) + len(sums), len(TARGETS))
    covered_rows = pd.MultiIndex.from_frame(series.merge(covered_days, how="cross"))
    table = sums.reindex(sums.index.union(covered_rows), fill_value=0).reset_index()
    return table.astype(dict.fromkeys(["EventRootCode", *TARGETS], int))[["Date", "Region", "EventRootCode", *TARGETS]]


def _read_export(path: Path) -> pd.DataFrame:
    files.read_signature(path)
    content = files.read_content(path).removeprefix(codecs.BOM_UTF8)
    widths = {number: line.count(b"\t") + 1 for number, line in enumerate(content.splitlines(), 1) if line.strip()} or {
        1: 0
    }
    version_fields = _FIELDS_BY_WIDTH.get(next(iter(widths.values())), {})
    for line_number, width in widths.items():
        if _FIELDS_BY_WIDTH.get(width) != version_fields:
            raise JaxtsError(
                f"Line {line_number} of {path.name} has {width} tab-separated fields, and GDELT's events have "
                "57 or 58, or in version 2, 61. Give an event export as it was downloaded."
            )
    field_indices = _COMMON_FIELDS | version_fields
    cells = pd.read_csv(
        io.BytesIO(content),
        sep="\t",
        header=None,
        usecols=field_indices.values(),
        dtype=str,
        na_filter=False,
        quoting=csv.QUOTE_NONE,
        encoding="latin-1",
    )
    events = pd.DataFrame({name: cells[index] for name, index in field_indices.items()}).set_axis(list(widths))
    events = events[events["event"].str.lower() != "globaleventid"]
    for name in ("happened", "added"):
        events[name] = pd.to_datetime(events[name].str[:8], format="%Y%m%d", errors="coerce")
    numeric_names = ["EventRootCode", *TARGETS]
    events[numeric_names] = events[numeric_names].apply(pd.to_numeric, errors="coerce")
    if (is_incomplete := events[["happened", "added", *TARGETS]].isna().any(axis=1)).any():
        raise JaxtsError(
            f"Line {is_incomplete.idxmax()} of {path.name} lacks a date or a count. Download the file again."
        )
    return events
