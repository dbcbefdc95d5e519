"""A few new rows are read as the table that came before them was."""

import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts.data.readers import read

DAYS = pd.date_range("2023-01-01", periods=40)
GERMAN = "Datum;Umsatz\n" + "".join(f"{day:%d.%m.%Y};1.{400 + day.day},5\n" for day in DAYS)


@pytest.fixture
def read_after(tmp_path):
    """Return a function that reads a file's text with the conventions of an earlier one's."""

    def read_texts(earlier_text, text):
        (tmp_path / "earlier.csv").write_text(earlier_text)
        (tmp_path / "new.csv").write_text(text)
        return read(tmp_path / "new.csv", conventions=read(tmp_path / "earlier.csv").conventions)

    return read_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Datum;Umsatz\n10.02.2023;1.481\n", 1481),
        ("datum;UMSATZ\n10.02.2023;1,481\n", 1.481),
        ("Datum;Umsatz\n10.02.2023;1481.25\n", 1481.25),
        ("Datum,Umsatz\n2023-02-10,1.481\n", 1.481),
    ],
)
def test_decimal_mark_settles_only_ambiguous_numbers(read_after, text, expected):
    assert read_after(GERMAN, text).values.tolist() == [[expected]]


@pytest.mark.parametrize(
    ("spelling", "cell", "expected"),
    [
        ("%d/%m/%Y", "03/02/2023", "2023-02-03"),
        ("%m/%d/%Y", "03/02/2023", "2023-03-02"),
        ("%d/%m/%Y", "02/13/2023", "2023-02-13"),
    ],
)
def test_date_order_settles_only_ambiguous_dates(read_after, spelling, cell, expected):
    earlier = "date,y\n" + "".join(f"{day.strftime(spelling)},1\n" for day in DAYS)
    assert read_after(earlier, f"date,y\n{cell},2\n").times.tolist() == [pd.Timestamp(expected)]


@pytest.mark.parametrize("word", ["offline", "no"])
def test_word_for_a_missing_value_stays_missing(read_after, word):
    earlier = "date,y\n" + "".join(f"{day:%F},{word if day.day == 5 else day.day}\n" for day in DAYS)
    panel = read_after(earlier, f"date,y\n2023-02-10,7\n2023-02-11,{word}\n2023-02-12,{word}\n2023-02-13,8\n")
    np.testing.assert_array_equal(panel.values.ravel(), [7, np.nan, np.nan, 8])


@pytest.mark.parametrize("alias", ["h", "D", "B", "W-TUE", "ME", "BME", "QS-JAN"])
@pytest.mark.parametrize("row_indices", [[40], [40, 42], [40, 41, 42, 43]])
def test_few_rows_keep_the_frequency(alias, row_indices):
    table = pd.DataFrame({"ds": pd.date_range("2023-01-02", periods=44, freq=alias), "y": np.arange(44.0)})
    panel = read(table.iloc[row_indices], conventions=read(table[:40]).conventions)
    assert panel.calendar.alias == alias
    assert panel.times.tolist() == table["ds"][40 : row_indices[-1] + 1].tolist()


def test_rows_of_another_frequency_keep_their_own():
    daily, weekly = (pd.DataFrame({"ds": pd.date_range("2023-01-01", periods=8, freq=f), "y": 1.0}) for f in "DW")
    assert read(weekly, conventions=read(daily).conventions).calendar.description == "week"


def test_step_numbers_keep_their_increment_and_do_not_become_years(read_after):
    earlier = "time,y\n" + "".join(f"{5 * step},1\n" for step in range(400))
    assert read_after(earlier, "time,y\n2000,2\n").times.tolist() == [2000]


def test_single_row_keeps_its_series_and_its_clock_column(read_after):
    rows = [f"{shop},2023-01-01,{hour:02}:00,{hour}\n" for shop in ("north", "south") for hour in range(20)]
    panel = read_after("branch,date,time,y\n" + "".join(rows), "branch,date,time,y\nsouth,2023-01-01,20:00,3\n")
    assert panel.ids == ("south",)
    assert panel.times.tolist() == [pd.Timestamp("2023-01-01 20:00")]


def test_saved_forecaster_reads_new_rows_with_the_fitted_conventions(tmp_path):
    (tmp_path / "history.csv").write_text(GERMAN)
    (tmp_path / "new.csv").write_text("Datum;Umsatz\n10.02.2023;1.481\n")
    jaxts.fit(tmp_path / "history.csv", 2, model="repeat").save(tmp_path / "run")
    forecast = jaxts.load(tmp_path / "run").predict(tmp_path / "new.csv")
    np.testing.assert_allclose(forecast["forecast"], 1481)
    assert forecast["ds"].tolist() == pd.date_range("2023-02-11", periods=2).tolist()


def test_saved_detector_reads_new_rows_with_the_fitted_conventions(tmp_path):
    (tmp_path / "history.csv").write_text(GERMAN)
    for name, number in (("grouped", "1.410"), ("plain", "1410")):
        (tmp_path / f"{name}.csv").write_text(f"Datum;Umsatz\n10.02.2023;{number}\n")
    overrides = {"train.epochs": 1, "train.steps_per_epoch": 1, "model.width": 4, "model.loops": 0}
    fitted = jaxts.detect(tmp_path / "history.csv", tmp_path / "grouped.csv", overrides=overrides)
    fitted.save(tmp_path / "run")
    expected = fitted.predict(tmp_path / "plain.csv")
    pd.testing.assert_frame_equal(fitted.predict(), expected)
    pd.testing.assert_frame_equal(jaxts.load(tmp_path / "run").predict(tmp_path / "grouped.csv"), expected)
