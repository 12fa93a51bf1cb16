"""Run one specification in Python and in R, and say whether they agree."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from causal_parity.comparison import Comparison as Comparison
    from causal_parity.comparison import compare as compare
    from causal_parity.files import read as read
    from causal_parity.migration import Migration as Migration
    from causal_parity.migration import migrate as migrate
    from causal_parity.reports.page import report as report
    from causal_parity.reports.tables import Table as Table
    from causal_parity.reports.tables import table as table
    from causal_parity.studies import Study as Study
    from causal_parity.studies import StudyResult as StudyResult
else:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "comparison": ["Comparison", "compare"],
            "files": ["read"],
            "migration": ["Migration", "migrate"],
            "reports.page": ["report"],
            "reports.tables": ["Table", "table"],
            "studies": ["Study", "StudyResult"],
        },
    )
    __all__ = __dir__()
