"""Formats, and what cannot be read."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from jaxts.data.readers import ReadOptions, limits, read
from jaxts.data.readers.context import ReadContext
from jaxts.data.readers.files import decode_text
from jaxts.errors import JaxtsError

HOURS = pd.date_range("2024-01-01", periods=30, freq="h")
FRAME = pd.DataFrame({"when": HOURS, "a": np.arange(30) / 8 + 0.001, "b": np.arange(30) ** 2, "c": 1.234})
CSV = FRAME.to_csv(index=False).encode()
TSF = """# comment
@relation demo
@attribute series_name string
@attribute start_timestamp date
@frequency {}
@data
T2:2020-01-01 00-00-00:1,2.5,?,4
T1:2021-04-01 00-00-00:5,6,7
"""


def create_zip(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def assert_is_frame(panel):
    assert panel.channels == ("a", "b", "c")
    assert panel.times.equals(HOURS)
    np.testing.assert_array_equal(panel.values, FRAME[["a", "b", "c"]])


COMPRESSORS = {
    "csv": bytes,
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: create_zip(**{"table.csv": content, "__MACOSX/._table.csv": b"metadata"}),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_by_suffix(read_text, suffix):
    assert_is_frame(read_text(COMPRESSORS[suffix](CSV), f"table [1].{suffix}"))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (gzip.compress(CSV)[:-30], "table.csv.gz", "cannot be unpacked"),
        (create_zip(a=CSV, b=CSV), "tables.zip", "several files"),
        (gzip.compress(CSV, mtime=0), "table.csv", "needs its suffix"),
    ],
    ids=["truncated", "several", "misnamed"],
)
def test_invalid_archive_is_refused(read_text, content, name, message):
    with pytest.raises(JaxtsError, match=message):
        read_text(content, name)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("when"),
        FRAME.set_index("when", drop=False),
        FRAME.set_index("when").rename_axis(None).to_period("h"),
        FRAME.astype(str),
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"when": "datetime64[ns]", "b": "category"}),
        FRAME.sample(frac=1, random_state=0),
    ],
)
def test_frame_is_read_with_any_index_and_dtypes(frame):
    before = frame.copy()
    panel = read(frame)
    assert_is_frame(panel)
    panel.values[:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_parquet_keeps_its_index(tmp_path):
    FRAME.set_index("when").to_parquet(tmp_path / "table.parquet")
    assert_is_frame(read(tmp_path / "table.parquet"))


def test_workbook_is_read_from_first_sheet_with_data(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"About": ["Hourly readings"]}).to_excel(workbook, sheet_name="Cover", index=False)
        FRAME.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
        workbook.sheets["Data"]["A1"] = "Readings"
        FRAME[["when", "b"]].to_excel(workbook, sheet_name="More")
    assert_is_frame(read(path))
    assert read(path, ReadOptions(sheet="More")).channels == ("b",)
    with pytest.raises(JaxtsError, match="Set sheet to one of 'Cover', 'Data', 'More'"):
        read(path, ReadOptions(sheet="Less"))


@pytest.mark.parametrize(
    ("word", "alias", "last"),
    [
        ("monthly", "MS", "2021-06-01"),
        ("quarterly", "QS-JAN", "2021-10-01"),
        ("10_minutes", "10min", "2021-04-01 0:20"),
    ],
)
def test_tsf_file_gives_one_series_per_line(read_text, word, alias, last):
    panel = read_text(TSF.format(word), "demo.tsf")
    assert (panel.ids, panel.lengths.tolist(), panel.calendar.alias) == (("T2", "T1"), [4, 3], alias)
    assert panel.times[-1] == pd.Timestamp(last)
    np.testing.assert_array_equal(panel.values[:, 0], [1, 2.5, np.nan, 4, 5, 6, 7])


def test_encoding_option_reads_other_scripts(read_text):
    data = "дата,продажи\n2024-01-01,1\n2024-01-02,2\n".encode("cp1251")
    assert read_text(data, encoding="windows-1251").channels == ("продажи",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"date,sales\n", "no rows"),
        (b"date,sales", "no rows"),
        (b"name,colour\nAda,red\nBo,blue\n", "no column of numbers"),
        (b"Dear reader,\nthis is a letter, not a table.\nYours\n", "no column of numbers"),
        (b",note\n0,up\n1,down\n2,flat\n", "no column of numbers"),
        (b"date,sales\n2024-01-01,3\n", "more rows"),
        (b"PAR1 and no more", "Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "workbook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "not text"),
        (TSF.format("daily").replace("6", "six"), "Row 8"),
        (TSF.format("often"), "@frequency"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_invalid_content_is_refused(read_text, content, message):
    with pytest.raises(JaxtsError, match=message):
        read_text(content)


def test_invalid_source_is_named(tmp_path, read_text):
    with pytest.raises(JaxtsError, match=r"no file .*absent"):
        read(tmp_path / "absent.csv")
    with pytest.raises(JaxtsError, match="is a directory"):
        read(tmp_path)
    with pytest.raises(JaxtsError, match="Save it as CSV"):
        read_text("[1, 2]", "table.json")
    with pytest.raises(JaxtsError, match="no rows"):
        read(pd.DataFrame())


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_size_limit_applies_after_decompression(read_text, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(JaxtsError, match="limit"):
        read_text(COMPRESSORS[suffix](b"x\n" + b"1\n" * 10_000), f"table.{suffix}")


def test_too_many_cells_are_refused(read_text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    for read_table in (lambda: read_text(CSV), lambda: read(FRAME)):
        with pytest.raises(JaxtsError, match="limit is 100 cells"):
            read_table()


def test_options_accept_common_spellings_and_refuse_others():
    assert ReadOptions(missing=-200, text="news") == ReadOptions(missing=[-200], text=["news"])
    words = {"hourly": "h", "15 minutes": "15min", "M": "MS", "MS": "MS", "ms": "ms", "2 Weeks": "2W", "1H": "1h"}
    assert {word: ReadOptions(frequency=word).frequency for word in words} == words
    for invalid_options in (
        {"frequency": "sometimes"},
        {"encoding": "runes"},
        {"holidays": "Atlantis"},
        {"aggregate": "max"},
    ):
        with pytest.raises(ValidationError):
            ReadOptions(**invalid_options)


CELLS = ["", " ", "1", "-2.5", "3,5", "1.234", "1e999", "2024", "20240101", "2024-01-02", "03/04/05", "13:00", "Jan"]
CELLS += ["date", "year", "month", "hour", "id", "t", "x", '"', "NA", "5%", "Total", "2024-01-03T04:00+01:00", "²"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), max_size=7), st.sampled_from(",;\t "))
def test_any_text_is_read_or_refused_without_crash(read_text, rows, separator):
    try:
        panel = read_text("\n".join(map(separator.join, rows)))
    except JaxtsError:
        return
    assert panel.values.shape == (len(panel.times), len(panel.channels))
    assert not np.isinf(panel.values).any()


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.text("aé€°µ²\u2212\u2014ßñ;,\n 1"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from("a€é"),
)
def test_text_is_decoded_in_the_encoding_that_wrote_it(text, encoding, first_character):
    content = f"{first_character} {text}".encode(encoding, "ignore")
    assert decode_text(content, ReadContext(ReadOptions())) == content.decode(encoding)
