import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.patterns import DAY, HOUR, WEEK, AdjustedPattern, CyclicPattern, YearlyPattern

ALIASES = "100ms 4s 15min h 3h D 3D B W-TUE 2W-SUN SMS SME MS ME BMS BME 2MS QS-FEB QE-DEC YS-JAN YE-JUN 5YS-JAN"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from(ALIASES.split()), st.dates(pd.Timestamp("1850").date(), pd.Timestamp("2100").date()))
def test_steps_agree_with_pandas_and_indices_rise_by_one(alias, start):
    calendar = Calendar(alias)
    times = pd.date_range(start, periods=30, freq=alias)
    assert calendar.get_next_times(times[0], 29).equals(times[1:])
    assert (np.diff(calendar.get_step_indices(times)) == 1).all()
    assert calendar.get_step_indices(times[7:])[0] == calendar.get_step_indices(times)[7]
    assert calendar.get_next_times(calendar.format_times(times)[3], 1)[0] == times[4]


@pytest.mark.parametrize(
    ("alias", "last", "expected"),
    [
        ("B", "2024-03-01", ["2024-03-04", "2024-03-05"]),
        ("ME", "2024-01-31", ["2024-02-29", "2024-03-31"]),
        ("h", "2024-01-01 23:00", ["2024-01-02T00:00:00", "2024-01-02T01:00:00"]),
        ("D", "2024-01-01 16:00", ["2024-01-02T16:00:00", "2024-01-03T16:00:00"]),
        (None, 41, ["42", "43"]),
    ],
)
def test_next_times_are_formatted_in_full(alias, last, expected):
    assert Calendar(alias).format_times(Calendar(alias).get_next_times(last, 2)) == expected


def test_hours_elapse_and_days_follow_wall_clock():
    hour = Calendar("h")
    day = Calendar("D")
    last = pd.Timestamp("2024-03-31 01:00", tz="Europe/Berlin")
    assert hour.format_times(hour.get_next_times(last, 1)) == ["2024-03-31T03:00:00+02:00"]
    assert day.format_times(day.get_next_times(last, 1)) == ["2024-04-01T01:00:00+02:00"]


@pytest.mark.parametrize(
    ("alias", "seasons", "description"),
    [
        ("h", (24, 168), "hour"),
        ("15min", (96, 672), "15 minutes"),
        ("s", (60, 3600), "second"),
        ("D", (7,), "day"),
        ("3D", (), "3 days"),
        ("B", (5,), "business day"),
        ("W-TUE", (52,), "week"),
        ("ME", (12,), "month"),
        ("QS-JAN", (4,), "quarter"),
        ("YS-JAN", (), "year"),
        (None, (), "step"),
    ],
)
def test_calendar_has_seasons_and_description(alias, seasons, description):
    assert (Calendar(alias).seasons, Calendar(alias).description) == (seasons, description)


@pytest.mark.parametrize(
    "calendar",
    [
        Calendar(increment=0.5),
        Calendar("B", "1111001", closed_days=(4, 5), holidays="US"),
        Calendar("h", pattern=CyclicPattern(WEEK, 0, ((9 * HOUR, 8),), HOUR), wall_zone="Europe/London"),
        Calendar("MS", pattern=YearlyPattern((15,), roll="forward")),
    ],
)
def test_calendar_round_trips_through_json(calendar):
    assert Calendar.from_dict(json.loads(json.dumps(calendar.to_dict()))) == calendar


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sets(st.integers(-20, 40)), st.sets(st.integers(-20 * 24, 40 * 24), max_size=30))
def test_adjusted_pattern_enumerates_open_and_extra_times(closed_days, extra_hours):
    pattern = CyclicPattern(WEEK, 0, ((9 * HOUR, 8), (DAY + 9 * HOUR, 3), (4 * DAY, 24)), HOUR)
    all_times = pattern.get_times(np.arange(-300, 400))
    open_times = all_times[~np.isin(all_times // DAY, list(closed_days))]
    extra_times = np.setdiff1d(np.array(list(extra_hours), np.int64) * HOUR, open_times)
    adjusted = AdjustedPattern(pattern, tuple(sorted(closed_days)), tuple(extra_times.tolist()))
    expected = np.union1d(open_times, extra_times)

    indices = adjusted.get_indices(expected)

    np.testing.assert_array_equal(np.diff(indices), 1)
    np.testing.assert_array_equal(adjusted.get_times(indices), expected)
    np.testing.assert_array_equal(adjusted.get_indices(expected[1:] - 1), indices[:-1])
