"""Checks on the assumptions behind an estimate."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from pyimpl.diagnostics.balance_table import balance as balance
    from pyimpl.diagnostics.confounding import Sensitivity as Sensitivity
    from pyimpl.diagnostics.confounding import sensitivity as sensitivity
    from pyimpl.diagnostics.love import love_plot as love_plot
    from pyimpl.diagnostics.rosenbaum import rosenbaum_bounds as rosenbaum_bounds
    from pyimpl.diagnostics.support import Overlap as Overlap
    from pyimpl.diagnostics.support import overlap as overlap
else:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "balance_table": ["balance"],
            "confounding": ["sensitivity", "Sensitivity"],
            "love": ["love_plot"],
            "rosenbaum": ["rosenbaum_bounds"],
            "support": ["overlap", "Overlap"],
        },
    )
    __all__ = __dir__()
