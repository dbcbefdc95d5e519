"""Replacing a file or a model leaves the old version or the new one, whenever the writer is killed."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import jaxts
from jaxts.runtime.paths import open_atomically, write_file_atomically
from tests.tables import make_sine_frame

# Forks a writer for each line of input, and reports its process id once it is about to save.
SAVE_SERVER = """
import os, sys
import jaxts.api, jaxts.reports.page, orbax.checkpoint
for _ in sys.stdin:
    if not os.fork():
        model = jaxts.load(sys.argv[1])
        print(os.getpid(), flush=True)
        while True:
            model.save(sys.argv[1])
    os.wait()
    print("killed", flush=True)
"""


def test_model_survives_kills_while_it_is_replaced(tmp_path):
    model = jaxts.fit(make_sine_frame(80, 1), 3, model="linear", lookback=8)
    model.save(tmp_path)
    expected = model.predict()["forecast"]
    delays = random.Random(0)
    command = [sys.executable, "-c", SAVE_SERVER, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for kill_index in range(10):
            print(file=server.stdin, flush=True)
            writer_id = int(server.stdout.readline())
            time.sleep(delays.uniform(0, 0.02 * (kill_index + 1)))
            os.kill(writer_id, signal.SIGKILL)
            assert server.stdout.readline() == "killed\n"
            np.testing.assert_array_equal(jaxts.load(tmp_path).predict()["forecast"], expected)
    model.save(tmp_path)
    assert len(list(tmp_path.glob("model/arrays*"))) == 1


def test_failed_save_keeps_a_model_of_format_1(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/dlinear", tmp_path, dirs_exist_ok=True)
    model = jaxts.load(tmp_path)

    def fail_to_write(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("jaxts.runs.storage.write_json", fail_to_write)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path)
    np.testing.assert_array_equal(jaxts.load(tmp_path).predict()["forecast"], model.predict()["forecast"])


def test_interrupted_write_keeps_the_old_file(tmp_path):
    write_file_atomically(tmp_path / "result.csv", "old")
    with pytest.raises(KeyboardInterrupt), open_atomically(tmp_path / "result.csv") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result.csv": "old"}


def test_write_through_symlink_replaces_target_and_keeps_its_permissions(tmp_path):
    (tmp_path / "result.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("result.csv")
    write_file_atomically(tmp_path / "link.csv", "new")
    assert (tmp_path / "result.csv").read_text() == "new"
    assert (tmp_path / "result.csv").stat().st_mode & 0o777 == 0o600
