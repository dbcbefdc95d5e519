"""One table, saved in the many ways that people save it."""

import numpy as np
import pandas as pd
import pytest

from jaxts.data.readers import read
from jaxts.errors import JaxtsError

DAYS = pd.date_range("2024-01-25", periods=12)
VALUES = np.c_[1200.25 + 37.5 * np.arange(12), np.arange(12) % 5 - 2.5]
FRAME = pd.DataFrame({"date": DAYS, "sales": VALUES[:, 0], "Température": VALUES[:, 1]})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
LINES = BODY.splitlines(keepends=True)
PROSE = """Harbor shop (main street)
Figures are rounded, and the time of each is the day on which it was booked.
Data is provisional.
"""

VARIANTS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "pipes": CLEAN.replace(",", "|"),
    "markdown table": "".join(f"| {row.replace(',', ' | ')} |\n" for row in [HEADER, "---,---,---", *BODY.split()]),
    "aligned with spaces": FRAME.to_string(index=False),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=1).replace('","', '", "'),
    "each line quoted whole": "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas index": FRAME.to_csv(),
    "shuffled with its index": FRAME.sample(frac=1, random_state=0).to_csv(),
    "R row names": HEADER + "\n" + "".join(f'"{number}",{line}' for number, line in enumerate(LINES, 1)),
    "newest first": FRAME[::-1].to_csv(index=False),
    "title": "Sales, by day; 2024\n\n" + CLEAN,
    "title that is a date": "2024-03-01,,\n" + CLEAN,
    "comments": "# exported 2024-03-01\n# 12 rows, 3 columns\n" + CLEAN,
    "details": "Exported,2024-03-01\nRows,12\nShop,North\n" + CLEAN,
    "a small table above": "latitude,longitude,height\n52.5,13.4,38\n\n" + CLEAN,
    "group names": "When,What,\n" + CLEAN,
    "units": f"{HEADER}\n,EUR,°C\n{BODY}",
    "empty rows": f"\n\n{HEADER}\n\n{''.join(LINES[:5])},,\n  \n{''.join(LINES[5:])},,\n\n",
    "header repeated": f"{HEADER}\n{LINES[0]}{LINES[1]}{HEADER}\n{''.join(LINES[2:])}",
    "total": CLEAN + "Total,16878,-9\n",
    "unlabelled total": CLEAN + ",16878,-9\n",
    "footer": CLEAN + "\nSource: shops, markets, stalls, 2024\n(c) 2024\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "commented header": "# " + CLEAN,
    "R write.table": '"date" "sales" "Température"\n' + FRAME.to_csv(sep=" ", header=False, quoting=2),
    "R row names of a subset": HEADER
    + "\n"
    + "".join(f'"{3 * number}",{line}' for number, line in enumerate(LINES, 1)),
    "prose above aligned columns": PROSE + FRAME.to_string(index=False),
    "prose above commas": PROSE + CLEAN,
    "remarks after the last column": HEADER
    + "\n"
    + "".join(LINES[:-2])
    + "".join(LINES[-2:]).replace("\n", ",estimated\n"),
    "footnote marks": CLEAN.replace("1200.25", "1200.25*")
    .replace("1237.75", "1237.75#")
    .replace("1275.25", "1275.25 (p)"),
    "statistics below": CLEAN + "\nStatistic,Sales,Temp\nMinimum,1200,-2\nMaximum,1612,2\n",
    "wider table below": CLEAN + "\nBy shop\nshop,a,b,c,d\nNorth,1,2,3,4\nSouth,5,6,7,8\n",
    "other dated table below": CLEAN + "\n,,\ndate,returns,refunds\n" + BODY.replace("1", "2"),
    "titled copy below": CLEAN + "\nSeasonally adjusted\n" + HEADER + "\n" + BODY.replace(".25", ".1"),
    "page break": f"{HEADER}\n{''.join(LINES[:7])}\nPage 2\n{HEADER}\n{''.join(LINES[7:])}",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_table_reads_the_same_however_it_was_saved(read_text, variant):
    panel = read_text(VARIANTS[variant])
    assert panel.channels == ("sales", "Température")
    assert panel.times.equals(DAYS)
    assert not panel.text
    np.testing.assert_array_equal(panel.values, VALUES)


def test_clean_table_has_no_notes(read_text):
    assert read_text(CLEAN).notes == ()


def test_skipped_rows_are_listed_by_file_row_number(read_text):
    notes = " ".join(read_text(f"Report\n\n{HEADER}\n{LINES[0]}\nSubtotal,1,2\n{''.join(LINES[1:])}End\n").notes)
    assert "row 1 above" in notes
    assert "row 6, without" in notes
    assert "row 18 below" in notes


@pytest.mark.parametrize("title", ["", "Sales report\n"])
def test_first_row_is_data_without_header(read_text, title):
    panel = read_text(title + BODY)
    assert panel.channels == ("column 2", "column 3")
    np.testing.assert_array_equal(panel.values, VALUES)


@pytest.mark.parametrize("header", ["0,1", "773869,767541"])
def test_numbers_can_be_column_names(read_text, header):
    text = header + "\n" + pd.DataFrame(VALUES).to_csv(index=False, header=False)
    assert read_text(text).channels == tuple(header.split(","))
    assert len(read_text(text, header=False).values) == 13


def test_first_row_of_ordinary_integers_is_data(read_text):
    text = "3,5,4\n2,6,1\n4,4,2\n1,7,5\n"
    assert read_text(text).values[0].tolist() == [3, 5, 4]
    assert read_text(text, header=True).channels == ("3", "5", "4")


def test_repeated_names_become_distinct(read_text):
    assert read_text("date,x,x\n" + BODY).channels == ("x", "x 2")
    assert read_text("date,close,close\n,AAPL,MSFT\n" + BODY).channels == ("close AAPL", "close MSFT")


def test_markup_and_formulas_in_header_stay_text(read_text):
    assert read_text("date,<script>,=1+1\n" + BODY).channels == ("<script>", "=1+1")


@pytest.mark.parametrize("columns", [1, 3, 129])
def test_undated_table_has_any_column_count(read_text, columns):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, columns))).add_prefix("c")
    panel = read_text(frame.to_csv(index=False))
    assert panel.calendar.alias is None
    assert panel.times.tolist() == list(range(20))
    np.testing.assert_array_equal(panel.values, frame)


def test_single_column_of_decimal_commas_is_not_split(read_text):
    assert read_text("load\n2,5\n3,25\n4\n1,5\n").values.tolist() == [[2.5], [3.25], [4], [1.5]]


def test_undated_empty_row_is_gap_but_empty_line_is_not(read_text):
    assert len(read_text("a,b\n1,2\n,\n3,4\n5,6\n").values) == 4
    assert len(read_text("a,b\n1,2\n\n3,4\n5,6\n").values) == 3
    np.testing.assert_array_equal(read_text("a\n1\n2\n\n4\n5\n").values[:, 0], [1, 2, np.nan, 4, 5])


def test_undated_total_is_skipped(read_text):
    assert read_text("a,b\n1,2\n3,4\n5,7\nTotal,13\n").values.tolist() == [[1, 2], [3, 4], [5, 7]]


def test_short_rows_end_in_missing_values(read_text):
    np.testing.assert_array_equal(read_text("a,b\n1,2\n3\n5,6\n7,9\n").values, [[1, 2], [3, np.nan], [5, 6], [7, 9]])


def test_unquoted_separator_in_number_is_refused(read_text):
    with pytest.raises(JaxtsError, match="Row 3 has 3 fields"):
        read_text("date,sales\n2024-01-01,950\n2024-01-02,1,200\n2024-01-03,980\n")


def test_unclosed_quote_is_refused(read_text):
    with pytest.raises(JaxtsError, match="quotation mark"):
        read_text('date,x,note\n2024-01-01,1,a\n2024-01-02,2,b\n2024-01-03,3,"c\n2024-01-04,4,d\n')


def test_text_keeps_line_breaks_and_is_empty_in_gaps(read_text):
    panel = read_text('date,x,news\n2024-01-01,1,"up,\n\n""far"""\n2024-01-02,2,flat\n2024-01-04,3,down, then up\n')
    assert panel.text["news"].tolist() == ['up,\n\n"far"', "flat", "", "down, then up"]


def test_years_by_months_become_one_monthly_series(read_text):
    months = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"
    rows = [f"{2020 + year},{','.join(str(12 * year + month) for month in range(12))},99" for year in range(3)]
    panel = read_text("\n".join([f"Year,{months},Annual", *rows]).replace(",35,", ",***,"))
    assert panel.values[:, 0].tolist() == list(range(35))
    assert panel.times.equals(pd.date_range("2020-01", periods=35, freq="MS"))
    assert any("'Annual'" in note for note in panel.notes)


@pytest.mark.parametrize("times", ["2021,2022,2023", "2024-01,2024-02,2024-03", "1/22/20,1/23/20,1/24/20"])
def test_dates_across_columns_make_each_row_a_series(read_text, tmp_path, times):
    panel = read_text(f"country,{times}\nChad,5,2,3\nPeru,4,9,6\nFiji,7,8,1\n")
    assert panel.ids == ("Chad", "Peru", "Fiji")
    assert panel.values[:, 0].tolist() == [5, 2, 3, 4, 9, 6, 7, 8, 1]
    assert read(pd.read_csv(tmp_path / "table.csv")).times.equals(panel.times)


def test_year_header_is_found_below_metadata(read_text):
    panel = read_text("Source,Bank\nLast date,2024-01-01\n\nname,code,2021,2022,2023\nChad,TD,5,2,3\nPeru,PE,4,9,6\n")
    assert (panel.ids, panel.values[:, 0].tolist()) == (("Chad", "Peru"), [5, 2, 3, 4, 9, 6])


@pytest.mark.parametrize("names", [["10m", "100m"], ["mar1", "sep2", "out3"], ["q1", "q2", "q3", "q4"]])
def test_names_that_resemble_values_are_names(read_text, names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, len(names))), columns=names)
    assert read_text(frame.to_csv(index=False)).channels == tuple(names)


def test_commented_header_names_space_aligned_columns(read_text):
    panel = read_text("# Monthly means\n#  year month  co2\n  2023  11  420.5\n  2023  12  421.9\n  2024   1  422.8\n")
    assert (panel.channels, panel.calendar.alias, len(panel.values)) == (("co2",), "MS", 3)


@pytest.mark.parametrize("spelling", ["North", "north.", "\uff4eorth"])
def test_spellings_of_id_merge_unless_they_share_a_time(spelling):
    frame = pd.DataFrame({"unique_id": ["north"] * 12 + ["south"] * 12, "ds": [*DAYS, *DAYS], "y": np.arange(24.0)})
    frame.loc[[0, 5], "unique_id"] = spelling
    panel = read(frame)
    assert (panel.ids, panel.values.ravel().tolist()) == (("north", "south"), list(range(24)))
    assert f"Read the series {spelling!r} as 'north'." in panel.notes
    assert read(frame.assign(unique_id=["north"] * 12 + [spelling] * 12)).ids == ("north", spelling)


def test_second_block_in_workbook_is_skipped(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        FRAME.to_excel(workbook, index=False)
        FRAME.describe(include="number").to_excel(workbook, startrow=len(FRAME) + 3)
    panel = read(path)
    np.testing.assert_array_equal(panel.values, VALUES)
    assert "second block" in panel.notes[0]


def test_second_block_of_undated_table_is_skipped(read_text):
    assert read_text("a,b\n1,2\n3,4\n5,7\n\nmin,max\n1,7\n").values.tolist() == [[1, 2], [3, 4], [5, 7]]


def test_blocks_of_other_series_continue_the_table(read_text):
    blocks = [f"Shop {shop}\nshop,{HEADER}\n" + "".join(f"{shop},{line}" for line in LINES) for shop in ("A", "B")]
    assert read_text("\n".join(blocks)).lengths.tolist() == [12, 12]
