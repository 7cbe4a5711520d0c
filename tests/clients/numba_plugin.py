"""A pytest plugin for numba-cuda's tests: the fixture that its wheel lacks, and a record of each process's results."""

import json
import os
import sys
from pathlib import Path

import pytest
import witness

outcomes = {}
SEVERITY = ("passed", "xfailed", "skipped", "failed")


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False


def note(report):
    """A test's phases and subtests count as the worst of them. A skipped subtest is an entry of its own."""
    outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
    name = report.nodeid
    if hasattr(report, "context") and report.skipped:
        name += f" (subtest: {report.longrepr[2]})"
    if SEVERITY.index(outcome) >= SEVERITY.index(outcomes.get(name, ("passed",))[0]):
        outcomes[name] = outcome, report.longreprtext


def pytest_runtest_logreport(report):
    note(report)


def pytest_collectreport(report):
    if not report.passed:
        note(report)


def pytest_sessionfinish(session):
    record = {
        "outcomes": {} if hasattr(session.config, "workerinput") else outcomes,
        "reference": witness.reference_files(),
        "bindings": getattr(sys.modules.get("cuda.bindings"), "__name__", None),
    }
    Path(os.environ["NUMBA_SUITE_RESULTS"], f"{os.getpid()}.json").write_text(json.dumps(record))
