import pytest

from benchmarks.gpu_checks.recording import record_stage
from benchmarks.gpu_tables import PAGE_PATH, RESULTS_DIRECTORY, build_tables, update_page
from jaxts.benchmarks.cases import find_cases
from jaxts.benchmarks.profiling import summarize_events
from jaxts.benchmarks.results import Side, summarize_case

ENVIRONMENT = dict.fromkeys(["device", "driver", "cpu_count", "python", "jax", "flax", "torch", "transformers"], "mock")


def make_side(name, seconds):
    timing = {"seconds": seconds, "units": 1, "since_start": 9.0, "peak_bytes": 1, "device_peak_bytes": 5e8}
    return Side(name, timing, [timing])


@pytest.fixture
def tables(tmp_path):
    (case,) = find_cases(["scinet/train/etth1_24"])
    sides = [make_side("jaxts", 1e-3), make_side("eager", 2.0), make_side("captured", 5e-4)]
    sides.append(Side("compiled", failure="timeout"))
    record = summarize_case(case, sides, peak_flops=case.count_flops() / 1e-4)
    record["profile"] = summarize_events([("gemm", 6e-4), ("add", 2e-4)], unit_count=1)
    record_stage(lambda: iter([record]), ENVIRONMENT, tmp_path / "cases.json")
    return build_tables(tmp_path)


def test_case_row_shows_absent_form_and_marks_ratio_below_one(tables):
    expected = "| `scinet/train/etth1_24` | 1 ms | 2 s | timeout | 500 µs |  | **0.50x** | 10.0% | 0.50, 0.50 |"
    assert tables["cases"].splitlines()[-1] == expected


def test_profile_row_shows_costliest_kernel(tables):
    assert tables["profiles"].splitlines()[-1] == "| `scinet/train/etth1_24` | 2 | 800 µs | 80% | `gemm` | 75% |"


def test_stage_without_results_is_reported_as_not_measured(tables):
    assert tables["commands"] == "Not measured."


def test_speed_page_matches_committed_results():
    page = PAGE_PATH.read_text(encoding="utf-8")
    assert update_page(page, build_tables(RESULTS_DIRECTORY)) == page, "Run `python -m benchmarks.gpu_tables`."


def test_update_page_replaces_only_the_named_table():
    other_block = "<!-- table: second -->\nunchanged\n<!-- end -->"
    page = f"intro\n<!-- table: first -->\nstale\n<!-- end -->\n{other_block}"
    expected = f"intro\n<!-- table: first -->\n\n| new |\n\n<!-- end -->\n{other_block}"
    assert update_page(page, {"first": "| new |"}) == expected


def test_update_page_rejects_page_without_markers():
    with pytest.raises(ValueError, match="0 blocks that start with <!-- table: cases -->"):
        update_page("text", {"cases": "| new |"})
