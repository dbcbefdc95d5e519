"""The decisions of each stage of reading a table, which a model keeps in order to read newer rows alike."""

from typing import Literal, Self

from pydantic import Field

from jaxts.data.calendars.calendar import Calendar
from jaxts.runtime.config import BaseConfig

DateOrder = Literal["day", "month", "year"]
Aggregate = Literal["sum", "mean", "last"]
Absent = Literal["zero", "missing"]


class Conventions(BaseConfig):
    """How a table was written. The fields are in the order of the stages that decide them.

    A few rows show little of that, so conventions settle what new rows leave open. Unlike reading options, they give
    way to what the new rows do show: a model that was fitted to a German spreadsheet still reads an ISO-dated file.

    Attributes:
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook.
        separator: The field separator of a text file.
        header_row: The number of the row with the column names.
        numeric_columns: The columns that were read as numbers.
        decimal_marks: The decimal mark of each column whose cells contain a point or a comma.
        missing_words: The words, such as "offline", that stood for a missing value in each numeric column.
        missing_codes: The numbers, such as -200, that did so.
        date_order: Which field came first in dates that could be read in another order.
        week_system: How weeks were numbered, if the times were years and weeks.
        time_columns: The columns that gave the time.
        id_columns: The columns that named each row's series.
        calendar: The times of the steps.
        aggregate: How the rows within one step were combined.
        absent: What a step without a row meant.
        categories: The categories of each categorical covariate that have a channel.
        static_values: The known values of each attribute of a series.
    """

    encoding: str | None = None
    sheet: str | None = None
    separator: str = ""
    header_row: int | None = None
    numeric_columns: tuple[str, ...] = ()
    decimal_marks: dict[str, str] = Field(default_factory=dict)
    missing_words: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    missing_codes: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    date_order: DateOrder | None = None
    week_system: str | None = None
    time_columns: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()
    calendar: Calendar | None = None
    aggregate: Aggregate | None = None
    absent: Absent | None = None
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    static_values: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    def merge(self, other: Self) -> Self:
        """Return these conventions, completed by those of `other`."""
        return self.model_copy(update={name: value for name, value in other if not getattr(self, name)})


NO_CONVENTIONS = Conventions()
