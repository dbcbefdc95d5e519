"""The calendar of a table gives the times at which its next rows would appear."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.readers import ReadOptions, read

HORIZON = 14


def make_frame(times):
    return pd.DataFrame({"ds": times, "y": np.arange(len(times)) + 0.5})


def make_sessions(start, step="h", hours=((9, 17),), weekdays=range(5), week_count=10, time_zone=None):
    times = pd.date_range(start, start + pd.Timedelta(weeks=week_count), freq=step)
    hour = times.hour + times.minute / 60
    is_open = np.any([(opening <= hour) & (hour < closing) for opening, closing in hours], axis=0)
    return times[is_open & times.day_of_week.isin(weekdays)].tz_localize(time_zone)


def make_month_days(start, days, month_step=1, months=range(1, 13)):
    month_starts = pd.date_range(start, periods=150 // len(days), freq=f"{month_step}MS")
    return pd.DatetimeIndex(
        [
            month.replace(day=min(day, month.days_in_month))
            for month in month_starts
            if month.month in months
            for day in days
        ]
    )


def make_fiscal_periods(start, weeks, variation, month=1, day_offset=0):
    """Return the ends of periods of `weeks`, of which the year's last takes any 53rd week."""
    offset = pd.offsets.FY5253(weekday=5, startingMonth=month, variation=variation)
    year_ends = pd.date_range(start, periods=14, freq=offset)
    ends = [end + pd.Timedelta(weeks=week) for end in year_ends for week in np.cumsum([0, *weeks[:-1]])]
    return pd.DatetimeIndex(ends) + pd.Timedelta(days=day_offset)


def make_days(start, step="D", time_zone=None, periods=420):
    return pd.date_range(start, periods=periods, freq=step, tz=time_zone)


CALENDARS = {
    "opening hours": make_sessions,
    "every day's opening hours": lambda start: make_sessions(start, hours=((6, 22),), weekdays=range(7)),
    "short Saturday": lambda start: make_sessions(start).union(make_sessions(start, hours=((9, 13),), weekdays=[5])),
    "trading session": lambda start: make_sessions(start, "5min", ((9.5, 16),), week_count=4),
    "lunch break": lambda start: make_sessions(start, "30min", ((9.5, 11.5), (13, 15))),
    "hours off the grid": lambda start: make_sessions(start, "30min", ((10.5, 11), (11.5, 12), (14, 14.5), (15, 15.5))),
    "night shift": lambda start: make_sessions(start, hours=((22, 24), (0, 6)), weekdays=range(7)),
    "weekdays around the clock": lambda start: make_sessions(start, hours=((0, 24),)),
    "local session": lambda start: make_sessions(start, week_count=60, time_zone="Europe/Berlin"),
    "session in UTC": lambda start: make_sessions(start, week_count=60, time_zone="America/New_York").tz_convert("UTC"),
    "six local hours": lambda start: make_days(start, "6h", periods=1600).tz_localize("Europe/Berlin"),
    "three weekdays": lambda start: pd.bdate_range(start, periods=120, freq="C", weekmask="Mon Wed Fri"),
    "Sunday to Thursday": lambda start: pd.bdate_range(start, periods=120, freq="C", weekmask="1111001"),
    "local midnights": lambda start: make_days(start, time_zone="Europe/Berlin"),
    "London in UTC": lambda start: make_days(start, time_zone="Europe/London").tz_convert("UTC"),
    "Sydney in naive UTC": lambda start: make_days(start, time_zone="Australia/Sydney").tz_convert(None),
    "Chicago weekdays in UTC": lambda start: make_days(start, "B", "America/Chicago").tz_convert("UTC"),
    "Paris months in UTC": lambda start: make_days(start, "MS", "Europe/Paris", 90).tz_convert("UTC"),
    "ten-day periods": lambda start: make_month_days(start, (1, 11, 21)),
    "ends of ten-day periods": lambda start: make_month_days(start, (10, 20, 31)),
    "5th and 20th": lambda start: make_month_days(start, (5, 20)),
    "29th": lambda start: make_month_days(start, (29,)),
    "30th": lambda start: make_month_days(start, (30,)),
    "quarterly on the 30th": lambda start: make_month_days(start, (30,), 3),
    "summer months": lambda start: make_month_days(start, (1,), months=range(4, 11)),
    "payday": lambda start: make_month_days(start, (15, 31)).map(pd.offsets.BDay().rollback),
    "third Friday": lambda start: pd.date_range(start, periods=90, freq="WOM-3FRI"),
    "last Thursday": lambda start: pd.date_range(start, periods=90, freq=pd.offsets.LastWeekOfMonth(weekday=3)),
    "4-4-5 in 52 weeks": lambda start: start + pd.to_timedelta(np.cumsum([4, 4, 5] * 30), unit="W"),
    "4-5-4, nearest": lambda start: make_fiscal_periods(start, [4, 5, 4] * 4, "nearest"),
    "4-4-5, last": lambda start: make_fiscal_periods(start, [4, 4, 5] * 4, "last", 9),
    "5-4-4, first days": lambda start: make_fiscal_periods(start, [5, 4, 4] * 4, "nearest", 12, 1),
    "13 periods": lambda start: make_fiscal_periods(start, [4] * 13, "last", 12),
    "eight-day composites": lambda start: pd.DatetimeIndex(
        np.concatenate([pd.date_range(f"{start.year + year}", periods=46, freq="8D") for year in range(7)])
    ),
    "integers": lambda start: pd.Index(start.day + 10 * np.arange(90)),
    "fractions": lambda start: pd.Index(np.round(start.day + 0.05 * np.arange(90), 2)),
}


@pytest.mark.parametrize("name", CALENDARS)
@settings(derandomize=True, max_examples=6, deadline=None, database=None)
@given(
    start_day=st.integers(0, 2000), seed=st.integers(0, 2**32 - 1), missing_fraction=st.sampled_from([0, 0.05, 0.15])
)
def test_next_times_are_those_of_the_calendar_despite_missing_rows(name, start_day, seed, missing_fraction):
    times = CALENDARS[name](pd.Timestamp("2008-01-01") + pd.Timedelta(days=start_day))
    history = make_frame(times[:-HORIZON])
    is_missing = np.random.default_rng(seed).random(len(history)) < missing_fraction
    is_missing[[0, -1]] = False

    panel = read(history[~is_missing])

    assert panel.calendar.get_next_times(panel.times[-1], HORIZON).tolist() == times[-HORIZON:].tolist()
    assert panel.times.tolist() == times[:-HORIZON].tolist()
    np.testing.assert_array_equal(panel.values[:, 0], history["y"].mask(is_missing))


@pytest.mark.parametrize("name", CALENDARS)
def test_few_new_rows_keep_the_calendar(name):
    frame = make_frame(CALENDARS[name](pd.Timestamp("2011-03-01")))
    history = read(frame[:-HORIZON])
    panel = read(frame[-HORIZON:][:2], conventions=history.conventions)
    assert panel.calendar == history.calendar
    assert panel.calendar.get_next_times(panel.times[-1], HORIZON - 2).tolist() == frame["ds"][2 - HORIZON :].tolist()


@pytest.mark.parametrize(
    ("name", "seasons"),
    [
        ("opening hours", (8, 40)),
        ("short Saturday", (44,)),
        ("three weekdays", (3,)),
        ("ten-day periods", (36,)),
        ("summer months", (7,)),
        ("4-4-5 in 52 weeks", (12,)),
        ("13 periods", (13,)),
    ],
)
def test_seasons_count_open_steps(name, seasons):
    assert read(make_frame(CALENDARS[name](pd.Timestamp("2011-03-01")))).calendar.seasons == seasons


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(["5min", "h", "6h", "D"]), st.integers(30, 900), st.floats(0, 0.5), st.integers(0, 2**32 - 1))
def test_random_gaps_and_outages_close_nothing(alias, row_count, missing_fraction, seed):
    generator = np.random.default_rng(seed)
    is_kept = generator.random(row_count) >= missing_fraction
    outage_start = generator.integers(row_count)
    is_kept[outage_start : outage_start + row_count // 10] = False
    calendar = read(make_frame(pd.date_range("2024-01-01", periods=row_count, freq=alias)[is_kept])).calendar
    assert calendar.pattern is None
    assert calendar.alias == alias


@pytest.mark.parametrize(
    ("times", "extra_time"),
    [
        (pd.bdate_range("2024-01-01", "2024-05-31"), "2024-04-13"),
        (make_sessions(pd.Timestamp("2024-01-01")), "2024-02-07 19:00"),
    ],
)
def test_one_extra_opening_is_a_step_that_does_not_recur(times, extra_time):
    history = times[:-HORIZON].union([pd.Timestamp(extra_time)])
    for conventions in ({}, {"conventions": read(make_frame(times[:-HORIZON])).conventions}):
        panel = read(make_frame(history), **conventions)
        assert panel.times.equals(history)
        assert panel.calendar.get_next_times(panel.times[-1], HORIZON).equals(times[-HORIZON:])


def test_recently_extended_hours_are_forecast():
    old_hours = make_sessions(pd.Timestamp("2024-01-01"), week_count=20)
    new_hours = make_sessions(pd.Timestamp("2024-05-20"), hours=((9, 19),), week_count=3)
    panel = read(make_frame(old_hours.union(new_hours[:-HORIZON])))
    assert panel.calendar.get_next_times(panel.times[-1], HORIZON).equals(new_hours[-HORIZON:])


def test_explicit_frequency_keeps_closed_hours_as_gaps():
    panel = read(make_frame(make_sessions(pd.Timestamp("2024-01-01"))), ReadOptions(frequency="h"))
    assert panel.calendar.seasons == (24, 168)


def test_holiday_that_moves_a_month_end_keeps_business_month_ends():
    times = pd.date_range("2021-01-01", periods=60, freq="BME")
    history = times[:-HORIZON].where(times[:-HORIZON] != "2021-05-31", pd.Timestamp("2021-05-28"))
    panel = read(make_frame(history))
    assert panel.calendar.get_next_times(panel.times[-1], HORIZON).equals(times[-HORIZON:])


def test_sessions_with_offsets_in_text_follow_local_clock(read_text):
    times = make_sessions(pd.Timestamp("2024-02-01"), week_count=40, time_zone="America/Chicago")
    panel = read_text(make_frame(times[:-80]).to_csv(index=False))
    assert panel.calendar.get_next_times(panel.times[-1], 80).tolist() == times[-80:].tolist()
