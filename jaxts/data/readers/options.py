"""What a user can say about a table when inference is not enough."""

import codecs
from typing import Any, ClassVar, Literal

from pydantic import field_validator

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.holidays import create_holiday_source
from jaxts.data.conventions import Absent, Aggregate, DateOrder
from jaxts.runtime.config import BaseConfig

ColumnRole = Literal["target", "covariate", "unused"]

_FREQUENCY_ALIASES = {
    **{"second": "s", "minute": "min", "hour": "h", "hourly": "h", "day": "D", "daily": "D", "business day": "B"},
    **{"week": "W", "weekly": "W", "month": "MS", "monthly": "MS", "quarter": "QS", "quarterly": "QS"},
    **{"year": "YS", "yearly": "YS", "annual": "YS"},
    **{"T": "min", "H": "h", "S": "s", "d": "D", "w": "W", "M": "MS", "Q": "QS", "Y": "YS", "A": "YS"},
}


class ReadOptions(BaseConfig):
    """Every option but `holidays` is inferred when it is left out, if the table settles it.

    Attributes:
        time: The column of dates or step numbers.
        id: The column that names each row's series, or several separated by commas.
        text: Columns to keep as text, whatever they hold.
        missing: Codes that mean "no value", such as -200. With "none" among them, no other code is inferred.
        date_order: Which field comes first in a date such as 01/02/03.
        decimal: The decimal mark.
        frequency: The time step, as a pandas alias or in words.
        aggregate: How the rows within one step are combined.
        absent: Whether a step without a row is zero or missing.
        holidays: The country, subdivision or market whose holidays become known covariates, such as "US".
        sheet: The name of a workbook's sheet.
        header: Whether the table has a row of column names.
        encoding: The encoding of a text file.
    """

    time: str | None = None
    id: str | None = None
    text: tuple[str, ...] = ()
    missing: tuple[float | str, ...] = ()
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    frequency: str | None = None
    aggregate: Aggregate | None = None
    absent: Absent | None = None
    holidays: str | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str | None = None
    format_1_values: ClassVar[dict[str, str]] = {"aggregate": "mean", "absent": "missing"}

    def get_column_role(self, column_name: str) -> ColumnRole:
        """Return what a numeric column is used for. An unused one is never a reason to refuse a table."""
        return "target"

    def get_static_columns(self) -> tuple[str, ...]:
        """Return the columns that describe a series. They are kept as text, also if they are among its ids."""
        return ()

    @field_validator("text", "missing", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: Any) -> Any:
        return () if value is None else (value,) if isinstance(value, str | int | float) else value

    @field_validator("frequency")
    @classmethod
    def _convert_to_alias(cls, frequency: str | None) -> str | None:
        if frequency is None:
            return None
        unit = frequency.strip().lstrip("0123456789 ")
        multiple = frequency.strip().removesuffix(unit).strip()
        word = unit.lower().removesuffix("s") if len(unit) > 2 else unit
        return Calendar(multiple + _FREQUENCY_ALIASES.get(word, unit)).alias

    @field_validator("holidays", mode="before")
    @classmethod
    def _validate_region(cls, region: Any) -> str | None:
        if region is None:
            return None
        # YAML reads Norway's code as false.
        region = "NO" if region is False else str(region).strip().upper()
        create_holiday_source(region)
        return region

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"expected an encoding such as utf-8 or cp1252, got {encoding!r}") from None
