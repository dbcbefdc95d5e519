"""Reading and writing tables as CSV and Parquet."""

import io
import re
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.runtime.paths import open_atomically


def read_table(path: Path) -> pd.DataFrame:
    """Read the Parquet file at `path`, on a disk or in a bucket."""
    return pd.read_parquet(io.BytesIO(path.read_bytes()))


def to_csv(frame: pd.DataFrame, calendar: Calendar | None = None) -> str:
    """Return `frame` as CSV, with its column `ds` in the format of `calendar` and spreadsheet formulas escaped."""
    return _format_columns(frame, calendar).to_csv(index=False, lineterminator="\n")


def write_features(frame: pd.DataFrame, path: Path | None) -> None:
    """Write `frame` to `path`, or with None to standard output: as Parquet if the suffix says so, or else as CSV."""
    import pyarrow.csv

    with open_atomically(path) if path else nullcontext(sys.stdout.buffer) as file:
        if path and path.suffix.lower() == ".parquet":
            frame.to_parquet(file)
        else:  # Arrow writes wide tables far faster than pandas.
            table = pyarrow.Table.from_pandas(_format_columns(frame, None), preserve_index=False)
            pyarrow.csv.write_csv(table, file)


def is_feature_file(path: Path) -> bool:
    """Return whether the file at `path` starts with the columns that `write_features` writes."""
    import pyarrow.parquet

    with path.open("rb") as file:
        header = file.readline(64)
    if header.startswith(b"PAR1"):
        with suppress(pyarrow.ArrowException):
            header = ",".join(f'"{name}"' for name in pyarrow.parquet.read_schema(path).names[:3]).encode()
    return bool(re.match(rb'"unique_id",("ds",|"label",)?"f0"', header))


def _format_columns(frame: pd.DataFrame, calendar: Calendar | None) -> pd.DataFrame:
    """Format `ds` as ISO 8601, and put an apostrophe before each string that a spreadsheet would run as a formula."""
    columns = {}
    if "ds" in frame:
        codes, times = pd.factorize(frame["ds"])
        calendar = calendar or Calendar("D" if isinstance(times, pd.DatetimeIndex) else None)
        columns["ds"] = np.array(calendar.format_times(times), object)[codes]
    for column in frame.select_dtypes(["object", "string"]).columns.drop("ds", errors="ignore"):
        strings = frame[column].astype(str)
        is_number = strings.str.fullmatch(r"[+-]?\d+(\.\d+)?")
        is_formula = strings.str.match(r"\s*[=+\-@]|[\t\r]") & ~is_number
        columns[column] = strings.mask(is_formula, "'" + strings)
    return frame.assign(**columns)
