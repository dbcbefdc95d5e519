"""Choosing the reader of a source's format."""

from pathlib import Path

from jaxts.data.frame_schema import DataSource, require_source
from jaxts.data.readers import files
from jaxts.data.readers.archives.ts import is_ts_file, read_ts_file
from jaxts.data.readers.archives.tsf import is_tsf_file, read_tsf_file
from jaxts.data.readers.cells.delimited import read_delimited_text
from jaxts.data.readers.cells.frames import read_frame, read_parquet_file
from jaxts.data.readers.cells.table import Table
from jaxts.data.readers.cells.workbooks import read_workbook
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import Records
from jaxts.data.series_dataset import SeriesDataset
from jaxts.errors import JaxtsError


def load_rows(source: DataSource, context: ReadContext) -> Table | Records:
    """Do `load_content` for a source that must be one table over time."""
    content = load_content(source, context)
    if isinstance(content, SeriesDataset):
        raise JaxtsError("A .ts file holds separate cases, not one table over time. Give it to `jaxts classify`.")
    return content


def load_content(source: DataSource, context: ReadContext) -> Table | Records | SeriesDataset:
    """Return the content of `source`, at the latest stage that its format settles."""
    require_source(source)
    is_path = isinstance(source, str | Path)
    content = _load_file(Path(source).expanduser(), context) if is_path else read_frame(source, context)
    if isinstance(content, Table) and not (len(content) and content.columns):
        raise JaxtsError("The table has no rows of data. Give one with rows of numbers below its header.")
    return content


def _load_file(path: Path, context: ReadContext) -> Table | Records | SeriesDataset:
    if files.read_signature(path).startswith(b"PAR1"):
        return read_parquet_file(path, context)
    content = files.read_content(path)
    if files.is_workbook(content):
        return read_workbook(content, context)
    # Each form of a large file is released before the next is made.
    text = files.decode_text(content, context)
    del content
    content = text.encode()
    del text
    for line_ending in (b"\r\r\n", b"\r\n", b"\r") if b"\r" in content else ():
        content = content.replace(line_ending, b"\n")
    if not content or content.isspace():
        raise JaxtsError(f"{path} is empty. Give a file with a header and rows of numbers.")
    if is_ts_file(content):
        return read_ts_file(content, context.options)
    return read_tsf_file(content, context) if is_tsf_file(content) else read_delimited_text(content, context)
