import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxts.data.readers import ReadOptions, read
from jaxts.errors import JaxtsError

NAN = np.nan


def format_table(cells, separator=";"):
    return f"date{separator}x\n" + "".join(
        f'2024-01-{day:02}{separator}"{cell}"\n' for day, cell in enumerate(cells, 1)
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "987", "2,000"], [1234.5, 987, 2000]),
        (["1.234,5", "987", "2.000"], [1234.5, 987, 2000]),
        (["1.234.567", "2.000", "5"], [1234567, 2000, 5]),
        (["1 234,5", "2\xa0000,25", "3\u202f000"], [1234.5, 2000.25, 3000]),
        (["1'234.5", "12,34,567.5", "+.5"], [1234.5, 1234567.5, 0.5]),
        (["0,125", "1,250", "2,375"], [0.125, 1.25, 2.375]),
        (["786", "17.340", "2.825", "911"], [786, 17340, 2825, 911]),
        (["1,5E-03", "2,0e2", "3"], [0.0015, 200, 3]),
        (["$1,200.50", "-$3.00", "($4.25)", "$ (5.00)"], [1200.5, -3, -4.25, -5]),
        (["12,50 €", "-3,00 €", "4 €"], [12.5, -3, 4]),
        (["\u22121.5", "2.5-", "\uff13"], [-1.5, -2.5, 3]),
        (["60.58K", "1.1M", "2.3B", "900"], [60580, 1.1e6, 2.3e9, 900]),
        (["273.1 K", "280.5 K", "290 K"], [273.1, 280.5, 290]),
        (["-0.60%", "1.5%", "2%"], [-0.6, 1.5, 2]),
        (["1.5 kg", "300 g", "2 kg", "2.5 kg"], [1.5, NAN, 2, 2.5]),
        (["TRUE", "FALSE", "true"], [1, 0, 1]),
        (["1", "NA", "-", "#DIV/0!", "...", "", "null", "inf", "2", "3"], [1, *[NAN] * 7, 2, 3]),
    ],
)
def test_numbers_are_read_as_people_write_them(read_text, cells, values):
    np.testing.assert_array_equal(read_text(format_table(cells)).values[:, 0], values)


@settings(derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=20), st.sampled_from(".,"))
def test_floats_round_trip_exactly(read_text, values, mark):
    cells = [repr(value).replace(".", mark) for value in [0.5, *values]]
    assert read_text(format_table(cells), missing="none").values[1:, 0].tolist() == values


def test_large_offset_keeps_precision_and_is_not_a_time(read_text):
    values = 1e9 + np.arange(20.0)
    assert read_text(pd.DataFrame({"meter": values, "b": 1e9 + 0.125}).to_csv(index=False)).values.tolist() == [
        [value, 1e9 + 0.125] for value in values
    ]


def test_ambiguous_decimal_mark_requires_option(read_text):
    text = format_table(["1,234", "2,345", "3,456"])
    with pytest.raises(JaxtsError, match=r"'1,234' in column 'x', row 2.*Set decimal"):
        read_text(text)
    assert read_text(text, decimal=",").values[0, 0] == 1.234
    assert read_text(text, decimal=".").values[0, 0] == 1234


def test_other_columns_settle_ambiguous_mark(read_text):
    assert read_text("a;b\n1.234;0,5\n2.345;1,5\n").values.tolist() == [[1234, 0.5], [2345, 1.5]]
    assert read_text("a;b\n1.234;0.5\n2.345;1.5\n").values.tolist() == [[1.234, 0.5], [2.345, 1.5]]


def test_quoted_comma_in_csv_groups_thousands(read_text):
    assert read_text(format_table(["1,234", "2,345"], ",")).values[:, 0].tolist() == [1234, 2345]


def test_invalid_cell_is_missing_with_note(read_text):
    panel = read_text(format_table(["1.5", "about 3", "2,5", "4.5", "5.5"]))
    np.testing.assert_array_equal(panel.values[:, 0], [1.5, NAN, NAN, 4.5, 5.5])
    assert "Column 'x' has no number in rows 3-4, such as 'about 3'." in panel.notes


def test_declared_codes_are_masked_in_any_spelling(read_text):
    panel = read_text(format_table(["1,5", "-200", "-200,0", "off", "2", "3"]), missing=("-200", "off"))
    np.testing.assert_array_equal(panel.values[:, 0], [1.5, NAN, NAN, NAN, 2, 3])
    assert np.isnan(read(pd.DataFrame({"x": [1, -200, 2]}), ReadOptions(missing=-200)).values[1, 0])


def test_text_option_keeps_column_as_text(read_text):
    panel = read_text("x,Zip\n1,01234\n2,99999\n", text="zip")
    assert (panel.channels, panel.text["Zip"].tolist()) == (("x",), ["01234", "99999"])
