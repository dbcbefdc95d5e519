"""Frequencies, gaps, repeats and many series."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.readers import ReadOptions, read
from jaxts.errors import JaxtsError

ALIASES = "250ms s 15min h 6h D B 2D W-TUE 2W-SUN 4W-SUN SMS SME MS ME BMS BME 2MS QS-JAN QE-DEC 2QS-JAN YS-JAN YE-JUN"


def make_frame(times, **columns):
    return pd.DataFrame({"ds": times, "y": np.arange(len(times)) + 0.5, **columns})


@pytest.mark.parametrize("alias", ALIASES.split())
def test_frequency_is_inferred_despite_gaps(alias):
    times = pd.date_range("2001-01-01", periods=40, freq=alias)
    panel = read(make_frame(times).drop([1, 7, 8, 20]))
    assert panel.calendar.alias == alias
    assert panel.times.equals(times)
    assert np.isnan(panel.values[:, 0]).nonzero()[0].tolist() == [1, 7, 8, 20]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.sampled_from(ALIASES.split()), st.sets(st.integers(0, 149), min_size=50, max_size=50))
def test_deleted_rows_equal_blank_rows(alias, rows):
    complete = make_frame(pd.date_range("2001-01-01", periods=150, freq=alias), z=1.0, note="a")
    blanked = complete.copy()
    blanked.loc[list(rows), ["y", "z"]] = np.nan
    deleted, emptied = read(complete.drop(list(rows))), read(blanked)
    assert (deleted.calendar, deleted.text["note"].tolist()) == (emptied.calendar, emptied.text["note"].tolist())
    assert deleted.times.equals(emptied.times)
    np.testing.assert_array_equal(deleted.values, emptied.values)
    assert (np.diff(deleted.calendar.get_step_indices(deleted.times)) == 1).all()


def test_weekday_data_continues_on_monday():
    panel = read(make_frame(pd.bdate_range("2024-01-02", "2024-03-01").drop(["2024-01-15", "2024-02-19"])))
    assert panel.calendar.format_times(panel.calendar.get_next_times(panel.times[-1], 2)) == [
        "2024-03-04",
        "2024-03-05",
    ]
    assert "42 of 44 steps have values. The rest, such as holidays," in panel.notes[0]


def test_six_day_week_has_no_sundays():
    panel = read(make_frame(pd.bdate_range("2024-01-01", "2024-03-30", freq="C", weekmask="1111110")))
    assert (panel.calendar.seasons, np.isnan(panel.values).sum()) == ((6,), 0)
    assert panel.calendar.get_next_times(panel.times[-1], 1)[0] == pd.Timestamp("2024-04-01")


def test_sparse_days_have_daily_calendar():
    days = pd.date_range("2023-01-01", periods=700)
    assert read(make_frame(days[np.random.default_rng(0).random(700) < 0.15])).calendar.alias == "D"


def test_mid_month_dates_keep_their_day():
    panel = read(make_frame(pd.date_range("2023-01", periods=14, freq="MS") + pd.Timedelta("14D")))
    assert panel.calendar.format_times(panel.calendar.get_next_times(panel.times[-1], 1)) == ["2024-03-15"]


@pytest.mark.parametrize(
    ("alias", "unit", "shifts"),
    [("5min", "s", [-4, 0, 3, 7, 1]), ("W-MON", "D", [0, 0, 0, 1, 0]), ("ME", "D", [0, -1, -3, 0, -2])],
)
def test_jittered_times_are_moved_onto_steps(alias, unit, shifts):
    times = pd.date_range("2020-01-01", periods=40, freq=alias)
    panel = read(make_frame(times + pd.to_timedelta(shifts * 8, unit)))
    assert panel.times.equals(times)
    assert panel.notes[0].startswith("Moved")


def test_daily_readings_at_any_hour_are_daily():
    days = pd.date_range("2024-01-01", periods=60)
    assert read(
        make_frame(days + pd.to_timedelta(np.random.default_rng(0).integers(400, 1300, 60), "min"))
    ).times.equals(days)


def test_irregular_events_require_frequency_and_aggregate():
    seconds = np.sort(np.random.default_rng(0).integers(0, 10 * 86400, 400))
    events = make_frame(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
    with pytest.raises(JaxtsError, match=r"irregular.*Set frequency"):
        read(events)
    with pytest.raises(JaxtsError, match="Set aggregate"):
        read(events, ReadOptions(frequency="daily"))
    panel = read(events, ReadOptions(frequency="daily", aggregate="sum"))
    np.testing.assert_allclose(panel.values, events.set_index("ds").resample("D").sum())


@pytest.mark.parametrize("alias", ["6h", "D", "W", "W-WED", "MS", "ME", "QS", "QE", "YE"])
def test_longer_frequency_averages_periodic_readings_like_pandas(alias):
    hours = make_frame(pd.date_range("2023-11-15 03:00", periods=3000, freq="h"))
    expected = hours.set_index("ds").resample(alias).mean()
    panel = read(hours, ReadOptions(frequency=alias))
    assert panel.times.equals(expected.index)
    np.testing.assert_allclose(panel.values, expected)


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", [2.5, 3]), ("sum", [7.5, 6]), ("last", [3.5, 4])])
def test_aggregate_combines_present_values(aggregate, expected):
    times = pd.date_range("2024-01-01", periods=12).repeat([1, 3, *[1] * 10])
    frame = make_frame(times, z=[1, 2, 4, np.nan, *[1] * 10], note=["", "a", "b", "a", *[""] * 10])
    panel = read(frame, ReadOptions(aggregate=aggregate))
    assert panel.values[1].tolist() == expected
    assert panel.text["note"][1] == "a\nb"
    assert panel.notes[-1].endswith("the rows at 1 repeated time: 2024-01-02.")


@pytest.mark.parametrize(("alias", "typo"), [("s", "2204-01-01"), ("D", "2042-01-05"), ("h", "1024-01-01")])
def test_mistyped_year_is_refused_with_row_number(read_text, alias, typo):
    times = pd.date_range("2024-01-01", periods=50, freq=alias).insert(4, pd.Timestamp(typo))
    with pytest.raises(JaxtsError, match=rf"{typo}\S* \(row 6\).*mistyped"):
        read_text(make_frame(times).to_csv(index=False))


def test_long_series_keep_their_dates_and_lengths(read_text):
    panel = read_text("unique_id,ds,y\nNA,2024-01-03,3\n007,2020-05-01,7\nNA,2024-01-01,1\n007,2020-05-02,8\n")
    assert (panel.ids, panel.bounds.tolist()) == (("NA", "007"), [0, 3, 5])
    assert panel.calendar.format_times(panel.times[[0, 3]]) == ["2024-01-01", "2020-05-01"]
    np.testing.assert_array_equal(panel.values[:, 0], [1, np.nan, 3, 7, 8])


def test_weekly_series_keep_their_weekdays():
    times = pd.date_range("2024-01-01", periods=6, freq="7D")
    times = times.append(times + pd.Timedelta("3D"))
    assert read(make_frame(times, unique_id=list("aaaaaabbbbbb"))).times.equals(times)


def test_id_columns_are_inferred():
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=9), [1, 2], ["tea", "jam"]])
    long = pd.DataFrame({"sold": np.arange(36)}, index.set_names(["day", "shop", "product"]))
    panel = read(long)
    assert (panel.ids, panel.channels) == (("1/tea", "1/jam", "2/tea", "2/jam"), ("sold",))
    assert panel.values[:9, 0].tolist() == list(range(0, 36, 4))
    assert read(long, ReadOptions(id="product", aggregate="sum")).ids == ("tea", "jam")
    assert read(long, ReadOptions(id="product,shop")).ids[0] == "tea/1"


def test_row_id_does_not_split_series():
    panel = read(make_frame(pd.date_range("2024-01-01", periods=9), id=range(101, 110)))
    assert (panel.ids, panel.channels) == (("series",), ("y",))


def test_undated_long_series_count_their_own_steps(read_text):
    panel = read_text("unique_id,y\na,1\nb,5\na,2\nb,6\na,3\n")
    assert (panel.times.tolist(), panel.values[:, 0].tolist()) == ([0, 1, 2, 0, 1], [1, 2, 3, 5, 6])


def test_rows_with_only_future_covariates_are_kept():
    assert len(read(make_frame(pd.date_range("2024-01-01", periods=4), y=[1, 2, np.nan, np.nan], price=5)).values) == 4


def test_id_in_first_row_applies_to_rows_below(read_text):
    rows = [f"{shop * (day == 1)},2024-01-0{day},{day}.5" for shop in ("north", "south") for day in range(1, 5)]
    panel = read_text("\n".join(["shop,date,y", *rows]))
    assert (panel.ids, panel.lengths.tolist()) == (("north", "south"), [4, 4])
