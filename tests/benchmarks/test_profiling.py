from jaxts.benchmarks.profiling import summarize_events

EVENTS = [("add", 1.0), ("gemm", 6.0), ("MemcpyD2H", 4.0), ("add", 1.0)]


def test_kernel_totals_are_per_unit_and_exclude_copies():
    summary = summarize_events(EVENTS, unit_count=2)
    del summary["top_kernels"]
    assert summary == {"kernel_count": 1.5, "kernel_s": 4.0, "copy_count": 0.5, "copy_s": 2.0}


def test_top_kernels_are_sorted_by_total_time():
    assert summarize_events(EVENTS, unit_count=2)["top_kernels"] == [
        {"name": "gemm", "count": 0.5, "share": 0.75},
        {"name": "add", "count": 1.0, "share": 0.25},
    ]
