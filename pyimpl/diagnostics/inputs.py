"""The diagnostics' input, checked once for both paths."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.options import Range, conform

GAMMA = (1, 1.5, 2, 3, 4, 6)
Draws: TypeAlias = Annotated[int, Range(0, 1_000_000)]


def require_pairs(treated: Any, control: Any, gamma: Any) -> tuple[Floats, Floats]:
    """The two arms' outcomes as two rows, and the levels of hidden bias."""
    levels = conform(np.atleast_1d(gamma), tuple[Annotated[float, Range(1)], ...], "gamma")
    try:
        outcomes = np.array([treated, control], dtype=np.float64)
    except (TypeError, ValueError):
        outcomes = np.empty(0)
    if outcomes.ndim != 2 or not outcomes.size or not np.isfinite(outcomes).all():
        raise InputError("treated and control must hold one finite outcome each for every pair.")
    return outcomes, np.array(levels)
