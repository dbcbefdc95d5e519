"""The library and the column types of a user's data frame, so that results come back in the same ones."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxts.errors import JaxtsError

type Frame = Any
"""A pandas or Polars data frame, an Arrow table, or any other frame that Narwhals supports."""

type DataSource = str | Path | Frame

_LOOKUP_KEY = "\0"
_TIME_COLUMNS = ("ds", "cutoff")


def is_frame(source: object) -> bool:
    """Return whether `source` is a data frame or a series of any supported library."""
    if source is None or isinstance(source, str | Path | list | tuple):
        return False
    if isinstance(source, pd.DataFrame | pd.Series):
        return True
    import narwhals as nw

    return nw.from_native(source, pass_through=True, allow_series=True) is not source


def require_source(source: object) -> None:
    """Raise `JaxtsError` unless `source` is a path or a data frame."""
    if not (isinstance(source, str | Path) or is_frame(source)):
        raise JaxtsError(
            f"The data is of type {type(source).__name__}; expected a path, a pandas or Polars DataFrame, or an Arrow "
            "table. Convert it to one."
        )


@dataclass(frozen=True, eq=False)
class FrameSchema:
    """What reading discards of a frame. Within jaxts, ids and labels are strings and frames are pandas'.

    Attributes:
        library: The name of the frame's library.
        lookups: By the name of a result's column, the original values of each string. An id may have several columns.
        time_type: A table without rows, whose only column has the type of the times.
    """

    library: str = "pandas"
    lookups: Mapping[str, pa.Table] = field(default_factory=dict)
    time_type: pa.Table | None = None

    def with_lookup(self, column_name: str, strings: Any, originals: pa.Table | None) -> Self:
        """Return a schema that replaces the `strings` in a result's column by the same rows of any `originals`."""
        if originals is None:
            return self
        lookup = originals.append_column(_LOOKUP_KEY, pa.array(strings, pa.string()))
        return replace(self, lookups={**self.lookups, column_name: lookup})

    def with_classes(self, other: "FrameSchema", column_name: str) -> Self:
        """Return a schema whose predictions have the values of `column_name` in `other`."""
        if column_name not in other.lookups:
            return self
        return replace(self, lookups={**self.lookups, "prediction": other.lookups[column_name]})

    def add_id_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame`, followed by the columns of a composite id."""
        return _assign_columns(frame, self._find_id_columns(frame))

    def restore_frame(self, frame: pd.DataFrame) -> Frame:
        """Return the result `frame` in the original library and types, followed by the columns of a composite id."""
        columns = self._find_id_columns(frame)
        for name, lookup in self.lookups.items():
            if name in frame and lookup.num_columns == 2:
                columns[name] = _look_up_rows(lookup, frame[name]).select([0])
        for name in _TIME_COLUMNS:
            if name in frame and self.time_type is not None:
                # Times that the type cannot hold, such as dates in an integer column, stay as they are.
                with suppress(pa.ArrowException):
                    columns[name] = _cast_times(frame[name], self.time_type)
        if self.library == "pandas" or not find_spec(self.library):
            return _assign_columns(frame, columns)

        import narwhals as nw

        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        for name, column in columns.items():
            arguments = column.schema.field(0).with_name(name), column[0]
            is_new = name not in frame
            table = (
                table.append_column(*arguments) if is_new else table.set_column(frame.columns.get_loc(name), *arguments)
            )
        return nw.from_arrow(table, backend=self.library).to_native()  # type: ignore[arg-type]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the schema as arrays of bytes, for storing."""
        tables = {**self.lookups} | ({} if self.time_type is None else {"time_type": self.time_type})
        contents = {"library": self.library.encode()} | {name: _write_table(table) for name, table in tables.items()}
        return {name: np.frombuffer(content, np.uint8) for name, content in contents.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`. No arrays give the default schema."""
        contents = {name: np.asarray(array).tobytes() for name, array in arrays.items()}
        library = contents.pop("library", b"pandas").decode()
        tables = {name: pa.ipc.open_stream(content).read_all() for name, content in contents.items()}
        time_type = tables.pop("time_type", None)
        return cls(library, tables, time_type)

    def _find_id_columns(self, frame: pd.DataFrame) -> dict[str, pa.Table]:
        lookup = self.lookups.get("unique_id")
        if lookup is None or lookup.num_columns == 2 or "unique_id" not in frame:
            return {}
        ids = _look_up_rows(lookup, frame["unique_id"])
        return {f"{name} (id)" if name in frame else name: ids.select([name]) for name in ids.column_names}


def _look_up_rows(lookup: pa.Table, strings: pd.Series) -> pa.Table:
    indices = pc.index_in(pa.array(strings, from_pandas=True).cast(pa.string()), lookup[_LOOKUP_KEY])
    return lookup.drop_columns(_LOOKUP_KEY).take(indices)


def _cast_times(times: pd.Series, time_type: pa.Table) -> pa.Table:
    arrow_type = time_type.schema.field(0).type
    if isinstance(arrow_type, pa.ExtensionType) and times.dtype.kind == "M":
        times = times.dt.to_period(time_type.to_pandas().dtypes.iloc[0].freq)
    elif pa.types.is_duration(arrow_type):
        times = pd.to_timedelta(times, unit="s")
    elif not (pa.types.is_temporal if times.dtype.kind == "M" else _is_number)(arrow_type):
        raise pa.ArrowTypeError(f"{times.dtype} is not a kind of {arrow_type}")
    return pa.Table.from_arrays([pa.array(times).cast(arrow_type)], schema=time_type.schema)


def _is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def _assign_columns(frame: pd.DataFrame, columns: dict[str, pa.Table]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, table in columns.items():
        column = table.to_pandas().iloc[:, 0].set_axis(frame.index)
        entries = (table.schema.pandas_metadata or {}).get("columns", ())
        was_object = any(entry["name"] == column.name and entry["numpy_type"] == "object" for entry in entries)
        frame[name] = column.astype(object) if was_object else column
    return frame


def _write_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
