import subprocess
import sys

import pytest

from jaxts.benchmarks.case import Case
from jaxts.benchmarks.cases import find_cases
from jaxts.benchmarks.harness import TimingOptions, measure_cases, select_sides

GPU_OPTIONS = TimingOptions(compile_seconds=100, gpu=True)


def test_case_reports_both_sides_and_compute_lower_bound():
    options = TimingOptions(round_count=1, compile_seconds=1e-3, together=True)

    (result,) = measure_cases(find_cases(["scinet/train/etth1_24"]), options, peak_flops=1e9)

    assert result["absent"] == {"compiled": "timeout"}
    assert result["ratio"] == result["torch_s"] / result["jaxts_s"]
    # Three levels with 4 * 26, 8 * 14 and 16 * 8 hidden steps, and the decoder.
    multiplication_count = 196 * (5 * (104 + 112 + 128) + 3 * 3 * 96) + 48 * 24 * 7
    assert result["peak_share"] * result["jaxts_s"] == pytest.approx(6 * 8 * multiplication_count / 1e9)


def test_workers_that_exit_are_recorded_as_absent():
    unknown_case = Case("mock/case", build_jaxts_work=None, build_torch_work=None, count_flops=None)
    (result,) = measure_cases([unknown_case], TimingOptions(round_count=1), peak_flops=1.0)
    assert result["absent"] == {"jaxts": "error", "eager": "error"}


@pytest.mark.parametrize(
    ("prefix", "expected_forms"),
    [
        ("scinet/train/etth1_24", ["eager", "compiled", "captured"]),
        ("scinet/run", ["eager", "compiled", "captured"]),
        ("time2vec", ["eager", "compiled"]),
        ("gpt2/embed/ili", ["eager", "compiled", "float16", "float16_compiled", "float16_captured"]),
        ("bert", ["eager", "compiled", "float16", "float16_compiled", "float16_captured"]),
    ],
)
def test_gpu_gets_every_applicable_torch_form(prefix, expected_forms):
    (case,) = find_cases([prefix])
    assert select_sides(case, GPU_OPTIONS) == ["jaxts", *expected_forms]


def test_harness_and_cases_import_neither_framework():
    program = "import sys, jaxts.benchmarks.execution; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"jax", "torch"}.isdisjoint(module_names)
