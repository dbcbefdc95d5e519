import numpy as np
import pandas as pd
import pytest

from jaxts.data.readers import read
from jaxts.errors import JaxtsError

DAYS = pd.date_range("2023-12-20", periods=50)
HOURS = pd.date_range("2024-01-30 20:00", periods=50, freq="h")
MONTHS = pd.date_range("2019-01", periods=30, freq="MS")
QUARTERS = pd.date_range("2019-01", periods=12, freq="QS")
YEARS = pd.date_range("1991", periods=12, freq="YS")
MONDAYS = pd.date_range("2020-11-02", periods=20, freq="W-MON")


def format_table(cells, name="date"):
    return f"{name};x\n" + "".join(f"{cell};{row}.5\n" for row, cell in enumerate(cells))


def assert_times(panel, times):
    assert panel.times.equals(times)
    assert panel.values.tolist() == [[row + 0.5] for row in range(len(times))]


SPELLINGS = [
    *[
        (DAYS, date_format)
        for date_format in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%Y/%m/%d", "%Y%m%d")
    ],
    *[
        (DAYS, date_format)
        for date_format in ("%d %b %Y", "%d-%b-%y", "%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日", "%Y-%m-%dT00:00Z")
    ],
    *[
        (HOURS, date_format)
        for date_format in ("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H.%M.%S", "%Y-%m-%d %H")
    ],
    *[(HOURS, date_format) for date_format in ("%Y%m%d%H", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y", "%b %d, %Y %I%p")],
    *[(HOURS, date_format) for date_format in ("%d.%m.%Y, %H:%M", "%Y-%m-%d %H:%M:%S.000 CET", "%d %B %Y %H:%M")],
    *[
        (MONTHS, date_format)
        for date_format in ("%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%Y %b", "%YM%m", "%Y%m", "%Y.%m", "%m.%Y")
    ],
    *[(MONTHS, date_format) for date_format in ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y")],
    *[(DAYS, date_format) for date_format in ("%y%m%d", "%d%m%y", "%d%m%Y", "%m%d%Y", "%Y%j")],
    (YEARS, "%Y"),
    *[(MONDAYS, date_format) for date_format in ("%G-W%V", "%GW%V", "%G-%V", "%G%V")],
]


@pytest.mark.parametrize(("times", "date_format"), SPELLINGS, ids=[date_format for _, date_format in SPELLINGS])
def test_dates_are_read_in_any_spelling(read_text, times, date_format):
    assert_times(read_text(format_table(times.strftime(date_format))), times)


@pytest.mark.parametrize(
    ("times", "cells"),
    [
        (DAYS, (DAYS - pd.Timestamp("1899-12-30")).days),
        (HOURS, np.round((HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"), 5)),
        (HOURS, HOURS.as_unit("s").asi8),
        (HOURS, HOURS.as_unit("ms").asi8),
        (HOURS, HOURS.as_unit("ns").asi8),
        (HOURS, [str(time).removesuffix(" 00:00:00").replace("-", "/") for time in HOURS]),
        (HOURS, (HOURS - pd.Timedelta("1h")).map(lambda time: f"{time:%Y-%m-%d} {time.hour + 1}:00")),
        (MONTHS, np.round(2019 + np.arange(30) / 12, 3)),
        (MONTHS[:4], ["Januar 2019", "févr. 2019", "März 2019", "abril 2019"]),
        (QUARTERS, QUARTERS.to_period("Q")),
        (QUARTERS, 10 * QUARTERS.year + QUARTERS.quarter),
        (QUARTERS[::2], [f"{time.year} H{1 + time.month // 7}" for time in QUARTERS[::2]]),
        (QUARTERS, [f"Q{time.quarter} {time.year}" for time in QUARTERS]),
        (
            pd.date_range("1949", periods=360, freq="MS"),
            pd.date_range("1949", periods=360, freq="MS").strftime("%b-%y"),
        ),
    ],
)
def test_numbers_and_periods_are_read_as_dates(read_text, times, cells):
    assert_times(read_text(format_table(cells)), times)


@pytest.mark.parametrize(
    ("times", "names", "date_format"),
    [
        (HOURS, "Date;Time", "%d/%m/%Y;%H.%M.%S"),
        (HOURS, "Time;Date", "%I:%M %p;%Y-%m-%d"),
        (HOURS, "date;hour", "%Y%m%d;%H"),
        (HOURS, "year;month;day;hour", "%Y;%m;%d;%H"),
        (DAYS, "Tag;Monat;Jahr", "%d;%m;%Y"),
        (MONTHS, "Year;Month", "%Y;%B"),
        (MONDAYS, "year;week", "%G;%V"),
    ],
)
def test_time_is_combined_from_several_columns(read_text, times, names, date_format):
    assert_times(read_text(format_table(times.strftime(date_format), names)), times)


def test_ambiguous_date_order_requires_option(read_text):
    text = format_table([f"{day:02}/03/2024" for day in range(1, 11)])
    with pytest.raises(JaxtsError, match=r"could be 2024-03-01 or 2024-01-03\. Set date_order to day or month"):
        read_text(text)
    assert read_text(text, date_order="day").calendar.alias == "D"
    assert read_text(text, date_order="month").calendar.alias == "MS"


def test_date_order_ignores_iso_dates_and_must_fit(read_text):
    assert_times(read_text(format_table(DAYS.strftime("%Y/%m/%d")), date_order="day"), DAYS)
    with pytest.raises(JaxtsError, match="'20/12/2023'"):
        read_text(format_table(DAYS.strftime("%d/%m/%Y")), date_order="month")


def test_mixed_orders_are_refused(read_text):
    with pytest.raises(JaxtsError, match="mixes day-first and month-first"):
        read_text(format_table([*DAYS[:30].strftime("%d/%m/%Y"), *DAYS[30:].strftime("%m/%d/%Y")]))


def test_impossible_date_is_skipped_with_note(read_text):
    panel = read_text(format_table(DAYS.strftime("%Y-%m-%d")).replace("2023-12-25", "2023-12-52"))
    assert np.isnan(panel.values[:, 0]).nonzero()[0].tolist() == [5]
    assert "row 7" in panel.notes[0]


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_hours_with_offsets_have_no_gap_at_daylight_saving(read_text, start):
    times = pd.date_range(start, periods=60, freq="h", tz="Europe/Berlin")
    for panel in read_text(format_table(times)), read(pd.DataFrame({"x": np.arange(60) + 0.5}, times)):
        assert (panel.times == times).all()
        assert panel.calendar.format_times(panel.times[-1:]) == [times[-1].isoformat()]


def test_days_with_offsets_follow_wall_clock(read_text):
    times = pd.date_range("2024-03-20", periods=20, tz="Europe/Berlin")
    assert_times(read_text(format_table(times)), times.tz_localize(None))
    assert_times(read(pd.DataFrame({"x": np.arange(20) + 0.5}, times)), times)


def test_step_numbers_sort_rows_and_show_gaps(read_text):
    panel = read_text("ds,y\n5,50\n1,10\n2,20\n3,30\n")
    assert panel.times.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(panel.values[:, 0], [10, 20, 30, np.nan, 50])
    assert read_text(format_table(np.arange(30) / 100, "Time (s)")).times.tolist() == (np.arange(30) / 100).tolist()


def test_measurements_are_not_times_by_name_alone(read_text):
    frame = pd.DataFrame({"time": np.random.default_rng(0).gamma(2, size=40), "month": np.arange(40) % 12, "t": 1.5})
    assert read_text(frame.to_csv(index=False)).channels == ("time", "month", "t")


def test_time_option_selects_column(read_text):
    text = pd.DataFrame({"ordered": DAYS, "Paid": DAYS + pd.Timedelta("9D"), "x": 1, "note": "a"}).to_csv(index=False)
    assert read_text(text).times[0] == DAYS[0]
    assert read_text(text, time="paid").times[0] == DAYS[9]
    with pytest.raises(JaxtsError, match="Set time to one of 'ordered', 'Paid'"):
        read_text(text, time="sent")
    with pytest.raises(JaxtsError, match="neither dates nor step numbers"):
        read_text(text, time="note")


def test_range_or_season_counts_from_its_start(read_text):
    assert_times(read_text(format_table(f"{hour:%d.%m.%Y %H:00} - {hour:%d.%m.%Y %H:59}" for hour in HOURS)), HOURS)
    assert_times(read_text(format_table(f"{year}/{(year + 1) % 100:02}" for year in YEARS.year)), YEARS)


@pytest.mark.parametrize("date_format", ["%b-%d", "%d-%b"])
def test_days_without_year_are_refused(read_text, date_format):
    with pytest.raises(JaxtsError, match="set text to 'date'"):
        read_text(format_table(DAYS.strftime(date_format)))
    assert len(read_text(format_table(DAYS.strftime(date_format)), text="date").values) == 50


def test_rising_target_is_not_read_as_years():
    assert read(pd.DataFrame({"y": range(2000, 2020), "x": 1})).channels == ("y", "x")


@pytest.mark.parametrize("label_format", ["{year};{week}", "{year}-W{week:02}", "{year}{week:02}"])
@pytest.mark.parametrize(("weekday", "january_day"), [("SUN", 4), ("MON", 4), ("SUN", 1), ("SAT", 4), ("MON", 7)])
def test_week_numbers_follow_the_system_whose_53rd_weeks_they_have(read_text, weekday, january_day, label_format):
    starts = pd.date_range("1995-01-10", "2022-06-01", freq=f"W-{weekday}")
    years = (starts + pd.Timedelta(days=7 - january_day)).year
    weeks = pd.Series(0, starts).groupby(years).cumcount() + 1
    is_complete = years > 1995
    labels = [label_format.format(year=year, week=week) for year, week in zip(years, weeks, strict=True)]
    name = "year;week" if ";" in label_format else "week"
    assert_times(read_text(format_table(np.array(labels)[is_complete], name)), starts[is_complete])


def test_53_weeks_in_every_year_are_distinct_steps(read_text):
    panel = read_text(
        format_table([f"{year};{week}" for year in range(2018, 2022) for week in range(1, 54)], "year;week")
    )
    assert panel.values.ravel().tolist() == (np.arange(4 * 53) + 0.5).tolist()
    assert panel.calendar.get_next_times(panel.times[-1], 1)[0] == pd.Timestamp("2022-01-01")


@pytest.mark.parametrize(
    ("coarse_labels", "times", "date_format"),
    [
        (["2019", "2020", *QUARTERS.to_period("Q").astype(str)], MONTHS, "%Y %b"),
        (["2019", "2020"], MONTHS, "%Y%m"),
        (["2019 Annual", "2019 H1"], MONTHS, "%Y-%m"),
        (["2019", "2020", "2021"], QUARTERS.to_period("Q"), "%Y Q%q"),
    ],
)
@pytest.mark.parametrize("is_coarse_first", [True, False])
def test_mixed_periods_give_finest_series(read_text, coarse_labels, times, date_format, is_coarse_first):
    header, fine_rows = format_table(times.strftime(date_format), "period").split("\n", 1)
    coarse_rows = "".join(f"{label};77.5\n" for label in coarse_labels)
    body = coarse_rows + fine_rows if is_coarse_first else fine_rows + coarse_rows
    assert_times(read_text(f"{header}\n{body}"), MONTHS if times is MONTHS else QUARTERS)
