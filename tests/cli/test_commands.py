import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxts.runs.recipes import list_recipes
from tests.files import require_data_file
from tests.tables import make_sine_frame, make_small_config, write_table

ROOT = Path(__file__).parents[2]
QUICK = ("--horizon", 4, "model.scinet.levels=1", "train.epochs=2")


def python(*arguments, cwd=ROOT):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=True
    ).stdout


def test_a_recipe_trains_on_etth1_and_scores_every_test_window(tmp_path):
    require_data_file("forecasting/ETTh1.csv")
    python("train.py", "scinet/etth1_24", "train.epochs=1", "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test"]["windows"] == 2857
    assert metrics["validation"]["mse"] < metrics["baselines"]["linear"]["validation"]["mse"]


@pytest.mark.parametrize("columns", [1, 3, 129])
def test_one_command_forecasts_any_number_of_columns(columns, command, tmp_path):
    status, output, _ = command(
        "forecast", write_table(make_sine_frame(150, columns), tmp_path / "t.csv"), *QUICK, "--out", tmp_path / "run"
    )
    assert (status, "Validation data chose" in output) == (0, True)
    forecast, truth = pd.read_csv(tmp_path / "run" / "forecast.csv"), make_sine_frame(154, columns, noise=0)[150:]
    np.testing.assert_allclose(forecast["forecast"], truth.iloc[:, 1:].to_numpy().T.ravel(), atol=0.3)


def test_a_model_reloaded_in_a_new_process_gives_the_same_forecast_from_shuffled_columns(command, tmp_path):
    frame = make_sine_frame(150, 3)
    command("forecast", write_table(frame, tmp_path / "t.csv"), *QUICK, "--level", "70,90", "--out", tmp_path / "run")
    (tmp_path / "t.csv").unlink()
    moved, shuffled = (
        (tmp_path / "run").rename(tmp_path / "moved"),
        write_table(frame[["c2", "date", "c0", "c1"]], tmp_path / "s.csv"),
    )
    printed = python("-m", "jaxts", "predict", moved, shuffled, "--level", 70, "--level", 90)
    assert printed == (moved / "forecast.csv").read_text()

    status, _, errors = command("predict", moved, shuffled, "--out", shuffled)
    assert (status, "would be lost" in errors) == (2, True)
    assert command("predict", moved, "--out", tmp_path / "new.csv")[0] == 0
    assert pd.read_csv(tmp_path / "new.csv")["forecast"].equals(pd.read_csv(io.StringIO(printed))["forecast"])


def test_headers_stay_text_in_the_report_and_the_csv(command, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", r"$\nonsense{$", "<b>price"]
    frame = make_sine_frame(channels=4).set_axis(["date", *names], axis=1)
    arguments = "--horizon", 2, "--model", "linear", "--past", names[3], "--out", tmp_path / "run"
    assert command("forecast", write_table(frame, tmp_path / "<i>.csv"), *arguments)[0] == 0
    report = (tmp_path / "run" / "report.html").read_text()
    assert not any(tag in report for tag in ("<script>alert", "<b>price", "<i>"))
    assert "&lt;b&gt;price" in report
    assert list(pd.read_csv(tmp_path / "run" / "forecast.csv")["target"].unique()) == [names[0], "'=1+1", names[2]]


def test_without_out_a_changed_table_gets_a_new_folder_and_its_configuration_trains_again(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for rows in (100, 100, 101):
        assert (
            command(
                "forecast",
                write_table(make_sine_frame(rows), tmp_path / "sales.csv"),
                "--horizon",
                2,
                "--model",
                "linear",
            )[0]
            == 0
        )
    assert sorted(path.name for path in Path("runs").iterdir()) == ["sales", "sales-2"]
    assert command("train", "runs/sales-2/config.yaml", "--out", "again")[0] == 0
    assert Path("again/forecast.csv").read_text() == Path("runs/sales-2/forecast.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train small.yaml train.epcohs=1", "Did you mean train.epochs"),
        ("train scinet/etth1_25", "Did you mean scinet/etth1_24"),
        ("train small.yaml data.source=absent.csv", "absent.csv"),
        ("train small.yaml data.source=etth9", "named data set"),
        ("train small.yaml data.lookback=250", "too short"),
        ("train small.yaml train.learning_rate=1e30", "diverged"),
        ("train small.yaml --out table.csv", "table.csv"),
        ("embed small.yaml", "reads no embeddings"),
        ("forecast table.csv", "--horizon"),
        ("forecast table.csv --horizon 200", "too short"),
        ("forecast table.csv --horizon 2 --target c9", "no numeric column 'c9'"),
        ("forecast table.csv --horizon 2 --future c1", "needs 'c1' from 2021-10-31"),
        ("forecast table.csv --horizon 2 --level 0.8", "percentage"),
        ("forecast empty.csv --horizon 2", "empty"),
        ("forecast words.csv --horizon 2", "num"),
        ("predict .", "no saved model"),
        ("inspect table.csv --date-order first", "date_order='first'"),
    ],
)
def test_a_mistake_ends_in_one_line_and_status_two(arguments, cause, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.yaml").write_text(make_small_config(write_table(make_sine_frame(), Path("table.csv"))).to_yaml())
    Path("empty.csv").touch()
    Path("words.csv").write_text("name,colour\nfig,green\nplum,blue\n")
    status, output, errors = command(*arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_inspect_says_what_was_understood(command, tmp_path):
    (tmp_path / "t.csv").write_text(
        "Sales report\nday;sold\n13.01.2024;1,5\n14.01.2024;-200\n15.01.2024;2\n16.01.2024;3\n18.01.2024;4\n"
    )
    summary = json.loads(command("inspect", tmp_path / "t.csv", "--json", "--missing", -200)[1])
    assert (summary["rows"], summary["start"]) == (6, "2024-01-13")
    assert summary["targets"] == {"sold": {"first": 1.5, "missing": 2}}
    assert "one every day\nfrom 2024-01-13 to 2024-01-18" in command("inspect", tmp_path / "t.csv")[1]


def test_names_are_printed_whatever_the_terminals_encoding(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    table = write_table(make_sine_frame(20).rename(columns={"c0": "売上"}), tmp_path / "t.csv")
    assert "売上" in python("-m", "jaxts", "inspect", table)


def test_help_needs_no_heavy_import():
    loaded = python("-c", "import sys, jaxts.cli; print(*sys.modules)").split()
    assert not {"jax", "pandas", "numpy", "matplotlib"} & set(loaded)


def test_a_wheel_carries_the_recipes_and_the_report(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site" / "jaxts" / "reports" / "templates" / "page.html").is_file()
    program = "from jaxts.runs.recipes import *; print(RECIPE_DIRECTORY, *list_recipes(), sep='\\n')"
    folder, *names = python("-c", program, cwd=tmp_path / "site").splitlines()
    assert (Path(folder).resolve(), names) == (tmp_path.resolve() / "site" / "jaxts" / "configs", list_recipes())
