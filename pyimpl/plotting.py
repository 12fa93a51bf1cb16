"""The one place that imports matplotlib, which is optional and slow to load."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyimpl.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot", "A plot")
    new: Axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    return new


def literal(label: object) -> str:
    """A user's name as a plot label: matplotlib would read text between dollar signs as TeX."""
    return str(label).replace("$", r"\$")
