"""Every R call of a parity case is live where R can run it, and replayed where it cannot."""

import pytest

from parity_tests import cases, table
from parity_tests.recording import Recording
from rbridge import worker


@pytest.fixture(autouse=True)
def rows_for_the_table(request):
    cases.PASSED.clear()
    yield
    rows = [row for comparison in cases.PASSED for row in table.rows_of(comparison)]
    request.node.user_properties.append(("parity", rows))


@pytest.fixture(autouse=True)
def recording(request, monkeypatch, r_lacks):
    if request.node.get_closest_marker("r"):  # live only: skipped without R, and never recorded
        request.node.user_properties.append(("r", "live"))
        yield None
        return
    portable = not request.node.get_closest_marker("platform_dependent")
    case = Recording(request.node, worker.run, r_lacks, request.config.option.record, portable)
    monkeypatch.setattr(worker, "run", case.run)
    yield case
    case.finish()
