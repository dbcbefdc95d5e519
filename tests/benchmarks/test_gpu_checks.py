import json

from benchmarks.gpu_checks.parity import parse_junit_report
from benchmarks.gpu_checks.recording import record_stage

ENVIRONMENT = {"device": "mock"}


def test_record_is_written_before_stage_continues(tmp_path):
    output_path = tmp_path / "stage.json"

    def run_stage():
        yield {"index": 0}
        yield {"records_on_disk": json.loads(output_path.read_text())["records"]}

    assert record_stage(run_stage, ENVIRONMENT, output_path)
    assert json.loads(output_path.read_text())["records"][1] == {"records_on_disk": [{"index": 0}]}


def test_exception_in_stage_preserves_earlier_records(tmp_path):
    output_path = tmp_path / "stage.json"

    def run_stage():
        yield {"index": 0}
        raise RuntimeError("out of memory")

    assert not record_stage(run_stage, ENVIRONMENT, output_path)
    expected = {"environment": ENVIRONMENT, "complete": False, "records": [{"index": 0}]}
    assert json.loads(output_path.read_text()) == expected


def test_failed_record_fails_stage(tmp_path):
    assert not record_stage(lambda: iter([{"failed": True}, {}]), ENVIRONMENT, tmp_path / "stage.json")


def test_junit_report_distinguishes_passed_skipped_and_failed_tests():
    report = """<testsuites><testsuite>
        <testcase classname="module" name="d"><error/></testcase>
        <testcase classname="module" name="a"/>
        <testcase classname="module" name="b"><skipped/></testcase>
        <testcase classname="module" name="c"><failure/></testcase>
    </testsuite></testsuites>"""
    assert parse_junit_report(report) == [
        {"test": "module::a", "skipped": False, "failed": False},
        {"test": "module::b", "skipped": True, "failed": False},
        {"test": "module::c", "skipped": False, "failed": True},
        {"test": "module::d", "skipped": False, "failed": True},
    ]
