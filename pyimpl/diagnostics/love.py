"""The love plot: each covariate's standardised difference, before and after."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyimpl import plotting
from pyimpl.errors import InputError
from pyimpl.options import Positive, conform

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def love_plot(
    table: pd.DataFrame, *, threshold: float | None = 0.1, ax: Axes | None = None
) -> Axes:
    """Plot a balance table, worst covariate first, with lines at ± `threshold`."""
    if not isinstance(table, pd.DataFrame) or "std_diff" not in table or table.index.nlevels != 2:
        raise InputError("love_plot takes a balance table, such as result.balance().")
    threshold = conform(threshold, Positive | None, "threshold")
    samples = table.index.unique("sample")
    # A covariate that is constant among the treated has only the pooled difference.
    gaps = table["std_diff"].where(np.isfinite(table["std_diff"]), table["std_diff_pooled"])
    names = gaps.loc[samples[0]].abs().sort_values(kind="stable").index
    ax = plotting.axes(ax, (6.4, 1.4 + 0.3 * len(names)))
    for sample in samples:
        fill = "none" if sample == "before" else "full"
        ax.plot(gaps.loc[sample][names], range(len(names)), "o", fillstyle=fill, label=sample)
    ax.axvline(0, color="black", linewidth=0.8)
    for line in () if threshold is None else (-threshold, threshold):
        ax.axvline(line, color="grey", linewidth=0.8, linestyle="--")
    ax.set_yticks(range(len(names)), [plotting.literal(name) for name in names])
    ax.set_xlabel("Standardised difference, treated − control")
    ax.grid(axis="y", alpha=0.3)
    ax.legend()
    return ax
