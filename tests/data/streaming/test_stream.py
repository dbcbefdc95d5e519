"""Prepared data gives the windows that its table would."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxts
from jaxts.data.config import DataConfig
from jaxts.data.readers import ReadOptions
from jaxts.data.sources import load_source
from jaxts.data.splits import PARTS
from jaxts.data.streaming.blocks import BlockReader
from jaxts.data.streaming.catalog import import_tfds
from jaxts.data.streaming.chunks import iterate_panels
from jaxts.data.streaming.windows import StreamedWindows
from jaxts.data.streaming.writing import prepare_dataset
from jaxts.errors import JaxtsError
from jaxts.models.baselines import LinearConfig
from jaxts.runs.execution import run_config
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.task import ForecastTask
from jaxts.training.trainer import create_trainer
from tests.tables import assert_trees_equal, make_sine_frame, make_small_config


@pytest.fixture(autouse=True)
def use_small_chunks(tmp_path, monkeypatch):
    """Make a few hundred rows cross every kind of boundary."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr("jaxts.data.streaming.chunks.CHUNK_CELLS", 1024)
    for name, cells in (("_BLOCK_CELLS", 48), ("_CHUNK_CELLS", 250), ("_SHARD_CELLS", 1000)):
        monkeypatch.setattr(f"jaxts.data.streaming.writing.{name}", cells)


def make_store_frame():
    parts = [
        make_sine_frame(rows, 3, seed=rows, start=f"2021-0{rows % 4 + 1}-01").assign(store=f"s{rows}")
        for rows in (301, 402, 259)
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame.loc[[0, 1, *range(75, 180), 500], "c0"] = np.nan
    return frame.drop(index=range(400, 403)).assign(c2=frame["c2"] + 1e9)


def write_by_month(frame, directory):
    for month, rows in frame.sort_values("date").groupby(frame["date"].dt.strftime("%Y-%m")):
        (directory / f"month={month}").mkdir(parents=True)
        rows.to_parquet(directory / f"month={month}" / "part.parquet", index=False)
    (directory / "_SUCCESS").touch()
    return [directory]


def write_by_store(frame, directory):
    frame.reset_index(drop=True).to_parquet(directory, partition_cols=["store"], index=False)
    return [directory]


def write_one_file(frame, directory):
    frame.to_parquet(directory, index=False)
    return [directory]


def write_two_tables(frame, directory):
    directory.mkdir()
    late = frame["date"] > "2021-08-01"
    frame[late].to_csv(directory / "late.csv", index=False, sep=";")
    frame[~late][["store", "c2", "date", "c0", "c1"]].to_csv(directory / "early.csv", index=False)
    return [directory / "late.csv", directory / "early.csv"]


def prepare_catalog(sources, name="sales", **options):
    return prepare_dataset([str(source) for source in sources], name, ReadOptions(**options))[0]


def create_source_trainer(source):
    task = ForecastTask.from_config(make_small_config(source))
    return create_trainer(task.define_problem(), task.config.train)


@pytest.mark.parametrize("write_files", [write_by_month, write_by_store, write_one_file, write_two_tables])
def test_streamed_windows_equal_table_windows_for_any_partitioning(write_files, tmp_path):
    catalog = prepare_catalog(write_files(make_store_frame(), tmp_path / "files"))
    frame = make_store_frame()
    assert sorted(catalog.ids) == ["s259", "s301", "s402"]
    frame = pd.concat([frame[frame["store"] == name] for name in catalog.ids])
    roles = {"targets": ("c2", "c0"), "future": ("c1",)}
    streamed = ForecastData.from_source(load_source(DataConfig(source="tfds:sales", **roles)), 9, 4, True)
    table = ForecastData.from_source(load_source(DataConfig(source="DataFrame", **roles), frame), 9, 4, True)
    for part in PARTS:
        actual = streamed.get_examples(LinearConfig(), part)
        expected = table.get_examples(LinearConfig(), part)
        assert len(actual) == len(expected)
        indices = np.arange(len(actual))
        jax.tree.map(
            lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5),
            actual.take(indices).gathered,
            table.rows.gather(expected.take(indices), 9, 4),
        )


def test_untimed_files_are_concatenated_in_bounded_chunks(tmp_path):
    values = pd.DataFrame({"x": np.random.default_rng(0).normal(size=3000), "y": np.sin(np.arange(3000))})
    (files := tmp_path / "files").mkdir()
    for number in range(600):
        values[5 * number :][:5].to_parquet(files / f"part-{number}.parquet", index=False)
    assert max(len(panel.values) for panel in iterate_panels([str(files)], ReadOptions())) < 600
    prepare_catalog([files])
    np.testing.assert_allclose(load_source(DataConfig(source="tfds:sales")).panel.values, values, atol=1e-6)


def test_prepared_data_is_ordinary_tfds_dataset(tmp_path):
    catalog = prepare_catalog(write_one_file(make_store_frame(), tmp_path / "file"))
    source = import_tfds().builder_from_directory(tmp_path / "tfds/sales/1.0.0").as_data_source("rows")
    assert len(source) == -(-962 // catalog.block_length)
    assert source[3]["values"].shape == (catalog.block_length, 3)


def test_run_on_sample_scores_every_window_and_forecasts_every_series(tmp_path, monkeypatch):
    for name, value in (("_SAMPLE_CELLS", 700), ("_MAX_CHOSEN_LOOKBACK", 14)):
        monkeypatch.setattr(f"jaxts.data.streaming.stream.{name}", value)
    prepare_catalog(write_one_file(make_store_frame(), tmp_path / "file"))
    config = make_small_config("tfds:sales", "refit=true")
    assert len(ForecastTask.from_config(config).data.table.values) < 300
    result, directory = run_config(config, tmp_path / "run", quiet=True)
    expected = run_config(make_small_config("DataFrame", "model=repeat"), None, frame=make_store_frame())[0]
    for part in ("validation", "test"):
        assert result.metrics["baselines"]["repeat"][part] == pytest.approx(expected.metrics[part], rel=1e-5)
    assert result.metrics["data"]["rows"] == expected.metrics["data"]["rows"]
    assert result.metrics["test"]["mse"] < 0.2 * expected.metrics["test"]["mse"]
    model = jaxts.load(directory)
    keys = ["unique_id", "target", "ds"]
    assert model.predict()[keys].equals(expected.predictor.predict().to_frame(())[keys])
    np.testing.assert_allclose(model.predict()["forecast"], model.predict(make_store_frame())["forecast"], rtol=1e-5)
    assert json.loads((directory / "metrics.json").read_text())["data"]["series"] == 3


def test_test_rows_do_not_affect_training_batches(tmp_path):
    frame = make_sine_frame()
    noisy = make_sine_frame()
    noisy.iloc[240:, 1:] *= 50
    batches = []
    for name, table in (("plain", frame), ("noisy", noisy)):
        prepare_catalog(write_one_file(table, tmp_path / name), name)
        batches.append(create_source_trainer(f"tfds:{name}").sample_batches(0, 0, 12))
    assert_trees_equal(*batches)


def test_resumed_stream_repeats_batches_and_reads_only_local_shard(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxts.data.streaming.chunks.CHUNK_CELLS", 2**22)
    monkeypatch.setattr("jaxts.data.streaming.writing._CHUNK_CELLS", 2**20)
    monkeypatch.setattr("jaxts.data.streaming.windows._WINDOW_STRIDE", 2)
    prepare_catalog(write_one_file(make_sine_frame(12_000, frequency="h"), tmp_path / "file"))
    first, second = (create_source_trainer("tfds:sales") for _ in range(2))
    assert_trees_equal(
        jax.tree.map(lambda array: array[9:], first.sample_batches(5, 0, 20)), second.sample_batches(5, 9, 11)
    )
    requests = []
    read = BlockReader._get_records
    monkeypatch.setattr(
        BlockReader, "_get_records", lambda blocks, numbers: read(blocks, requests.append(numbers) or numbers)
    )
    complete = first.sample_batches(5, 0, 16)
    monkeypatch.setattr(type(first.layout), "get_local_indices", lambda *_: np.arange(4)[None])
    quarter = first.sample_batches(5, 0, 16)
    np.testing.assert_array_equal(
        quarter.examples.gathered[0].values[:, 0], complete.examples.gathered[0].values[:, 0, :4]
    )
    assert len(requests[1]) < 0.4 * len(requests[0]) < 0.4 * 500 / 4


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 12_000), st.integers(1, 40), st.integers(0, 2**32 - 1))
def test_pass_takes_no_window_twice(count, batch, seed):
    windows = StreamedWindows(None, None, None, np.array([3]), np.array([3 + count]), 1, 1)
    positions = np.arange(count - count % min(batch, count))
    order = windows.get_shuffled_indices(seed, 0, min(batch, count), positions)
    assert len(set(order)) == len(positions)
    assert 0 <= order.min() <= order.max() < count
    assert count < 100 or (order != windows.get_shuffled_indices(seed, 1, batch, positions)).mean() > 0.8


def test_errors_name_their_cause(tmp_path, command):
    files = write_two_tables(make_store_frame(), tmp_path / "files")
    assert command("data", "prepare", *files, "--name", "sales")[0] == 0
    make_sine_frame(seed=1).to_csv(tmp_path / "a.csv", index=False)
    make_sine_frame(seed=2).to_csv(tmp_path / "b.csv", index=False)
    make_sine_frame(frequency="h").to_csv(tmp_path / "c.csv", index=False)
    for arguments, cause in (
        ([*files, "--name", "sales"], "already holds"),
        ([tmp_path / "a.csv", tmp_path / "b.csv"], "different values for 2021-01-04"),
        ([tmp_path / "a.csv", tmp_path / "c.csv"], "every day, and others every hour"),
        ([tmp_path / "files"], "no Parquet file"),
        ([*files, "--name", "../x y"], "cannot name"),
    ):
        status, _, error = command("data", "prepare", *arguments)
        assert status == 2
        assert cause in error
    with pytest.raises(JaxtsError, match="no prepared data"):
        load_source(DataConfig(source="tfds:a"))
    with pytest.raises(JaxtsError, match="Pass --missing to"):
        load_source(DataConfig(source="tfds:sales", missing=(-200,)))


def make_transactions():
    generator = np.random.default_rng(0)
    parts = []
    for shop, day_count in (("north", 400), ("south", 350)):
        days = pd.date_range("2022-01-01", periods=day_count).repeat(generator.poisson(2, day_count))
        parts.append(pd.DataFrame({"shop": shop, "date": days, "amount": generator.integers(1, 50, len(days))}))
    return pd.concat(parts, ignore_index=True)


def make_opening_hours():
    times = pd.date_range("2023-01-02", periods=24 * 200, freq="h")
    times = times[(times.hour >= 9) & (times.hour < 17) & (times.day_of_week < 5)]
    return pd.DataFrame({"date": times, "y": np.sin(np.arange(len(times)))})


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (make_transactions(), {"id": "shop", "aggregate": "sum"}),
        (make_transactions().sort_values("date", kind="stable"), {"id": "shop", "aggregate": "sum"}),
        (make_transactions(), {"id": "shop", "aggregate": "mean", "absent": "missing"}),
        (make_transactions(), {"id": "shop", "aggregate": "last", "absent": "zero"}),
        (make_opening_hours(), {}),
        (make_sine_frame(900), {"holidays": "US"}),
        (pd.DataFrame({"ds": np.arange(1500) / 4, "y": np.sin(np.arange(1500))}), {}),
    ],
)
def test_chunked_reading_equals_reading_at_once(tmp_path, frame, options):
    prepare_catalog(write_one_file(frame, tmp_path / "file"), **options)
    actual = load_source(DataConfig(source="tfds:sales")).panel
    expected = load_source(DataConfig(source="DataFrame", **options), frame).panel
    assert actual.times.equals(expected.times)
    np.testing.assert_allclose(actual.values[:, :2], expected.values[:, :2], atol=1e-4)
