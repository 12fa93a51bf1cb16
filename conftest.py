"""Options and markers that both test suites share."""

import signal
from collections import Counter
from functools import cache

import pytest

import rbridge
from parity_tests import table


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="rewrite R's recorded results")
    parser.addoption("--require-r", action="store_true", help="fail whatever cannot run live R")
    parser.addoption("--parity-table", action="store_true", help="rewrite docs/parity-table.md")
    parser.addoption("--recorded", action="store_true", help="act as if R were not installed")


def pytest_configure():
    # A run in the background inherits an ignored Ctrl-C, and the tests that send one would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def why_unavailable(packages):
    try:
        absent = [name for name, version in rbridge.versions(packages).items() if not version]
    except rbridge.RError as error:
        return str(error)
    return f"R lacks {', '.join(absent)}." if absent else ""


@pytest.fixture(scope="session")
def r_lacks(pytestconfig):
    """Why these R packages cannot run live, or nothing if they can."""

    def reason(*packages):
        why = "--recorded was given." if pytestconfig.option.recorded else why_unavailable(packages)
        if why and (pytestconfig.option.require_r or pytestconfig.option.record):
            pytest.fail(f"Live R is required. {why}", pytrace=False)
        return why

    return reason


@pytest.fixture(autouse=True)
def skip_without_r(request, r_lacks):
    for marker in request.node.iter_markers("r"):
        if why := r_lacks(*marker.args):
            pytest.skip(why)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    reports = [report for group in terminalreporter.stats.values() for report in group]
    finished = [report for report in reports if getattr(report, "when", "") == "teardown"]
    facts = [dict(report.user_properties) for report in finished]
    counts = Counter(fact["r"] for fact in facts if "r" in fact)
    if counts:
        live, recorded = counts["live"], counts["recorded"]
        terminalreporter.write_line(f"Parity cases: {live} against live R, {recorded} recorded.")
    if config.option.parity_table and exitstatus == 0:
        table.write([row for fact in facts for row in fact.get("parity", [])])
    for why in sorted({fact["why"] for fact in facts if "why" in fact}):
        terminalreporter.write_line(f"Recorded results were used: {why}")
