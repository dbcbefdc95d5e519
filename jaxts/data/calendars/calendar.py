"""The times at which a series has rows."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool
from pydantic import TypeAdapter

from jaxts.data.calendars.patterns import (
    DAY,
    FIRST_MONDAY,
    HOUR,
    LAST_DAY,
    MINUTE,
    SECOND,
    WEEK,
    WORKING_WEEK,
    AdjustedPattern,
    CyclicPattern,
    Integers,
    Pattern,
    YearlyPattern,
)

_UNIT_MICROSECONDS = {"us": 1, "ms": 1000, "s": SECOND, "min": MINUTE, "h": HOUR, "D": DAY, "W": WEEK}
_UNIT_MONTHS = {"MS": 1, "ME": 1, "BMS": 1, "BME": 1, "QS": 3, "QE": 3, "YS": 12, "YE": 12}
_UNIT_PATTERNS: dict[str, Pattern] = {
    **dict.fromkeys(["D", "W"], CyclicPattern(DAY)),
    **dict.fromkeys(["MS", "QS", "YS"], YearlyPattern((1,))),
    **dict.fromkeys(["ME", "QE", "YE"], YearlyPattern((LAST_DAY,))),
    "BMS": YearlyPattern((1,), roll="forward"),
    "BME": YearlyPattern((LAST_DAY,), roll="backward"),
    "SMS": YearlyPattern((1, 15)),
    "SME": YearlyPattern((15, LAST_DAY)),
}
_UNIT_NOUNS = {
    **{"us": "microsecond", "ms": "millisecond", "s": "second", "min": "minute", "h": "hour", "D": "day"},
    **{"B": "business day", "W": "week", "QS": "quarter", "QE": "quarter", "YS": "year", "YE": "year"},
    **dict.fromkeys(["MS", "ME", "BMS", "BME"], "month"),
    **dict.fromkeys(["SMS", "SME"], "half month"),
}
_ALIAS = re.compile(rf"([1-9]\d*)?({'|'.join(_UNIT_NOUNS)})(-[A-Z]{{3}})?")
_NUMERIC_TIME_DECIMALS = 9


@dataclass(frozen=True)
class Calendar:
    """Maps times to step indices, which rise by 1 from each row of a series to the next, and back.

    Steps shorter than a day are elapsed time unless they have a `pattern`. All other steps follow the wall clock.
    The field names are a stored format.

    Attributes:
        alias: A pandas offset alias such as "15min", "B", "W-TUE" or "ME", or None for times that are numbers.
        weekmask: For "B", the days that are steps, from Monday to Sunday.
        increment: For times that are numbers, their increase per step.
        pattern: The times of the steps, if `alias` gives only their nominal length.
        closed_days: The days since 1970 that have no steps, such as holidays.
        extra_times: The wall-clock times of steps that the pattern lacks, such as one Saturday opening.
        wall_zone: The time zone whose wall clock the steps follow, if the times are stored in another one.
        holidays: The country or market whose holidays are covariates.
        holiday_names: The holidays that have a covariate of their own.
    """

    alias: str | None = None
    weekmask: str = WORKING_WEEK
    increment: float = 1
    pattern: Pattern | None = None
    closed_days: tuple[int, ...] = ()
    extra_times: tuple[int, ...] = ()
    wall_zone: str | None = None
    holidays: str | None = None
    holiday_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.alias is not None and not _ALIAS.fullmatch(self.alias):
            raise ValueError(f"expected a frequency such as 15min, h, D, B, W, MS, ME, QS or YS, got {self.alias!r}")

    @classmethod
    def from_step(cls, microseconds: int, **fields: Any) -> Self:
        """Create a calendar with a step of fixed length, named in the largest unit that divides it."""
        unit = next(unit for unit in reversed(_UNIT_MICROSECONDS) if microseconds % _UNIT_MICROSECONDS[unit] == 0)
        multiple = microseconds // _UNIT_MICROSECONDS[unit]
        return cls(unit if multiple == 1 else f"{multiple}{unit}", **fields)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        return TypeAdapter(cls).validate_python(fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, for storing as JSON."""
        return asdict(self)

    @property
    def is_dated(self) -> bool:
        """Whether the times are dates, and not numbers."""
        return self.alias is not None

    @property
    def unit(self) -> str:
        """The alias without its multiple and its anchor; empty without dates."""
        match = _ALIAS.fullmatch(self.alias or "")
        return match[2] if match else ""

    @property
    def multiple(self) -> int:
        """The number of `unit`s in a step."""
        match = _ALIAS.fullmatch(self.alias or "")
        return int(match[1] or 1) if match else 1

    @property
    def microseconds(self) -> int:
        """The nominal length of a step, or 0 if `unit` has no fixed length."""
        return self.multiple * _UNIT_MICROSECONDS.get(self.unit, 0)

    @property
    def months(self) -> int:
        """The nominal length of a step in whole months, or 0."""
        return self.multiple * _UNIT_MONTHS.get(self.unit, 0)

    @property
    def is_intraday(self) -> bool:
        """Whether `unit` is shorter than a day."""
        return self.unit in ("us", "ms", "s", "min", "h")

    @property
    def is_elapsed(self) -> bool:
        """Whether the steps are a fixed elapsed time, which daylight saving does not affect."""
        return self.is_intraday and self.pattern is None

    @property
    def mean_step(self) -> float:
        """The mean time from a step to the next in microseconds, closed hours and days included."""
        return self.microseconds if self.is_elapsed else self.base_pattern.mean_step * self._stride

    @property
    def seasons(self) -> tuple[int, ...]:
        """The usual seasonal periods in steps, the most important first; empty if there is none."""
        step = self.microseconds
        if self.is_elapsed or (self.unit in ("D", "W") and self.pattern is None):
            periods = [52 * WEEK] if step >= WEEK else [DAY, WEEK] if step >= MINUTE else [MINUTE, HOUR]
            lengths = [period / step for period in periods]
        elif not self.is_dated:
            lengths = []
        elif isinstance(pattern := self.base_pattern, YearlyPattern):
            lengths = [pattern.dates_per_year / self._stride]
        elif self.is_intraday:
            day_lengths = np.unique_counts(pattern.offsets // DAY).counts
            lengths = [*day_lengths[:1].repeat(np.ptp(day_lengths) == 0), len(pattern.offsets)]
        else:
            lengths = [len(pattern.offsets) / self._stride]
        return tuple(dict.fromkeys(int(length) for length in lengths if length > 1 and length % 1 == 0))

    @property
    def description(self) -> str:
        """The words that complete "every ...", such as "hour", "15 minutes", "business hour" or "step"."""
        noun = _UNIT_NOUNS.get(self.unit, "step")
        if self.is_intraday and self.mean_step > self.microseconds:
            noun = f"business {noun}"
        return noun if self.multiple == 1 else f"{self.multiple} {noun}s"

    @cached_property
    def base_pattern(self) -> Pattern:
        """The wall-clock times of a dated calendar that is not elapsed, without closed days and extra times."""
        if self.pattern or self.unit != "B":
            return self.pattern or _UNIT_PATTERNS[self.unit]
        weekdays = np.flatnonzero([flag == "1" for flag in self.weekmask])
        return CyclicPattern.from_offsets(WEEK, FIRST_MONDAY, weekdays * DAY, DAY)

    def has_same_steps(self, other: "Calendar") -> bool:
        """Return whether a model of this calendar suits `other`: its steps have the same length and seasons."""
        increments_agree = self.increment == other.increment or self.increment == 1
        return (self.description, self.seasons) == (other.description, other.seasons) and increments_agree

    def describe_steps(self, other: "Calendar") -> str:
        """Return "every ...", in enough detail to tell this calendar from `other`."""
        if self.description != other.description:
            return f"every {self.description}"
        detail = f"{max(self.seasons, default=1):,} to a season" if self.is_dated else f"of {self.increment:g}"
        return f"every {self.description} ({detail})"

    def get_step_indices(self, times: pd.Index) -> Integers:
        """Return the index of the step that contains each of `times`."""
        if not self.is_dated:
            if self.increment == 1 and pd.api.types.is_integer_dtype(times):
                return np.asarray(times, np.int64)
            return np.floor(np.asarray(times) / self.increment + 0.499).astype(np.int64)
        if self.is_elapsed:
            return to_microseconds(times) // self.microseconds
        return self._find_pattern_indices(self.get_wall_microseconds(times)) // self._stride

    def shift_times(self, times: pd.Index, steps: Integers) -> pd.Index:
        """Return the time that lies `steps` after each of `times`, in the same time zone.

        Each time keeps its phase: its time of day, or its weekday, month or day of the month if the steps are long.
        """
        if not self.is_dated:
            increment = int(self.increment) if self.increment % 1 == 0 else self.increment
            return pd.Index((np.asarray(times) + steps * increment).round(_NUMERIC_TIME_DECIMALS))
        times = pd.DatetimeIndex(times).as_unit("us")
        if self.is_elapsed or times.empty:
            return times + (steps * self.microseconds).astype("timedelta64[us]")
        wall_times = self.get_wall_microseconds(times)
        indices = self._find_pattern_indices(wall_times)
        shifted_indices = indices + steps * self._stride
        shifted = self._pattern.get_times(shifted_indices)
        if self.unit in ("MS", "QS", "YS") and self.pattern is None:
            days = (wall_times - self._pattern.get_times(indices)) // DAY * DAY
            shifted = np.minimum(shifted + days, self._pattern.get_times(shifted_indices + 1) - DAY)
        return self.localize_times(shifted if self.is_intraday else shifted + wall_times % DAY, times)

    def get_next_times(self, last_time: Any, step_count: int) -> pd.Index:
        """Return the `step_count` times that follow `last_time`."""
        start = pd.DatetimeIndex([last_time]) if self.is_dated else pd.Index([last_time])
        return self.shift_times(start.repeat(step_count), np.arange(1, step_count + 1))

    def find_regular_times(self, times: pd.Index, anchors: pd.Index) -> Bool[np.ndarray, " times"]:
        """Return whether a whole number of steps leads from each of `anchors` to the same element of `times`."""
        shifted = self.shift_times(anchors, self.get_step_indices(times) - self.get_step_indices(anchors))
        return np.asarray(shifted == times) if self.is_dated else np.abs(shifted - times) < 1e-6 * self.increment

    def get_wall_times(self, times: pd.Index) -> pd.DatetimeIndex:
        """Return `times` as the wall clock of the steps shows them, without a time zone."""
        times = pd.DatetimeIndex(times).as_unit("us")
        if self.wall_zone:
            times = (times if times.tz else times.tz_localize("UTC")).tz_convert(self.wall_zone)
        return times.tz_localize(None) if times.tz else times

    def get_wall_microseconds(self, times: pd.Index) -> Integers:
        """Return `get_wall_times` as microseconds since 1970."""
        return self.get_wall_times(times).asi8

    def localize_times(self, wall_times: Integers, template: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Invert `get_wall_microseconds`, into the time zone of `template`."""
        times = pd.DatetimeIndex(wall_times.view("datetime64[us]"))
        if zone := self.wall_zone or template.tz:
            times = times.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
            return times.tz_convert(template.tz)
        return times

    def format_times(self, times: pd.Index) -> list[str]:
        """Return `times` as ISO 8601 dates, with the time of day where it matters, or as numbers."""
        if not self.is_dated:
            return [str(time) for time in times.tolist()]
        times = pd.DatetimeIndex(times).as_unit("us")
        naive_times = times.tz_localize(None)
        if not (self.is_intraday or self.wall_zone or (naive_times.asi8 % DAY).any()):
            return np.datetime_as_string(naive_times.to_numpy(), "D").tolist()
        has_fractions = self.microseconds % SECOND or (naive_times.asi8 % SECOND).any()
        if times.tz is not None:
            return [time.isoformat(timespec="microseconds" if has_fractions else "seconds") for time in times]
        return np.datetime_as_string(naive_times.to_numpy(), "us" if has_fractions else "s").tolist()

    @cached_property
    def _pattern(self) -> Pattern | AdjustedPattern:
        if self.closed_days or self.extra_times:
            return AdjustedPattern(self.base_pattern, self.closed_days, self.extra_times)
        return self.base_pattern

    @property
    def _stride(self) -> int:
        """The number of the pattern's times in a step."""
        return 1 if self.pattern else self.months or self.microseconds // DAY or self.multiple

    def _find_pattern_indices(self, wall_times: Integers) -> Integers:
        if not len(wall_times):
            return wall_times
        if self.unit.endswith("E") and self.pattern is None:  # Such a period is named by its last day.
            return self._pattern.get_indices(wall_times - DAY) + 1
        return self._pattern.get_indices(wall_times)


def to_microseconds(times: pd.Index) -> Integers:
    """Return the dates `times` as microseconds since 1970, which reach far beyond the range of nanoseconds."""
    return pd.DatetimeIndex(times).as_unit("us").asi8
