import math

from jaxts.benchmarks.case import Case
from jaxts.benchmarks.results import Side, compare_time_to_loss, summarize_case

MOCK_CASE = Case("mock/case", build_jaxts_work=None, build_torch_work=None, count_flops=lambda: 1.0)


def make_side(name, *durations):
    shared_fields = {"units": 1, "since_start": 100.0, "peak_bytes": 1, "device_peak_bytes": 1}
    timings = [shared_fields | {"seconds": seconds} for seconds in durations]
    return Side(name, timings[0], timings)


def test_ratio_uses_median_of_fastest_torch_form():
    sides = [make_side("jaxts", 2.0), make_side("eager", 20.0), make_side("captured", 1.0, 6.0, 50.0)]
    assert summarize_case(MOCK_CASE, sides, peak_flops=1.0)["ratio"] == 3.0


def test_ratio_counts_float16_forms():
    sides = [make_side("jaxts", 2.0), make_side("eager", 4.0), make_side("float16_compiled", 1.0)]
    assert summarize_case(MOCK_CASE, sides, peak_flops=1.0)["ratio"] == 0.5


def test_failed_jaxts_side_leaves_torch_time_without_ratio():
    result = summarize_case(MOCK_CASE, [Side("jaxts", failure="error"), make_side("eager", 4.0)], peak_flops=1.0)
    assert result["eager_s"] == 4.0
    assert "ratio" not in result


def test_time_to_equal_loss_is_first_time_at_worse_of_best_losses():
    jaxts_side = Side("jaxts", history=[(5.0, 0.9), (6.0, 0.45), (7.0, 0.3)])
    torch_side = Side("eager", history=[(10.0, 0.8), (20.0, 0.6), (30.0, 0.5), (40.0, 0.55)])

    comparison = compare_time_to_loss(jaxts_side, [torch_side])

    expected = {"loss": 0.5, "jaxts_s": 6.0, "jaxts_epoch": 2, "torch_s": 30.0, "torch_epoch": 3, "ratio": 5.0}
    assert {key: comparison[key] for key in expected} == expected


def test_time_to_equal_loss_uses_torch_form_with_lowest_ratio():
    torch_sides = [Side("eager", history=[(8.0, 0.4)]), Side("captured", history=[(1.0, 0.5)])]
    assert compare_time_to_loss(Side("jaxts", history=[(2.0, 0.3)]), torch_sides)["torch_mode"] == "captured"


def test_diverged_torch_run_has_no_time_to_equal_loss():
    diverged_side = Side("eager", history=[(1.0, math.nan)])
    assert compare_time_to_loss(Side("jaxts", history=[(2.0, 0.3)]), [diverged_side]) is None
