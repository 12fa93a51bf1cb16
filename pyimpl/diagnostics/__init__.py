"""Checks on the assumptions behind an estimate."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from pyimpl.diagnostics.balance_table import balance as balance
    from pyimpl.diagnostics.love import love_plot as love_plot
    from pyimpl.diagnostics.rosenbaum import rosenbaum_bounds as rosenbaum_bounds
else:
    __getattr__, __dir__ = exports(
        __name__,
        {"balance_table": ["balance"], "love": ["love_plot"], "rosenbaum": ["rosenbaum_bounds"]},
    )
    __all__ = __dir__()
