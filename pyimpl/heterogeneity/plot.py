"""The effect against a covariate."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyimpl import columns, plotting
from pyimpl.heterogeneity.averages import column_groups, group_effects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pyimpl.varying import RowEffects

MAX_POINTS = 5_000


def plot_effects(
    result: "RowEffects",
    covariate: Hashable,
    *,
    groups: bool | int = False,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Row effects against a column, with the method's intervals and the average effect.

    `groups` adds the averages of `group_effects`: True for its usual groups, or their number.
    At most 5,000 rows are drawn, evenly spread over the column's order.
    """
    n_groups = None if isinstance(groups, bool) else groups
    codes, labels = column_groups(result.data, covariate, n_groups)
    is_numeric = columns.holds_numbers(result.data.frame[covariate])
    x = result.data.column(covariate) if is_numeric else codes.astype(float)
    averages = group_effects(result, covariate, n_groups=n_groups, level=level) if groups else None

    ranks = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).round().astype(int)
    shown = np.argsort(x, kind="stable")[ranks]
    table = result.effects(level=level).iloc[shown]
    at = x[shown] + (0 if is_numeric else np.random.RandomState(0).uniform(-0.2, 0.2, len(shown)))
    ax = plotting.axes(ax)
    if "conf_low" in table:
        bounds, label = (table["conf_low"], table["conf_high"]), f"{100 * level:g}% intervals"
        ax.vlines(at, *bounds, color="#c6dbef", linewidth=0.6, zorder=1, label=label)
    ax.scatter(at, table["estimate"], s=6, color="C0", linewidths=0, label="Row effects")
    ax.axhline(result.estimate, color="0.3", linestyle="--", linewidth=1, label=result.estimand)
    if averages is not None:
        middles, means = pd.Series(x).groupby(codes).median(), averages["estimate"]
        reach = averages["conf_high"] - means
        ax.errorbar(middles, means, reach, fmt="o", color="C1", capsize=3, label="Group averages")
    if not is_numeric:
        ax.set_xticks(range(len(labels)), [plotting.literal(label) for label in labels])
    ax.set_xlabel(plotting.literal(covariate))
    ax.set_ylabel(plotting.literal(f"Effect of {result.data.treatment} on {result.data.outcome}"))
    ax.legend(frameon=False)
    return ax
