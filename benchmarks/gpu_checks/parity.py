"""Runs `tests/parity` on JAX's default device."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import ROOT_DIRECTORY
from benchmarks.gpu_checks.recording import Record

_MAX_WORKER_COUNT = 12
_TEST_TIMEOUT_SECONDS = 180


def run_parity_tests() -> Iterator[Record]:
    """Yield the outcome of each test. pytest prints the tracebacks."""
    worker_count = min(_MAX_WORKER_COUNT, os.cpu_count() or 1)
    # Unless XLA_FLAGS is set, the tests turn off the optimizations that the product runs with.
    environment = {"XLA_FLAGS": "", **os.environ, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        report_path = Path(directory, "report.xml")
        command = [sys.executable, "-m", "pytest", "tests/parity", "--quiet", "--tb=short"]
        command += [f"--numprocesses={worker_count}", "--dist=worksteal", f"--timeout={_TEST_TIMEOUT_SECONDS}"]
        process = subprocess.run([*command, f"--junitxml={report_path}"], env=environment, cwd=ROOT_DIRECTORY)
        yield from parse_junit_report(report_path.read_text(encoding="utf-8"))
    process.check_returncode()


def parse_junit_report(report: str) -> list[Record]:
    """Return the name and the outcome of each test in the JUnit XML `report`, sorted by name."""
    records: list[Record] = []
    for test in ElementTree.fromstring(report).iter("testcase"):
        tags = {child.tag for child in test}
        records.append(
            {
                "test": f"{test.get('classname')}::{test.get('name')}",
                "skipped": "skipped" in tags,
                "failed": bool(tags & {"failure", "error"}),
            }
        )
    return sorted(records, key=lambda record: record["test"])
