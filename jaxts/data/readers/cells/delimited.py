"""CSV, TSV and similar text, as a table of strings."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxts.data.messages import format_rows, quote_cell
from jaxts.data.readers import limits
from jaxts.data.readers.cells.footer import trim_footer
from jaxts.data.readers.cells.header import HEAD_ROW_COUNT, Header, Rows, find_header
from jaxts.data.readers.cells.kinds import MAX_INSPECTED_COLUMNS
from jaxts.data.readers.cells.table import Column, Table, make_unique_names
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import VALUE_KINDS, CellKind, classify_cell, is_time_name
from jaxts.errors import JaxtsError

_HEAD_BYTES = 2_000_000
_NO_SEPARATOR = "\x1f"


class _ParsedRows(NamedTuple):
    """The columns of a text, the number of each row, and by row number, all fields of the rows that have too many."""

    columns: list[Column]
    row_numbers: np.ndarray
    long_rows: dict[int, list[str]]


def read_delimited_text(content: bytes, context: ReadContext) -> Table:
    """Return the table in `content`, which is UTF-8 with "\\n" between lines."""
    lines = io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore")).readlines(_HEAD_BYTES)[: 4 * HEAD_ROW_COUNT]
    if _has_quoted_lines(lines):
        return read_delimited_text(re.sub(rb'(?m)^"(.*)"$', rb"\1", content).replace(b'""', b'"'), context)
    separator = _find_separator(lines, context.options.decimal)
    context.record(separator=separator)
    if separator == " ":
        content = re.sub(rb" {2,}", b" ", re.sub(rb"(?m)^[# ]+| +$", b"", content))
        lines = [" ".join(line.lstrip("# ").split()) + "\n" for line in lines]
    elif any(f'{separator} "' in line and f'"{separator}' in line for line in lines[:20]):
        content = re.sub(rb'(?m)("[^"]*")|(%s) +(?=")' % re.escape(separator.encode()), rb"\1\2", content)

    head = _split_lines(lines, separator)
    header = find_header(head, context)
    if header.data_start >= len(lines):
        return Table({}, np.arange(0))
    header = header._replace(names=_align_names(header, head, separator))
    line_count = content.count(b"\n") + 1
    limits.check_shape(line_count - header.data_start, len(header.names))
    parsed = _parse_rows(content, separator, header)
    if len(parsed.row_numbers) + header.data_start + 1 < line_count and content.count(b'"') % 2:
        raise JaxtsError("A quotation mark in the file is never closed, so rows run together. Close or remove it.")

    columns = dict(zip(make_unique_names(header.names, context), parsed.columns, strict=True))
    table = trim_footer(Table(columns, parsed.row_numbers), header, context)
    _check_long_rows(parsed.long_rows, table, header, separator, context)
    is_blank = table.find_blank_rows()
    if is_blank.any() and not _are_blank_rows_steps(content, separator, table, is_blank):
        return table.filter_rows(~is_blank)
    return table


def _has_quoted_lines(lines: list[str]) -> bool:
    """A spreadsheet that took each line for one cell saves it in quotes."""
    filled_lines = [line.strip() for line in lines[:20] if line.strip()]
    is_quoted = all(re.fullmatch(r'"([^"]|"")*"', line) and re.search(r"[,;\t]", line) for line in filled_lines)
    return is_quoted and len(filled_lines) > 1 and classify_cell(filled_lines[-1][1:-1]) != CellKind.NUMBER


def _split_lines(lines: list[str], separator: str, *, skips_spaces: bool = True) -> Rows:
    rows: Rows = []
    # A field beyond the csv module's limit ends the sample, not the table.
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(lines, delimiter=separator, skipinitialspace=skips_spaces), HEAD_ROW_COUNT))
    return rows


def _find_separator(lines: list[str], decimal_mark: str | None) -> str:
    """Return the separator that splits most rows and leaves the most characters in numbers and dates."""
    if declaration := re.fullmatch(r'"?sep=([,;|\t ])"?\s*', lines[0]):
        return declaration[1]

    def score_separator(separator: str) -> int:
        rows = [row for row in _split_lines(lines, separator) if any(row)]
        rows = rows[len(rows) // 3 :][-40:]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows) or not rows:
            return -1
        cells = (cell for row in rows for cell in row[:MAX_INSPECTED_COLUMNS])
        return sum(len(cell) for cell in cells if classify_cell(cell) in VALUE_KINDS)

    scores = {mark: score_separator(mark) for mark in "\t;,|" if any(mark in line for line in lines)}
    best_separator = max(scores, key=scores.__getitem__, default=_NO_SEPARATOR)
    splits_rows = scores.get(best_separator, -1) >= 0
    if splits_rows and best_separator != ",":
        return best_separator
    line_kinds = [(line, classify_cell(_unquote_line(line))) for line in lines[:HEAD_ROW_COUNT] if line.strip()]
    word_lines = [line for line, kind in line_kinds if kind == CellKind.WORD]
    are_lines_numbers = 2 * sum(kind == CellKind.NUMBER for _, kind in line_kinds) >= len(line_kinds)
    if splits_rows:
        # Under a single name, "2,5" is one number.
        has_single_name = bool(word_lines) and not any("," in line for line in word_lines)
        return _NO_SEPARATOR if are_lines_numbers and (has_single_name or decimal_mark == ",") else best_separator
    return " " if not are_lines_numbers and score_separator(" ") > 0 else _NO_SEPARATOR


def _unquote_line(line: str) -> str:
    return re.sub(r'^"([^"]*)"$', r"\1", line.strip())


def _align_names(header: Header, head: Rows, separator: str) -> list[str]:
    """Return one name for each column. R leaves out the name of the first, which holds its row names."""
    body = [row for row in head[header.data_start :] if any(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else 1
    if not header.names:
        return [""] * max([width, *(len(row) for row in body if classify_cell(row[-1]) in VALUE_KINDS)])
    full_rows = [row for row in body if len(row) == width]
    if width != len(header.names) + 1 or not all(row[-1].strip() for row in full_rows):
        return header.names
    first_cells = [row[0] for row in full_rows]
    is_numbered = all(cell.isdecimal() and len(cell) < 10 for cell in first_cells) and (
        first_cells[:3] == ["1", "2", "3"] or all(int(first) < int(second) for first, second in pairwise(first_cells))
    )
    if is_time_name(header.names[0]):
        is_distinct = len(set(first_cells)) == len(first_cells)
        has_row_names = is_distinct and header.column_kinds.get(1) == CellKind.DATE != header.column_kinds.get(0)
    else:
        has_row_names = is_numbered or header.column_kinds.get(0) == CellKind.DATE
    return ["", *header.names] if has_row_names or separator == " " else header.names


def _parse_rows(content: bytes, separator: str, header: Header) -> _ParsedRows:
    """Arrow reads the rows that have a field for each column, and the others are inserted afterward."""
    ragged_lines: dict[int, str] = {}

    def defer_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines[row.number] = row.text
        return "skip"

    width = len(header.names)
    labels = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=labels, skip_rows_after_names=header.data_start, use_threads=False, block_size=2**24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=defer_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise JaxtsError("The file's rows cannot be told apart. Look for an unclosed quotation mark.") from error
    row_numbers = header.data_start + 1 + np.arange(len(table) + len(ragged_lines), dtype=np.int32)
    if not ragged_lines:
        return _ParsedRows(table.columns, row_numbers, {})

    ragged_rows = {number: _split_line(line, separator) for number, line in ragged_lines.items()}
    ends_in_text = width - 1 not in header.column_kinds
    padded_rows = [
        [*cells[: width - 1], separator.join(cells[width - 1 :])]
        if len(cells) > width and ends_in_text
        else (cells + [""] * width)[:width]
        for cells in ragged_rows.values()
    ]
    padded_columns = [pa.array(cells, pa.string()) for cells in zip(*padded_rows, strict=True)]
    table = pa.concat_tables([table, pa.table(padded_columns, labels)])
    regular_numbers = row_numbers[~np.isin(row_numbers, list(ragged_rows))]
    table = table.take(np.argsort(np.r_[regular_numbers, list(ragged_rows)], kind="stable"))
    long_rows = {number: cells for number, cells in ragged_rows.items() if len(cells) > width}
    return _ParsedRows(table.columns, row_numbers, long_rows)


def _split_line(line: str, separator: str) -> list[str]:
    cells = next(iter(_split_lines([line], separator, skips_spaces=False)), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _check_long_rows(
    long_rows: dict[int, list[str]], table: Table, header: Header, separator: str, context: ReadContext
) -> None:
    """Surplus words belong to a last column of text, or else are a remark. A surplus number is an error."""
    width = len(header.names)
    last_row_number = table.row_numbers[-1] if len(table) else 0
    long_rows = {number: cells for number, cells in long_rows.items() if number <= last_row_number}
    for number, cells in long_rows.items():
        has_values = [classify_cell(cell) in VALUE_KINDS for cell in cells]
        if any(has_values[width:]) and any(has_values[:width]):
            raise JaxtsError(
                f"Row {number} has {len(cells)} fields, but the table has {width} columns. "
                f"Name every column, and put quotes around any field that contains {separator!r}."
            )
    if long_rows and width - 1 in header.column_kinds:
        example = quote_cell(separator.join(next(iter(long_rows.values()))[width:]))
        context.add_note(f"Skipped remarks after the last column in {format_rows(long_rows)}, such as {example}.")


def _are_blank_rows_steps(content: bytes, separator: str, table: Table, is_blank: np.ndarray) -> bool:
    """A row of bare separators is a missing step, and an empty line is spacing, unless there is only one column."""
    if len(table.columns) == 1:
        return not (is_blank[::2].all() or is_blank[1::2].all())
    pattern = re.escape(separator.encode())
    return bool(re.search(rb'\n[ "]*%s[ "%s]*\n' % (pattern, pattern), content.rstrip(b' "\n' + pattern)))
