"""A workbook's sheet, as a table of strings."""

import datetime
import io
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa

from jaxts.data.messages import format_names, quote_cell
from jaxts.data.readers import limits
from jaxts.data.readers.cells.footer import trim_footer
from jaxts.data.readers.cells.header import HEAD_ROW_COUNT, Rows, find_header
from jaxts.data.readers.cells.table import Table, make_unique_names
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import VALUE_KINDS, classify_cell
from jaxts.errors import JaxtsError

_MIN_VALUE_ROWS = 10


def read_workbook(content: bytes, context: ReadContext) -> Table:
    """Return the sheet that the options name, or else the first that holds a table of numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                limits.check_byte_count(sum(member.file_size for member in archive.infolist()))
        rows = _read_best_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), context)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise JaxtsError(f"The workbook cannot be opened ({error}). Save it again, without a password.") from error
    if not rows:
        raise JaxtsError("The sheet is empty. Give one with rows of numbers.")
    header = find_header(rows[:HEAD_ROW_COUNT], context)
    names = make_unique_names(header.names or [""] * len(rows[0]), context)
    body = rows[header.data_start :]
    columns = {name: pa.chunked_array([[row[index] for row in body]], pa.string()) for index, name in enumerate(names)}
    return trim_footer(Table(columns, np.arange(len(body)) + header.data_start + 1), header, context)


def _read_best_sheet(workbook: Any, context: ReadContext) -> Rows:
    requested_name = context.options.sheet
    if requested_name is not None and requested_name not in workbook.sheet_names:
        candidates = format_names(workbook.sheet_names, 12)
        raise JaxtsError(f"There is no sheet {quote_cell(requested_name)}. Set sheet to one of {candidates}.")
    best_rows: Rows = []
    best_count = -1
    for name in workbook.sheet_names if requested_name is None else [requested_name]:
        rows = _read_cells(workbook.get_sheet_by_name(name, load_merged_cells=False))
        value_row_count = sum(any(classify_cell(cell) in VALUE_KINDS for cell in row) for row in rows[:HEAD_ROW_COUNT])
        if value_row_count > best_count:
            best_rows = rows
            best_count = value_row_count
            context.record(sheet=name)
        if best_count >= _MIN_VALUE_ROWS:
            break
    sheet_name = context.conventions.sheet
    if requested_name is None and len(workbook.sheet_names) > 1:
        other_names = format_names([name for name in workbook.sheet_names if name != sheet_name])
        context.add_note(f"Read the sheet {quote_cell(sheet_name)}, not {other_names}. Set sheet to choose another.")
    return best_rows


def _read_cells(sheet: Any) -> Rows:
    last_row, last_column = sheet.end or (0, 0)
    limits.check_shape(last_row + 1, last_column + 1, is_sheet=True)
    return [[_format_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]


def _format_cell(cell: object) -> str:
    """Return `cell` as a CSV file would hold it, to the last digit."""
    if isinstance(cell, float):
        # An exponent marks the point in 1.234 as decimal beyond doubt.
        text = repr(cell).removesuffix(".0")
        return text + "e0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime.datetime):
        # Times that a formula filled down drift by fractions of a second.
        rounded = (cell + datetime.timedelta(milliseconds=500)).replace(microsecond=0)
        return str(rounded if abs(rounded - cell) < datetime.timedelta(milliseconds=5) else cell)
    return str(cell)
