import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.readers import ReadOptions, read
from jaxts.data.readers.archives.ts import read_ts_file
from jaxts.data.readers.labeled import read_flagged_rows, read_series
from jaxts.data.scaling import Scaler
from jaxts.data.series_dataset import SeriesArrays, SeriesDataset, SeriesSlices
from jaxts.errors import JaxtsError
from tests.cases import format_ts_file, make_labeled_series, make_long_table
from tests.files import require_data_file

OPTIONS = ReadOptions()
SERIES, LABELS = make_labeled_series(6, lengths=(4, 9))
TEXT, TABLE = format_ts_file(SERIES, LABELS), make_long_table(SERIES, LABELS)
HEADER = "@problemName x\n@classLabel true a b\n"


def assert_series_equal(dataset, series=SERIES, labels=LABELS):
    np.testing.assert_array_equal(dataset.values, np.concatenate(series))
    assert dataset.lengths.tolist() == list(map(len, series))
    assert dataset.labels.tolist() == labels


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(0, 99))
def test_ts_file_round_trips(channels, lengths, seed):
    generator = np.random.default_rng(seed)
    series = [generator.normal(size=(length, channels)) * 10.0 ** generator.integers(-9, 9) for length in lengths]
    for values in series:
        values[:-1][generator.random(values[:-1].shape) < 0.3] = np.nan
    labels = generator.choice(["a", "A", "-1"], len(series)).tolist()
    assert_series_equal(read_ts_file(format_ts_file(series, labels).encode(), OPTIONS), series, labels)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("@classLabel true", "@CLASSLABEL\tTrue").replace("@data", "@DATA\n\n").encode(),
        TEXT.replace(",", ", ").replace(":slow", ": SLOW ").encode(),
        TEXT.replace(":", ",NaN,?:").encode(),
        TABLE.to_csv(index=False).encode(),
        TABLE.to_csv(sep=";", decimal=",").encode(),
        ("Rhythms\n\n" + TABLE.rename(columns={"label": "Class", "unique_id": "ID"}).to_csv(index=False)).encode(),
        TABLE.sort_values("ds", ascending=False).sort_values("unique_id", kind="stable").to_csv(index=False).encode(),
        TABLE.rename(columns={"ds": "t"})[::-1].sort_values("unique_id", kind="stable").to_csv(index=False).encode(),
        TABLE.assign(label=TABLE.label.mask(TABLE.ds == 1, TABLE.label + ".")).to_csv(index=False).encode(),
        TABLE.drop(columns="ds").to_csv(index=False).encode(),
        TABLE.assign(label=TABLE.label.where(TABLE.ds == 0)).to_csv(index=False).encode(),
        TABLE.assign(label=TABLE.label.mask(TABLE.ds == 1, TABLE.label.str.upper())).to_csv(index=False).encode(),
        TABLE.assign(ds=pd.to_datetime(TABLE.ds, unit="h")).to_csv(index=False).encode(),
    ],
    ids=range(15),
)
def test_every_spelling_gives_the_same_series(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    assert_series_equal(read_series(tmp_path / "file", OPTIONS))


def test_numeric_labels_are_not_a_channel():
    dataset = read_series(TABLE.assign(label=(TABLE.label == "fast") * 1.0), OPTIONS)
    assert_series_equal(dataset, labels=["0", "1"] * 3)


def test_ts_file_keeps_timestamps():
    line = "(2020-01-01 00:00:10,1),(2020-01-01 00:00:00,2):(2020-01-01 00:00:10,3):b"
    dataset = read_ts_file(f"{HEADER}@timeStamps true\n@data\n{line}".encode(), OPTIONS)
    assert_series_equal(dataset, [[[2, np.nan], [1, 3]]], ["b"])
    assert np.diff(dataset.times) == 10


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("@data\n1,2:a\n1,x2:b", "Line 5: 'x2' is not a number"),
        ("@data\n1,inf:a", "Line 4: 'inf' is not finite"),
        ("@data\n1,2:a\n1,2", "Line 5: it does not end in a colon and a label"),
        ("@data\n1,2:3,4:a\n1,2:3,4", "Line 5: it does not end"),
        ("@data\n1,2:c", "Line 4: the class 'c' is not among"),
        ("@data\n1,2:a\n1,2:3,4:a\n1,2:b", "Line 5 has 2 channels, and most lines have 1"),
        ("@dimensions 2\n@data\n1,2:a", "Line 5 has 1 channel, and @dimensions says 2"),
        ("@equalLength true\n@seriesLength 3\n@data\n1,2:a", "Line 6: channel 1 has 2 values, not 3"),
        ("@data\n?,?:a", "Line 4 has no values"),
        ("1,2:a", "@data"),
    ],
)
def test_malformed_line_is_named(body, message):
    with pytest.raises(JaxtsError, match=message):
        read_ts_file((HEADER + body).encode(), OPTIONS)


def test_table_errors_name_their_cause(tmp_path):
    with pytest.raises(JaxtsError, match=r"'s0' has several labels .* row 2"):
        read_series(TABLE.assign(label=TABLE.label.mask(TABLE.index == 2, "fast")), OPTIONS)
    with pytest.raises(JaxtsError, match="unique_id"):
        read_series(TABLE.drop(columns=["unique_id", "ds"]), OPTIONS)
    (tmp_path / "x.ts").write_text(TEXT)
    with pytest.raises(JaxtsError, match="jaxts classify"):
        read(tmp_path / "x.ts")


def test_published_ts_file_has_its_documented_shape():
    dataset = read_series(require_data_file("classification/JapaneseVowels/JapaneseVowels_TRAIN.ts"), OPTIONS)
    assert (len(dataset), len(dataset.channels), len(set(dataset.labels))) == (270, 12, 9)
    assert (dataset.lengths.min(), dataset.lengths.max()) == (7, 26)


def test_gaps_are_interpolated_within_each_series():
    dataset = SeriesDataset.from_arrays(
        [np.array([[1, np.nan, 3, np.nan]]).T, np.array([[np.nan, 9]]).T, np.full((1, 1), np.nan)]
    )
    assert dataset.standardize(Scaler(np.zeros((1, 1)), np.ones((1, 1)))).ravel().tolist() == [1, 2, 3, 3, 9, 9, 0]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=6), st.integers(1, 12), st.integers(0, 2**32 - 7))
def test_batch_holds_only_rows_of_each_series(lengths, length, seed):
    dataset = SeriesDataset.from_arrays(
        [100 * case + np.arange(row_count)[:, None] for case, row_count in enumerate(lengths)]
    )
    seeds = np.arange(seed, seed + len(dataset)).astype(np.uint32)
    batch = SeriesArrays(dataset.values, None).gather(SeriesSlices.from_dataset(dataset, length), length, seeds)
    for case, (values, row_count) in enumerate(zip(batch.values[..., 0], lengths, strict=True)):
        assert (values // 100 == case).all()
        assert (np.diff(values[: min(row_count, length)]) == 1).all()
    np.testing.assert_array_equal(dataset.bounds, np.cumsum([0, *lengths]))


def test_file_rows_keep_their_panel_row_and_flag():
    hours = pd.to_datetime([3, 0, 1, 1, 6, 2, 7], unit="h")
    frame = pd.DataFrame(
        {"time": hours, "x": [3, 0, 1, 2, 6, 2, None], "Label": ["0", "1", "no", "TRUE", "", "0.0", "1"]}
    )
    table = read_flagged_rows(frame, ReadOptions(aggregate="mean"))
    assert table.panel.channels == ("x",)
    assert table.row_indices.tolist() == [3, 0, 1, 1, 6, 2, 7]
    np.testing.assert_array_equal(table.flags, [0, 1, 0, 1, np.nan, 0, 1])
    with pytest.raises(JaxtsError, match="'2' in row 4"):
        read_flagged_rows(frame.assign(Label=[0, 0, 0, 0, 2, 0, 0]), OPTIONS)
