import json
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import jaxts
from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config
from jaxts.runs.execution import run_config
from jaxts.runs.storage import read_stored_model
from jaxts.training.step_loop import compile_train_steps
from tests.scale.processes import build_two_process_commands, run_processes, start_processes, wait_until
from tests.tables import make_sine_frame, make_small_config, write_table

NAME_WITH_MARKUP = "[a_b] 50% & $x^2$ #{~}\\|<b>"
VARIANTS = {
    "base": {},
    NAME_WITH_MARKUP: {"train.learning_rate": 1e-3, "train.weight_decay": 0.1},
    "=invalid": {"data.lookback": 999},
}


def make_sweep_keys(directory, **keys):
    """Write a table and a base configuration to `directory`, and return a sweep of two seeds with `keys`."""
    table_path = write_table(make_sine_frame(), directory / "table.csv")
    config = make_small_config(table_path, "train.epochs=2", "train.steps_per_epoch=10")
    (directory / "base.yaml").write_text(config.to_yaml())
    return {"base": str(directory / "base.yaml"), "seeds": [0, 1]} | keys


def write_sweep_file(directory, **keys):
    path = directory / "sweep.yaml"
    path.write_text(yaml.safe_dump(make_sweep_keys(directory, **keys)))
    return path


def stub_report_writer(monkeypatch):
    """Write empty reports, since plotting takes most of a small run's time."""
    monkeypatch.setattr("jaxts.reports.page.write_report", lambda directory: (directory / "report.html").touch())


def assert_matches_standalone_run(run_directory):
    expected, _ = run_config(load_config(run_directory / "config.yaml"), None, quiet=True)
    assert jaxts.load(run_directory).metrics["test"] == pytest.approx(expected.metrics["test"], rel=1e-4)
    variables = read_stored_model(run_directory).arrays["variables"]
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), variables, expected.predictor.variables)


def get_run_directory(sweep, row):
    return Path(sweep.results["folder"][row])


@pytest.fixture(autouse=True)
def empty_reports(monkeypatch):
    """Module-scoped fixtures are set up before this one, so it does not apply to them."""
    stub_report_writer(monkeypatch)


@pytest.fixture(scope="module")
def sweep_keys(tmp_path_factory):
    return make_sweep_keys(tmp_path_factory.mktemp("sweep"), variants=VARIANTS)


@pytest.fixture(scope="module")
def sweep(sweep_keys):
    return jaxts.sweep(sweep_keys, Path(sweep_keys["base"]).with_name("sweep"))


@pytest.fixture(scope="module")
def sweep_directory(sweep, sweep_keys):
    return Path(sweep_keys["base"]).with_name("sweep")


@pytest.fixture(scope="module")
def vectorized_sweep(tmp_path_factory):
    """A sweep of four runs in one group, and the number of training programs that it created."""
    directory = tmp_path_factory.mktemp("vectorized")
    variants = {"long": {"train.epochs": 3, "train.learning_rate": 3e-3}, "short": {}}
    compile_train_steps.cache_clear()
    with pytest.MonkeyPatch.context() as monkeypatch:
        stub_report_writer(monkeypatch)
        sweep = jaxts.sweep(make_sweep_keys(directory, variants=variants, group=4), directory / "sweep")
    return sweep, compile_train_steps.cache_info().currsize


@pytest.fixture(scope="module")
def completed_search(tmp_path_factory):
    """The keys, the directory and the comparison table of a search."""
    directory = tmp_path_factory.mktemp("search")
    search = {"trials": 5, "space": {"model.ridge.strength": {"low": 1e-3, "high": 1e2, "log": True}}}
    keys = make_sweep_keys(directory, search=search, overrides={"model": "linear", "model.ridge.strength": 50})
    with pytest.MonkeyPatch.context() as monkeypatch:
        stub_report_writer(monkeypatch)
        return keys, directory / "sweep", jaxts.sweep(keys, directory / "sweep").table


def test_results_file_has_row_for_each_run(sweep_directory):
    results = pd.read_csv(sweep_directory / "results.csv")
    assert list(results.columns[:4]) == ["variant", "seed", "status", "test_mse"]
    assert results["status"].tolist() == ["ok"] * 4 + ["failed"] * 2
    assert results["test_mse"].nunique() == 4


def test_failed_variant_is_reported_with_its_error(sweep, sweep_directory):
    failed_run = pd.read_csv(sweep_directory / "results.csv").iloc[5]
    assert failed_run["variant"] == "'=invalid"
    assert "too short" in failed_run["error"]
    assert "| =invalid | 2 failed |" in sweep.markdown()


def test_markdown_includes_baseline(sweep):
    assert "linear (baseline)" in sweep.markdown()


def test_plot_is_written_as_png(sweep_directory):
    assert (sweep_directory / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_sweep_run_matches_standalone_run(sweep):
    assert_matches_standalone_run(get_run_directory(sweep, 3))


def test_sweep_run_has_report(sweep):
    assert "data:image/png" in (get_run_directory(sweep, 3) / "report.html").read_text()


def test_table_statistics_are_paired_by_seed(sweep):
    reference_scores, variant_scores = sweep.results["test_mse"].to_numpy()[:4].reshape(2, 2)
    expected_interval = stats.ttest_rel(variant_scores, reference_scores).confidence_interval()
    row = sweep.table.iloc[1]
    assert row["low"] == pytest.approx(expected_interval.low)
    assert row["high"] == pytest.approx(expected_interval.high)
    assert row["deviation"] == pytest.approx(variant_scores.std(ddof=1))


def test_origin_errors_sum_to_test_mse(sweep):
    errors = pd.read_parquet(get_run_directory(sweep, 0) / "errors.parquet")
    assert len(errors) == 57
    assert errors["squared"].sum() / errors["count"].sum() == pytest.approx(sweep.results["test_mse"][0])


def test_holm_correction_preserves_single_p_value(sweep):
    row = sweep.table.iloc[1]
    assert 0 < row["p"] < 1
    assert row["p_holm"] == row["p"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(sweep, sweep_directory, tmp_path):
    minimal_path = tmp_path / "minimal.tex"
    minimal_path.write_text(f"\\documentclass{{article}}\\begin{{document}}\n{sweep.latex()}\\end{{document}}")
    for path in (sweep_directory / "document.tex", minimal_path):
        process = subprocess.run(["pdflatex", "-halt-on-error", path], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout


def test_latex_escapes_variant_names(sweep):
    assert r"{[}a\_b{]} 50\% \& \$x\textasciicircum{}2\$ \#\{\textasciitilde{}\}\textbackslash{}" in sweep.latex()


def test_markdown_escapes_variant_names(sweep):
    assert r"| \[a\_b\] 50% \& \$x^2\$ #{\~}\\\|\<b> |" in sweep.markdown()


def test_extended_sweep_executes_only_new_runs(sweep_keys, sweep_directory, tmp_path):
    directory = shutil.copytree(sweep_directory, tmp_path / "sweep")
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("runs/*/*/metrics.json")}
    extended_keys = sweep_keys | {"seeds": [0, 2], "variants": {"base": {}, "new": {"train.decay": 0.5}}}
    results = jaxts.sweep(extended_keys, directory).results
    assert results["status"].tolist() == ["ok"] * 4
    assert len(list(directory.glob("runs/*/*/metrics.json"))) == len(modification_times) + 3
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times


def test_changed_variant_is_rejected(sweep_keys, sweep_directory, tmp_path):
    directory = shutil.copytree(sweep_directory, tmp_path / "sweep")
    with pytest.raises(JaxtsError, match=r"train.epochs=2, not 3.*'base'"):
        jaxts.sweep(sweep_keys, directory, overrides={"train.epochs": 3})


def test_vectorized_runs_share_one_program(vectorized_sweep):
    _, program_count = vectorized_sweep
    assert program_count == 2  # The vectorized program, and the one that is traced for the cost estimate.


def test_vectorized_runs_stop_independently(vectorized_sweep):
    sweep, _ = vectorized_sweep
    assert sweep.results["epochs"].tolist() == [3, 3, 2, 2]


@pytest.mark.parametrize("row", [1, 2], ids=["long", "short"])
def test_vectorized_run_matches_standalone_run(vectorized_sweep, row):
    sweep, _ = vectorized_sweep
    assert_matches_standalone_run(get_run_directory(sweep, row))


def test_run_and_sweep_of_one_recipe_have_separate_default_directories(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = make_sweep_keys(tmp_path)["base"]
    assert command("train", recipe)[0] == 0
    assert command("sweep", recipe, "seeds=[3]")[0] == 0
    assert Path("runs/base/run.json").exists()
    assert pd.read_csv("runs/base-seeds/results.csv").query("status == 'ok'")["seed"].tolist() == [3]


def test_unknown_key_is_rejected_before_training(command, tmp_path):
    sweep_path = write_sweep_file(tmp_path, grid={"train.epochs": [1], "model.levls": [1]})
    status, _, errors = command("sweep", sweep_path, "--out", tmp_path / "sweep")
    assert status == 2
    assert "Did you mean model.levels" in errors
    assert not (tmp_path / "sweep").exists()


def test_search_records_trials_without_test_metrics(completed_search):
    _, directory, _ = completed_search
    trials = pd.read_csv(directory / "trials.csv")
    assert len(trials) == 5
    assert [column for column in trials.columns if "test" in column] == []


def test_search_selects_trial_with_lowest_validation_error(completed_search):
    _, directory, table = completed_search
    trials = pd.read_csv(directory / "trials.csv")
    assert table["variant"][:2].tolist() == ["base", trials["variant"][trials["validation"].idxmin()]]
    assert table["validation"][1] < table["validation"][0]


def test_resumed_search_gives_same_table(completed_search):
    keys, directory, expected_table = completed_search
    assert jaxts.sweep(keys, directory).table.equals(expected_table)


@pytest.mark.long
def test_killed_sweep_resumes_on_two_processes(tmp_path):
    directory = tmp_path / "sweep"
    arguments = ["sweep", write_sweep_file(tmp_path, seeds=[0, 1, 2]), "--out", directory]
    with start_processes(["jaxts", *arguments]) as processes:
        wait_until(lambda: (directory / "runs/base/seed-1/checkpoints/20").exists(), processes)
    primary_output, secondary_output = run_processes(*build_two_process_commands(*arguments))
    assert "2 of 3 runs to do" in primary_output
    assert "seed 1: ok" in primary_output
    assert "seed 2: ok" in secondary_output
    assert "MSE" not in secondary_output
    assert json.loads((directory / "runs/base/seed-1/metrics.json").read_text())["resumed_from_step"] == 20
    assert pd.read_csv(directory / "results.csv")["status"].tolist() == ["ok"] * 3
