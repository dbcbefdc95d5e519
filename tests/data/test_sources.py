import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from jaxts.data import dataset_registry
from jaxts.data.config import DataConfig
from jaxts.data.dataset_registry import NAMED_DATASETS
from jaxts.data.sources import hash_panel, load_source
from jaxts.errors import JaxtsError
from tests.files import require_data_file
from tests.tables import make_sine_frame, write_table


@pytest.mark.parametrize(
    ("name", "channels", "edges"),
    [
        ("ETTh1", 7, [0, 8640, 11520, 14400]),
        ("etth2", 7, [0, 8640, 11520, 14400]),
        ("ettm1", 7, [0, 34560, 46080, 57600]),
        ("ILI", 7, [0, 676, 773, 966]),
        ("exchange", 8, [0, 5311, 6071, 7588]),
        ("fred_md", 107, [0, 509, 583, 728]),
        ("Los-loop", 207, [0, 1411, 1613, 2016]),
    ],
)
def test_named_datasets_have_standard_split(name, channels, edges):
    config = DataConfig(source=name)
    require_data_file(NAMED_DATASETS[config.source].file)
    source = load_source(config)
    assert (len(source.panel.channels), source.split.edges.tolist()) == (channels, [edges])


def test_file_is_split_by_fractions_whatever_its_name(tmp_path):
    source = load_source(DataConfig(source=str(write_table(make_sine_frame(200), tmp_path / "etth1.csv"))))
    assert source.split.edges.tolist() == [[0, 140, 160, 200]]


def test_hash_depends_on_values_and_not_spelling(tmp_path):
    def hash_table(frame, **options):
        frame.to_csv(tmp_path / "table.csv", index=False, **options)
        return hash_panel(*load_source(DataConfig(source=str(tmp_path / "table.csv")))[:2])

    frame = make_sine_frame(50)
    assert (
        hash_table(frame)
        == hash_table(frame[::-1], sep=";", decimal=",")
        != hash_table(frame.assign(c0=frame["c0"] + 1e-9))
    )


def test_columns_are_ordered_by_their_single_role():
    frame = make_sine_frame(50, 4)
    source = load_source(DataConfig(source="DataFrame", past="C2", future="c0"), frame)
    assert (source.panel.channels, source.past, source.future) == (("c1", "c3", "c2", "c0"), 1, 1)
    with pytest.raises(JaxtsError, match="'c0' has two roles"):
        load_source(DataConfig(source="DataFrame", targets="c0,c1", past="c0"), frame)


@pytest.fixture
def served_dataset(tmp_path, monkeypatch):
    """A named data set on a local server."""
    (tmp_path / "set.csv").write_text("a\n1\n")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(dataset_registry, "HOST", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("JAXTS_DATA", str(tmp_path / "local"))
    yield dataset_registry.NamedDataset("", "set.csv", "set.csv", hashlib.sha256(b"a\n1\n").hexdigest())
    server.shutdown()
    server.server_close()


def test_download_is_cached(served_dataset, tmp_path):
    served_dataset.fetch_file()
    (tmp_path / "set.csv").unlink()
    assert served_dataset.fetch_file().read_text() == "a\n1\n"


@pytest.mark.parametrize(
    ("change", "cause"), [({"url_path": "gone.csv"}, "HTTPError"), ({"sha256": "0" * 64}, "sha256")]
)
def test_failed_download_names_remedy_and_caches_nothing(served_dataset, tmp_path, change, cause):
    with pytest.raises(JaxtsError, match=f"{cause}.*JAXTS_DATA"):
        replace(served_dataset, **change).fetch_file()
    assert not list((tmp_path / "cache" / "data").iterdir())


def test_altered_local_copy_is_refused(served_dataset, tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local" / "set.csv").write_text("a\n2\n")
    with pytest.raises(JaxtsError, match="not the published file"):
        served_dataset.fetch_file()
