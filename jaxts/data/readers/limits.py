"""The limits on what is read into memory."""

from jaxts.errors import JaxtsError

MAX_BYTES = 600_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 20_000
MAX_SHEET_CELLS = 10_000_000


def check_byte_count(byte_count: int) -> None:
    """Raise `JaxtsError` if a file of `byte_count` uncompressed bytes is too large."""
    if byte_count > MAX_BYTES:
        raise JaxtsError(
            f"The file holds more than the limit of {MAX_BYTES / 1e6:g} MB, uncompressed. "
            "Keep fewer rows or columns, or save it as Parquet."
        )


def check_shape(row_count: int, column_count: int, *, is_sheet: bool = False) -> None:
    """Raise `JaxtsError` if a table has too many columns or cells."""
    max_cell_count = MAX_SHEET_CELLS if is_sheet else MAX_CELLS
    if column_count > MAX_COLUMNS:
        raise JaxtsError(f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")
    if row_count * column_count > max_cell_count:
        raise JaxtsError(
            f"The table has {row_count:,} rows of {column_count:,} columns, and the limit is {max_cell_count:,} cells. "
            "Keep fewer rows or columns, or stream it from Parquet with `jaxts data prepare`."
        )
