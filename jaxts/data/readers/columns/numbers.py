"""Columns of numbers, as people write them."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.data.messages import format_names, format_rows, quote_cell
from jaxts.data.readers.cells.table import Column, Table, factorize_column, is_text, sample_cells
from jaxts.data.readers.columns.decimal_marks import OTHER_MARK, contains_mark, find_decimal_marks
from jaxts.data.readers.columns.missing_codes import mask_declared_codes
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.vocabulary import (
    DIGIT_SEPARATORS,
    FOOTNOTE_PATTERN,
    NUMBER_PATTERN,
    CellKind,
    classify_cell,
    is_missing,
)

_MULTIPLIER_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}
_MAX_MISSING_WORDS = 20
_MAX_WORD_LENGTH = 40
_BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "wahr": 1.0, "false": 0.0, "no": 0.0, "falsch": 0.0}


class ParsedNumbers(NamedTuple):
    """A column's `values`, a mask of the cells that are neither numbers nor missing, and whether any had a unit."""

    values: np.ndarray
    is_invalid: np.ndarray
    has_unit: bool = False


def read_numeric_columns(table: Table, context: ReadContext) -> dict[str, np.ndarray]:
    """Return the columns of `table` that hold numbers, with NaN for every cell that does not."""
    previous = context.previous
    declared_words = [code for code in context.options.missing if isinstance(code, str)]
    previous_names = {name: old_name for old_name, name in table.match_columns(previous.numeric_columns).items()}
    text_columns = {
        name: column
        for name, column in table.columns.items()
        if is_text(column) and (name in previous_names or _may_hold_numbers(column))
    }
    marks = find_decimal_marks(text_columns, table, context)
    channels = {}
    missing_words = {}
    names_with_units = []
    for name, column in table.columns.items():
        if name in text_columns:
            previous_words = previous.missing_words.get(previous_names.get(name, ""), ())
            values, is_invalid, has_unit = parse_numbers(column, marks[name], [*declared_words, *previous_words])
            if name not in previous_names and not _is_mostly_numeric(values, column, is_invalid):
                continue
            if has_unit:
                names_with_units.append(name)
        elif is_text(column) or pa.types.is_temporal(column.type):
            continue
        else:
            values = column.cast(pa.float64(), safe=False).to_numpy()
            is_invalid = np.isinf(values)
        if is_invalid.any():
            example = quote_cell(column[int(is_invalid.argmax())].as_py())
            row_numbers = format_rows(table.row_numbers[is_invalid])
            context.add_note(f"Column {quote_cell(name)} has no number in {row_numbers}, such as {example}.")
            values = np.where(is_invalid, np.nan, values)
            words = column.filter(is_invalid).unique()[:_MAX_MISSING_WORDS].to_pylist()
            missing_words[name] = tuple(str(word).strip()[:_MAX_WORD_LENGTH] for word in words)
        channels[name] = mask_declared_codes(values, context.options)
    if names_with_units:
        context.add_note(
            "Units, currency, percent signs and footnote marks are dropped, and K, M and B multiply, in "
            f"{format_names(names_with_units)}."
        )
    used_marks = {name: marks[name] for name in channels if name in marks and contains_mark(text_columns[name])}
    context.record(decimal_marks=used_marks, missing_words=missing_words)
    return channels


def parse_numbers(column: Column, decimal_mark: str, missing_words: Collection[str] = ()) -> ParsedNumbers:
    """Parse a column of strings, in which `missing_words` are missing values."""
    if decimal_mark == "." and (values := cast_to_floats(column)) is not None:
        return ParsedNumbers(values, np.isinf(values))
    indices, distinct = factorize_column(column)
    cells = pc.utf8_trim_whitespace(pc.utf8_normalize(distinct, "NFKC"))
    values, has_unit = _parse_distinct_cells(cells, decimal_mark)
    is_invalid = np.isinf(values)
    word_indices = np.flatnonzero(np.isnan(values))
    if len(word_indices):
        bare_cells = pc.replace_substring_regex(cells.take(word_indices), FOOTNOTE_PATTERN, r"\1")
        if not bare_cells.equals(cells.take(word_indices)):
            values, _ = _parse_distinct_cells(pc.replace_substring_regex(cells, FOOTNOTE_PATTERN, r"\1"), decimal_mark)
            word_indices = np.flatnonzero(np.isnan(values))
            has_unit = True
    words = cells.take(word_indices).to_pylist()
    values[word_indices] = [
        np.nan if word in missing_words else _BOOLEAN_VALUES.get(word.lower(), np.nan) for word in words
    ]
    is_invalid[word_indices] = [
        not (is_missing(word) or word in missing_words or word.lower() in _BOOLEAN_VALUES) for word in words
    ]
    if len(word_indices) < len(values) - 2:
        # Among real numbers, a "no" is not a zero.
        is_invalid[word_indices] |= ~np.isnan(values[word_indices])
    return ParsedNumbers(values[indices], is_invalid[indices], has_unit)


def cast_to_floats(column: Column) -> np.ndarray | None:
    """Return the values of a column that has only plain numbers and empty cells, and otherwise None."""
    try:
        if is_text(column) and pc.any(is_empty := pc.equal(column, "")).as_py():
            column = pc.if_else(is_empty, None, column)
        return column.cast(pa.float64(), safe=False).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _parse_distinct_cells(cells: pa.Array, decimal_mark: str) -> tuple[np.ndarray, bool]:
    """Rewrite each number in plain form, so that Arrow rounds it only once. Also return whether any had a unit."""
    match = pc.extract_regex(pc.replace_substring_regex(cells, "[\u2212\u2013]", "-"), NUMBER_PATTERN)
    prefix, currency, sign, digits, exponent, unit, suffix = match.flatten()
    separator = f"[{OTHER_MARK[decimal_mark]}{DIGIT_SEPARATORS}]"
    digits_pattern = rf"^(\d*|[1-9]\d{{0,2}}({separator}\d\d\d?)*{separator}\d{{3}})([{decimal_mark}]\d*)?$"
    is_valid = pc.match_substring_regex(digits, digits_pattern)
    digits = pc.replace_substring(pc.replace_substring_regex(digits, separator, ""), ",", ".")

    unit_counts = Counter({entry["values"]: entry["counts"] for entry in unit.drop_null().value_counts().to_pylist()})
    del unit_counts[""]
    # Alone and after a space, "K" is kelvin.
    multipliers = [
        name
        for name in unit_counts
        if name in _MULTIPLIER_EXPONENTS or (name.strip() in _MULTIPLIER_EXPONENTS and len(unit_counts) > 1)
    ]
    for name in multipliers:
        exponent = pc.if_else(pc.equal(unit, name), _MULTIPLIER_EXPONENTS[name.strip()], exponent)
    usual_unit = next((name.strip() for name, _ in unit_counts.most_common() if name not in multipliers), "")
    allowed_units = ["", *multipliers, *(name for name in unit_counts if name.strip() == usual_unit)]
    is_valid = pc.and_(is_valid, pc.is_in(unit, pa.array(allowed_units)))

    magnitudes = pc.if_else(is_valid, pc.binary_join_element_wise(digits, exponent, ""), None).cast(pa.float64())
    is_negative = pc.match_substring_regex(pc.binary_join_element_wise(prefix, sign, suffix, ""), "[-(]")
    values = pc.if_else(is_negative, pc.negate(magnitudes), magnitudes).to_numpy(zero_copy_only=False, writable=True)
    return values, bool(unit_counts) or bool(pc.any(pc.not_equal(currency, "")).as_py())


def _may_hold_numbers(column: Column) -> bool:
    """Inspect a sample, which spares parsing a column of prose."""
    cells = sample_cells(column, 60)
    if cast_to_floats(cells) is not None:
        return True
    words = {cell for cell in cells.to_pylist() if not is_missing(cell) and cell.lower() not in _BOOLEAN_VALUES}
    return len(words) <= 3 or any(classify_cell(cell) == CellKind.NUMBER for cell in words)


def _is_mostly_numeric(values: np.ndarray, column: Column, is_invalid: np.ndarray) -> bool:
    """Varied numbers among a few recurring words, such as "offline", count too."""
    if is_invalid.sum() <= np.isfinite(values).sum():
        return True
    return len(column.filter(is_invalid).unique()) <= 3 and len(np.unique(values[np.isfinite(values)])) >= 10
