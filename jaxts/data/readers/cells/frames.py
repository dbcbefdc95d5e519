"""Data frames and Parquet files, as tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxts.data.frame_schema import Frame
from jaxts.data.readers import limits
from jaxts.data.readers.cells.table import Column, Table, cast_to_text, make_unique_names
from jaxts.data.readers.context import ReadContext
from jaxts.errors import JaxtsError


def read_frame(frame: Frame, context: ReadContext) -> Table:
    """Return the columns of a data frame or a series of any library that Narwhals supports."""
    if isinstance(frame, pd.DataFrame | pd.Series):
        return _read_pandas_frame(pd.DataFrame(frame), context)
    import narwhals as nw

    wrapped = nw.from_native(frame, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    elif isinstance(wrapped, nw.Series):
        wrapped = wrapped.to_frame()
    limits.check_shape(*wrapped.shape)
    # Polars keeps the categories of an Enum in the metadata that its stream has.
    arrow_table = pa.table(wrapped)
    table = _read_pandas_frame(arrow_table.to_pandas(date_as_object=False, ignore_metadata=True), context)
    originals = arrow_table.replace_schema_metadata().rename_columns(list(table.columns))
    return replace(table, library=wrapped.implementation.value, originals=originals)


def read_parquet_file(path: Path, context: ReadContext) -> Table:
    """Return the columns of a Parquet file, with any index that pandas stored in it."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
            return _read_pandas_frame(file.read().to_pandas(date_as_object=False), context)
    except (OSError, pa.ArrowException) as error:
        raise JaxtsError(f"{path.name} is not a whole Parquet file. Save or download it again.") from error


def _read_pandas_frame(frame: pd.DataFrame, context: ReadContext) -> Table:
    """An index becomes columns unless it only numbers the rows."""
    limits.check_shape(*frame.shape)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    if len(levels) == 1 and frame.index.name is None and pd.api.types.is_integer_dtype(frame.index):
        levels = []
    named_cells = [(level.name, level) for level in levels if level.name not in list(frame.columns)]
    named_cells += frame.items()
    labels = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name, _ in named_cells]
    header = make_unique_names(["" if label is None else str(label) for label in labels], context)
    originals = {name: pd.Series(cells) for name, (_, cells) in zip(header, named_cells, strict=True)}
    columns = {name: _convert_to_arrow(cells) for name, cells in originals.items()}
    return Table(columns, np.arange(len(frame)), originals=originals)


def _convert_to_arrow(cells: pd.Series) -> Column:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(cells.cat.categories.dtype if cells.notna().all() else object)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    elif pd.api.types.is_timedelta64_dtype(cells):
        cells = cells.dt.total_seconds()
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if cells.dtype.kind in "iufbM":
        column = pa.chunked_array([pa.array(cells, from_pandas=True)])
        return column.cast(pa.timestamp("us")) if pa.types.is_date(column.type) else column
    return cast_to_text(pa.chunked_array([pa.array(cells.astype("str"), from_pandas=True)]))
