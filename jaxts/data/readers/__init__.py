"""Reading a user's file or data frame as a `Panel`.

| stage | package | result |
|---|---|---|
| bytes | `files` | UTF-8 text, or a workbook |
| cells | `cells` | a `Table` of named columns, without titles and footers |
| typed columns | `columns` | numbers and dates |
| layout | `layout` | `Records`, which give each row's series, time and values |
| calendar | `calendar` | a `Calendar`, and each row's time on it |
| panel | `panel` | one row for each step |

Each stage gets a `ReadContext`, in which it finds the options and records its decisions. The formats of `archives`
declare their layout, and so skip the middle stages.
"""

import pyarrow as pa

from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.frame_schema import DataSource
from jaxts.data.panel import Panel
from jaxts.data.readers.cells.table import Table
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.layout.records import build_records, find_static_columns
from jaxts.data.readers.layout.reshaping import unpivot_table
from jaxts.data.readers.loading import load_rows
from jaxts.data.readers.options import ReadOptions
from jaxts.data.readers.panel.assembly import build_panel

__all__ = ["ReadOptions", "read"]

_NO_OPTIONS = ReadOptions()


def read(source: DataSource, options: ReadOptions = _NO_OPTIONS, conventions: Conventions = NO_CONVENTIONS) -> Panel:
    """Read a table, with every numeric column as a channel. `Panel.notes` says what was skipped, merged or assumed.

    Args:
        source: A path or a data frame.
        options: What the user says of the table.
        conventions: Those of an earlier table, which settle what this one leaves open.

    Raises:
        JaxtsError: If the source is unreadable, too large, or ambiguous in a way that an option settles.
    """
    context = ReadContext(options, conventions)
    content = load_rows(source, context)
    text_columns: list[str] = []
    static_columns: list[str] = []
    if isinstance(content, Table):
        content = unpivot_table(content, context)
        text_columns = [content.find_column(name, "text") for name in options.text]
        static_columns = find_static_columns(content, context)
        content = build_records(content, context)
    pa.default_memory_pool().release_unused()
    return build_panel(content, context, text_columns, static_columns).add_holiday_channels()
