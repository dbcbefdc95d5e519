"""`jaxts benchmark`, with a mock machine and mock timings unless a test says otherwise."""

import json
from dataclasses import replace

import pytest
import yaml

from jaxts.benchmarks.cases import CASES
from jaxts.benchmarks.execution import resolve_options
from jaxts.benchmarks.harness import select_sides
from jaxts.benchmarks.machine import Machine
from jaxts.benchmarks.results import Side, summarize_case
from jaxts.benchmarks.selection import parse_selection
from jaxts.benchmarks.tables import describe_machine
from tests.tables import TINY_SCINET, make_sine_frame, write_table

CPU_MACHINE = Machine("Mock CPU", 2, None, None, has_onednn=True, peak_flops=1e9, versions={"torch": "9.9"})


@pytest.fixture(autouse=True)
def output_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxts.benchmarks.execution.measure_machine", lambda: CPU_MACHINE)
    return tmp_path / "runs" / "benchmark"


@pytest.fixture
def mock_timings(monkeypatch):
    """jaxts takes 1 s, eager PyTorch 4 s and any other form 2 s. The jaxts side of an ILI case fails."""

    def measure_cases(cases, options, peak_flops):
        for case in cases:
            sides = []
            for name in select_sides(case, options):
                timing = {"units": 1, "since_start": 9, "peak_bytes": 1, "device_peak_bytes": None}
                timing["seconds"] = {"jaxts": 1.0, "eager": 4.0}.get(name, 2.0)
                failure = "error" if name == "jaxts" and case.name.endswith("ili") else None
                sides.append(Side(name, timing, [timing], failure=failure))
            yield summarize_case(case, sides, peak_flops)

    monkeypatch.setattr("jaxts.benchmarks.execution.measure_cases", measure_cases)


def test_writes_table_json_and_chart_with_machine(command, mock_timings, output_directory, tmp_path):
    status, output, _ = command("benchmark", "btsf/train", "--json", "out.json")

    results = json.loads((tmp_path / "out.json").read_text())
    table = (output_directory / "table.md").read_text()
    assert status == 0
    assert [result["case"] for result in results] == ["btsf/train/short", "btsf/train/long"]
    assert {"jaxts_s", "torch_s", "ratio", "peak_share"} <= results[0].keys()
    assert results[0]["machine"]["versions"] == {"torch": "9.9"}
    assert table.startswith("Mock CPU, 2 cores")
    assert output.startswith(table)
    assert (output_directory / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("flags", "expected_form"), [([], "onednn"), (["--no-onednn"], "eager")])
def test_cpu_gets_onednn_by_default(command, mock_timings, output_directory, flags, expected_form):
    command("benchmark", "bert", *flags)
    (result,) = json.loads((output_directory / "results.json").read_text())
    assert result["torch_mode"] == expected_form


def test_gpu_gets_compile_without_onednn_by_default():
    machine = replace(CPU_MACHINE, jax_accelerator="Mock GPU", torch_accelerator="Mock GPU")
    options = resolve_options(machine, 1, use_compile=False, compile_seconds=60, together=False, onednn=None)
    assert (options.gpu, options.compile_seconds, options.onednn) == (True, 60, False)


def test_different_devices_are_reported():
    lines = describe_machine(replace(CPU_MACHINE, torch_accelerator="Mock GPU"))
    assert lines[-1] == "The devices differ: jaxts runs on the CPU, and PyTorch on the Mock GPU."


def test_failed_case_is_named_and_others_are_written(command, mock_timings, output_directory):
    exit_message, _, _ = command("benchmark", "timecma/train")

    results = json.loads((output_directory / "results.json").read_text())
    assert exit_message == "Error: these cases failed: timecma/train/ili."
    assert [result["case"] for result in results] == ["timecma/train/etth1", "timecma/train/fred"]


def test_missing_extra_is_one_error(command, monkeypatch):
    monkeypatch.setattr("jaxts.benchmarks.execution.find_spec", lambda name: None)
    expected_error = "Error: `jaxts benchmark` needs torch and transformers. Install jaxts with its `bench` extra.\n"
    assert command("benchmark") == (2, "", expected_error)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["scinet/trian"], "No case starts with 'scinet/trian'"), (["bert", "seed=1"], "'seed=1' needs a recipe")],
)
def test_invalid_argument_exits_with_status_2(command, arguments, expected_message):
    status, _, error = command("benchmark", *arguments)
    assert status == 2
    assert expected_message in error


def test_no_argument_selects_every_case():
    assert parse_selection([]).cases == CASES


def test_recipe_selects_no_case():
    assert parse_selection(["scinet/etth1_24", "seed=1"]) == ([], ["scinet/etth1_24"], ["seed=1"])


@pytest.mark.long
def test_recipe_is_timed_to_equal_loss_in_real_workers(command, output_directory, tmp_path):
    write_table(make_sine_frame(), tmp_path / "table.csv")
    recipe = {"data": {"source": "table.csv", "lookback": 14, "horizon": 4}, "model": TINY_SCINET}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))

    status, _, _ = command("benchmark", "recipe.yaml", "train.epochs=2", "--equal-loss", "--rounds=1", "--no-onednn")

    (result,) = json.loads((output_directory / "results.json").read_text())
    comparison = result["equal_loss"]
    assert status == 0
    assert result["case"] == "recipe.yaml train.epochs=2"
    assert comparison["loss"] == max(comparison["jaxts_best_loss"], comparison["torch_best_loss"])
