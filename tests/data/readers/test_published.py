"""Files as their publishers saved them."""

import pytest

from jaxts.data.readers import ReadOptions, read
from jaxts.data.summary import summarize_panel
from tests.files import require_data_file

# rows, series, channels, frequency, start, end, and one channel's first value
FILES = {
    "wild/AirQualityUCI.csv": (9357, 1, 13, "h", "2004-03-10T18:00:00", "2005-04-04T14:00:00", "CO(GT)", 2.6),
    "wild/bikes.csv": (310, 1, 7, "D", "2012-01-01", "2012-11-05", "Côte-Sainte-Catherine", 0),
    "wild/Verbraucherpreisindex.csv": (32, 1, 2, "YS-JAN", "1991-01-01", "2022-01-01", "Verbraucherpreisindex", 61.9),
    "wild/GLB.Ts+dSST.csv": (1716, 1, 1, "MS", "1880-01-01", "2022-12-01", "value", -0.18),
    "wild/Bitcoin Historical Data.csv": (1588, 1, 6, "D", "2020-01-01", "2024-05-06", "Vol.", 420280),
    "wild/finance-charts-apple.csv": (523, 1, 9, "B", "2015-02-17", "2017-02-16", "AAPL.Close", 127.830002),
    "wild/electricity-short.csv": (6720, 4, 1, "h", "2016-10-22T00:00:00", "2018-12-23T23:00:00", "y", 70),
    "wild/airline-passengers.csv": (144, 1, 1, "MS", "1949-01-01", "1960-12-01", "Passengers", 112),
    "wild/DEOK_hourly.csv": (57744, 1, 1, "h", "2012-01-01T01:00:00", "2018-08-03T00:00:00", "DEOK_MW", 2533),
    "forecasting/ETTh1.csv": (17420, 1, 7, "h", "2016-07-01T00:00:00", "2018-06-26T19:00:00", "OT", 30.5310001373291),
    "forecasting/exchange_rate.csv": (7588, 1, 8, "D", "1990-01-01", "2010-10-10", "0", 0.7855),
    "forecasting/national_illness.csv": (966, 1, 7, "W-TUE", "2002-01-01", "2020-06-30", "OT", 176569),
    "forecasting/los_speed.csv": (2016, 1, 207, None, "0", "2015", "773869", 64.375),
    "forecasting/fred_md_dataset.tsf": (107 * 728, 107, 1, "MS", "1959-01-01", "2019-08-01", "value", 2437.296),
}


def read_published_file(name, **options):
    return read(require_data_file(name), ReadOptions(**options))


@pytest.mark.parametrize("name", FILES)
def test_published_file_is_read_without_options(name):
    *expected, channel, first = FILES[name]
    summary = summarize_panel(read_published_file(name))
    shape = [summary["rows"], summary["series"], len(summary["targets"])]
    assert [*shape, summary["frequency"], summary["start"], summary["end"]] == expected
    assert summary["targets"][channel]["first"] == first
    assert any("read as missing" in note for note in summary["notes"]) == ("AirQuality" in name)


def test_air_quality_code_is_masked():
    summary = summarize_panel(read_published_file("wild/AirQualityUCI.csv"))
    assert (summary["rows"], summary["targets"]["CO(GT)"]["missing"]) == (9357, 1683)


def test_repeated_hour_of_daylight_saving_is_averaged():
    panel = read_published_file("wild/DEOK_hourly.csv")
    assert panel.values[panel.times.get_loc("2014-11-02 02:00"), 0] == (2518 + 2562) / 2
