"""Run one specification in Python and in R, and say whether they agree."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from causal_parity.comparison import Comparison as Comparison
    from causal_parity.comparison import compare as compare
else:
    __getattr__, __dir__ = exports(__name__, {"comparison": ["Comparison", "compare"]})
    __all__ = __dir__()
