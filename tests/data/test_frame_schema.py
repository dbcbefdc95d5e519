"""Results have the library and the column types of the input, so that they join it without conversion."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxts
from jaxts.data.readers import read
from tests.cases import SMALL_BTSF_OVERRIDES, make_labeled_series, make_long_table

HORIZON = 3
DAYS = pd.date_range("2023-03-01", periods=40)


def make_frame(ids=(10, 2), times=DAYS):
    values = np.random.default_rng(0).normal(size=len(ids) * len(times))
    return pd.DataFrame({"unique_id": pd.Series(ids).repeat(len(times)).array, "ds": [*times] * len(ids), "y": values})


def restore_keys(frame):
    """Return the ids and times of `frame` after reading and restoring them."""
    panel = read(frame)
    result = pd.DataFrame({"unique_id": np.repeat(panel.ids, panel.lengths), "ds": panel.times})
    return panel.schema.restore_frame(result)


@pytest.mark.parametrize(
    "ids",
    [
        *(
            pd.Series([10, 2], dtype=dtype)
            for dtype in ("int64", "uint8", "Int32", "float64", "int16[pyarrow]", object)
        ),
        *(pd.Series([" a", "b"], dtype=dtype) for dtype in ("str", "string", object, "category")),
        pd.Series([2**62 + 1, 2**62]),
        pd.Series([True, False]),
        pd.Series(["b", "a"], dtype=pd.CategoricalDtype(["c", "b", "a"], ordered=True)),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_pandas_ids_keep_their_dtype(ids):
    frame = make_frame(ids).astype({"unique_id": ids.dtype})
    pd.testing.assert_series_equal(restore_keys(frame)["unique_id"], frame["unique_id"])


@pytest.mark.parametrize(
    "times",
    [
        DAYS.as_unit("ns"),
        DAYS.as_unit("s"),
        DAYS.tz_localize("Europe/Berlin"),
        DAYS.tz_localize("Europe/Berlin").tz_convert("UTC"),
        pd.date_range("2023-03-25", periods=40, freq="h", tz="Europe/Berlin"),
        pd.period_range("2023-01", periods=40, freq="M"),
        pd.timedelta_range(0, periods=40, freq="5min"),
        pd.Index(np.arange(0, 400, 10, dtype=np.int32)),
    ],
    ids=lambda times: str(times.dtype),
)
def test_pandas_times_keep_their_dtype(times):
    frame = make_frame(times=times).astype({"ds": times.dtype})
    pd.testing.assert_series_equal(restore_keys(frame)["ds"], frame["ds"])


@pytest.mark.parametrize("id_type", [pl.Int16, pl.String, pl.Categorical, pl.Enum(["2", "10", "7"])], ids=str)
@pytest.mark.parametrize("time_type", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "UTC")], ids=str)
def test_polars_columns_keep_their_dtype(id_type, time_type):
    frame = pl.from_pandas(make_frame(("10", "2"))).cast({"unique_id": id_type, "ds": time_type})
    for source in (frame, frame.lazy()):
        restored = restore_keys(source)
        assert restored.schema == frame.drop("y").schema
        assert restored.equals(frame.drop("y"))


def test_arrow_columns_keep_their_type():
    schema = pa.schema({"unique_id": pa.string(), "ds": pa.date32(), "y": pa.float32()})
    table = pa.Table.from_pandas(make_frame(("10", "2"))).cast(schema)
    assert restore_keys(table).equals(table.drop_columns("y"))


def test_ids_that_join_to_the_same_text_stay_distinct():
    frame = make_frame(("a/b", "a")).rename(columns={"unique_id": "store"}).assign(item=np.repeat(["c", "b/c"], 40))
    assert read(frame).lengths.tolist() == [40, 40]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_forecast_with_composite_id_joins_the_input(convert, tmp_path):
    frame = make_frame((1, 1, 2), DAYS.tz_localize("Asia/Tokyo")).rename(columns={"unique_id": "store"})
    frame["item"] = np.repeat(["tea", "jam", "tea"], len(DAYS))
    history = convert(frame[frame["ds"] < frame["ds"].iloc[-HORIZON]].reset_index(drop=True))
    model = jaxts.fit(history, HORIZON, model="repeat", id="store,item")
    model.save(tmp_path)

    for result in (model.predict(), model.predict(history), model.backtest(), jaxts.load(tmp_path).predict()):
        assert type(result) is type(history)
        joined = nw.from_native(result).join(nw.from_native(convert(frame)), on=["store", "item", "ds"])
        assert len(joined) == len(result)
    assert pd.read_csv(tmp_path / "forecast.csv").columns[-2:].tolist() == ["store", "item"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_classifier_keeps_label_and_id_types(convert, tmp_path):
    table = make_long_table(*make_labeled_series())
    table = table.assign(
        label=np.where(table["label"] == "fast", 10, 2), unique_id=table["unique_id"].str[1:].astype(int)
    )
    model = jaxts.classify(convert(table), convert(table), overrides=SMALL_BTSF_OVERRIDES)
    model.save(tmp_path)
    expected = table.drop_duplicates("unique_id")

    for result in (model.predict(), jaxts.load(tmp_path).predict()):
        assert result["unique_id"].to_list() == expected["unique_id"].tolist()
        assert result["label"].to_list() == expected["label"].tolist()
    assert set(jaxts.load(tmp_path).predict(convert(table.drop(columns="label")))["prediction"]) == {2, 10}
    assert type(model.encode(convert(table))) is type(convert(table))


def test_detector_keeps_label_and_id_types():
    frame = pl.from_pandas(make_frame().assign(label=np.arange(80) == 50))
    result = jaxts.detect(frame, frame, overrides=SMALL_BTSF_OVERRIDES, lookback=8).predict()
    assert result.select("unique_id", "ds", "label").equals(frame.drop("y"))
