"""Directories in a bucket. The backend of etils's paths is mocked with a local directory."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from etils.epath import backend

import jaxts
from jaxts.data.readers import read
from jaxts.errors import JaxtsError
from jaxts.runtime.array_storage import load_arrays, save_arrays
from jaxts.runtime.locks import lock_directory
from jaxts.runtime.paths import as_path
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import embed_windows
from tests.scale.processes import run_command
from tests.tables import make_sine_frame, write_table

BUCKET = "az://bucket"
RUN_URL = f"{BUCKET}/run"


class MockBackend:
    """An etils backend that stores the bucket under the local directory `root`."""

    def __init__(self, root):
        self.root = root

    def get_local_path(self, url):
        return Path(os.fspath(url).replace("az://", f"{self.root}/"))

    def glob(self, pattern):
        local_paths = backend.os_backend.glob(str(self.get_local_path(pattern)))
        return [path.replace(f"{self.root}/", "az://") for path in local_paths]

    def __getattr__(self, name):
        method = getattr(backend.os_backend, name)
        return lambda url, *arguments, **options: method(str(self.get_local_path(url)), *arguments, **options)


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    """Only access through etils reaches the bucket. Any other access writes to the working directory, `bucket.root`."""
    mock = MockBackend(tmp_path_factory.mktemp("storage"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("etils.epath.gpath._GPath._backend", mock)
        # Orbax accesses a bucket through TensorStore, not through etils.
        monkeypatch.setattr(
            "jaxts.runs.storage.save_arrays", lambda url, tree: save_arrays(mock.get_local_path(url), tree)
        )
        monkeypatch.setattr("jaxts.runs.storage.load_arrays", lambda url: load_arrays(mock.get_local_path(url)))
        monkeypatch.setattr("jaxts.runtime.locks._RENEWAL_SECONDS", 0.1)
        monkeypatch.chdir(mock.root)
        yield mock


@pytest.fixture(scope="module")
def run_arguments(bucket):
    """The arguments, except the horizon, of a run that has finished in `RUN_URL`."""
    table_path = write_table(make_sine_frame(), bucket.root / "table.csv")
    arguments = "forecast", table_path, "--model", "linear", "--out", RUN_URL
    run_command(*arguments, "--horizon", 4)
    return arguments


@pytest.fixture(autouse=True)
def assert_no_local_files(bucket):
    yield
    assert {path.name for path in bucket.root.iterdir()} <= {"bucket", "table.csv"}


def test_run_writes_results_to_bucket(run_arguments, bucket):
    names = {path.name for path in bucket.get_local_path(RUN_URL).iterdir()}

    assert names >= {"report.html", "metrics.json", "forecast.csv"}


def test_predict_reads_model_from_bucket(run_arguments, bucket, command):
    _, output, _ = command("predict", RUN_URL)

    assert output == bucket.get_local_path(f"{RUN_URL}/forecast.csv").read_text()


def test_load_reads_backtest_from_bucket(run_arguments):
    assert len(jaxts.load(RUN_URL).backtest()) > 0


def test_run_in_bucket_is_not_overwritten_with_other_settings(run_arguments, command):
    status, _, _ = command(*run_arguments, "--horizon", 5)

    assert status == 2


def test_leased_directory_is_rejected(monkeypatch):
    monkeypatch.setattr("jaxts.runtime.locks._MAX_MISSED_RENEWALS", 1000)
    directory = as_path(f"{BUCKET}/leased")

    with lock_directory(directory), pytest.raises(JaxtsError, match="Another process"), lock_directory(directory):
        pass


def test_expired_lease_is_replaced_and_then_released(monkeypatch):
    monkeypatch.setattr("jaxts.runtime.locks._MAX_MISSED_RENEWALS", 2)
    directory = as_path(f"{BUCKET}/expired")
    lease_path = directory / ".lease"
    with lock_directory(directory):
        expired_token = lease_path.read_text()
    lease_path.write_text(expired_token)  # A killed process leaves its lease file.

    with lock_directory(directory):
        time.sleep(0.15)
        assert lease_path.read_text() != expired_token

    assert not lease_path.exists()


@pytest.fixture
def embed_on_host(backbone, tmp_path, monkeypatch):
    """Embeds three windows with an empty local cache for each host name, and one shared cache in the bucket."""
    monkeypatch.setenv("JAXTS_CACHE", f"{BUCKET}/{tmp_path.name}")

    def embed(host_name):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / host_name))
        return embed_windows(read(make_sine_frame()), [10, 11, 12], 8, PromptConfig(backbone=backbone), progress=False)

    return embed


def test_second_host_reads_embeddings_from_bucket(embed_on_host):
    first = embed_on_host("first")
    second = embed_on_host("second")

    assert first.computed_count == 6
    assert second.computed_count == 0
    np.testing.assert_array_equal(second.take([0, 1, 2]), first.take([0, 1, 2]))


def test_corrupt_embeddings_in_bucket_are_recomputed(embed_on_host, bucket):
    embed_on_host("first")
    cache_directory = bucket.get_local_path(os.environ["JAXTS_CACHE"])
    next(cache_directory.rglob("*.npz")).write_bytes(b"PK\x03\x04 damaged")

    assert embed_on_host("second").computed_count == 6
