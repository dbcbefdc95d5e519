import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.config import DataConfig
from jaxts.data.known_text import attach_known_text
from jaxts.data.readers import read
from jaxts.data.sources import load_source
from jaxts.errors import JaxtsError
from tests.files import require_data_file


def make_series(frequency="D", rows=12, **columns):
    return pd.DataFrame({"date": pd.date_range("2024-01-15", periods=rows, freq=frequency), "y": range(rows)} | columns)


def assign_texts(table, texts, **settings):
    config = DataConfig.from_keywords(source="DataFrame", text=texts, **settings)
    panel = attach_known_text(read(table, config), config, texts if isinstance(texts, pd.DataFrame) else None)
    return {row: text for row, text in enumerate(panel.known_text) if text}


TEXTS = pd.DataFrame(
    {
        "date": pd.to_datetime(["2024-01-20", "2024-01-16", "2023-12-25", "2024-01-20", "2024-03-01", "2024-01-17"]),
        "text": ['Prices rose, "sharply"', "Ruhe; überall", "too old", "A second\nline", "too new", ""],
    }
)
EXPECTED = {1: "Ruhe; überall", 5: 'A second\nline\nPrices rose, "sharply"'}


@pytest.mark.parametrize(
    "content",
    [
        TEXTS.to_csv(index=False).encode(),
        TEXTS[::-1].to_csv().encode("utf-8-sig"),
        TEXTS.to_csv(index=False, sep=";", date_format="%d.%m.%Y").encode("cp1252"),
        TEXTS.to_csv(index=False, sep="\t").encode("utf-16"),
        ("Press cuttings\n\n" + TEXTS.set_axis(["Published", "What was said"], axis=1).to_csv(index=False)).encode(),
        TEXTS.assign(date=TEXTS["date"] + pd.Timedelta(hours=14), preds="a forecast " * 9).to_csv(index=False).encode(),
        pd.concat([TEXTS, TEXTS]).to_csv(index=False).encode(),
    ],
    ids=range(7),
)
def test_every_spelling_gives_the_same_texts(content, tmp_path):
    (tmp_path / "texts.csv").write_bytes(content)
    assert assign_texts(make_series(), str(tmp_path / "texts.csv")) == EXPECTED


@pytest.mark.parametrize(
    ("frequency", "dates", "settings", "row"),
    [
        ("W-MON", {"date": "2024-01-23"}, {}, 2),
        ("W-MON", {"start_date": "2024-01-22", "end_date": "2024-01-26"}, {}, 3),
        ("W-MON", {"start_date": "2024-01-22", "end_date": "2024-01-26"}, {"text_delay": "3D"}, 2),
        ("W-MON", {"start_date": "2024-01-22", "end_date": "2024-01-26"}, {"text_delay": 2}, 4),
        ("W-MON", {"end_date": "2024-01-26", "published": "2024-01-29"}, {}, 2),
        ("W-MON", {"date": "2024-01-22 to 2024-01-26"}, {}, 3),
        ("W-MON", {"date": "2024-01"}, {}, 4),
        ("W-MON", {"end_date": "2024-01-07"}, {}, 0),
        ("6h", {"date": "2024-01-15 06:01"}, {}, 2),
        ("6h", {"date": "2024-01-15"}, {}, 4),
        ("B", {"date": "2024-01-20"}, {}, 5),
        ("MS", {"date": "2024-03"}, {}, 1),
    ],
)
def test_text_is_assigned_to_step_when_known(frequency, dates, settings, row):
    assert assign_texts(make_series(frequency), pd.DataFrame([dates | {"text": "news"}]), **settings) == {row: "news"}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from(["h", "D", "B", "W-WED", "MS"]), st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_text_is_at_first_step_not_before_it(frequency, fractions):
    table = make_series(frequency)
    times = [
        (table["date"][0] + fraction * (table["date"][11] - table["date"][0])).floor("min") for fraction in fractions
    ]
    texts = pd.DataFrame({"date": [*times, table["date"][0] + pd.Timedelta("1min")]})
    texts["text"] = "at " + texts["date"].astype(str)
    assigned = assign_texts(table, texts)
    for time, text in texts.itertuples(index=False):
        assert text in assigned[table["date"].searchsorted(time if frequency == "h" else time.normalize())]


def test_column_texts_respect_delay_and_period_end():
    table = make_series("W-MON", 4, news=["a", "", "b", "c"])
    assert assign_texts(table, "News") == {0: "a", 2: "b", 3: "c"}
    assert assign_texts(table, "news", text_delay=1) == {1: "a", 3: "b"}
    assert assign_texts(table.assign(end_date=table["date"] + pd.Timedelta("4D")), "news") == {2: "a"}


def test_texts_go_to_their_series_or_to_all():
    table = pd.concat([make_series(rows=4, shop=name) for name in ("North", "South")])
    texts = pd.DataFrame({"date": ["2024-01-16", "2024-01-17"], "Shop": ["south", None], "text": ["own", "all"]})
    assert assign_texts(table, texts) == {2: "all", 5: "own", 6: "all"}
    with pytest.raises(JaxtsError, match="The texts are about 'east'"):
        assign_texts(table, texts.assign(Shop="east"))


def test_texts_match_undated_steps():
    texts = pd.DataFrame({"step": [7, 2, 3], "text": ["c", "a", "b"]})
    assert assign_texts(make_series().drop(columns="date"), texts) == {2: "a", 3: "b", 7: "c"}


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        (TEXTS.assign(date=TEXTS["date"] - pd.Timedelta("900D")), {}, "No text was known within the series"),
        (TEXTS.assign(text=""), {}, "Every text is empty"),
        (TEXTS.drop(columns="date"), {}, "holds dates"),
        (pd.DataFrame({"step": [1, 2], "text": "a"}), {}, "step numbers"),
        ("absent.csv", {}, "no file of texts"),
        (TEXTS, {"text_delay": "-3D"}, "such as 3D"),
    ],
)
def test_invalid_texts_are_refused(texts, settings, message):
    with pytest.raises(JaxtsError, match=message):
        assign_texts(make_series(), texts, **settings)


def test_energy_report_quotes_no_future_price():
    require_data_file("text/time-mmd/Energy/Energy_report.csv")
    config = DataConfig(source="energy", targets=("OT",), text=("energy-reports",))
    panel = attach_known_text(load_source(config).panel, config)
    (row,) = np.flatnonzero(["$3.229 per gallon on December 19, 2011" in text for text in panel.known_text])
    assert panel.times[row] == pd.Timestamp("2011-12-26")
