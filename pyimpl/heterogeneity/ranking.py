"""The rank-weighted average effect (Yadlowsky, Fleming, Shah, Brunskill and Wager 2025)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from pyimpl import plotting
from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.heterogeneity.evidence import Evidence, held_out, judge, require_baseline
from pyimpl.heterogeneity.tables import effect_table, inference_table
from pyimpl.options import Fraction, Share, conform
from pyimpl.result import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pyimpl.varying import RowEffects

Target: TypeAlias = Literal["AUTOC", "QINI"]
DECILES = tuple(k / 10 for k in range(1, 11))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RankWeightedEffect:
    """The area under `curve`: how far the effect in each top share of rows exceeds the average.

    `p_value` is two-sided, for a ranking that is unrelated to the effect.
    """

    target: Target
    estimate: float
    std_error: float
    statistic: float
    p_value: float
    conf_low: float
    conf_high: float
    n_obs: int
    curve: pd.DataFrame

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve with its pointwise intervals."""
        ax, curve = plotting.axes(ax), self.curve
        ax.axhline(0, color="0.6", linewidth=0.8)
        (line,) = ax.plot(curve.index, curve["estimate"])
        low, high = curve["conf_low"], curve["conf_high"]
        ax.fill_between(curve.index, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.set(xlabel="Share of rows, highest priority first", ylabel="Effect above the average")
        return ax

    def __repr__(self) -> str:
        return (
            f"{self.target} {figure(self.estimate)} (std. error {figure(self.std_error)}, "
            f"p-value {figure(self.p_value, 3)}) on {self.n_obs:,} rows"
        )


def rank_weighted_effect(
    result: "RowEffects",
    priority: Hashable | None = None,
    *,
    target: Target = "AUTOC",
    shares: Sequence[float] = DECILES,
    level: float = 0.95,
    evaluation: "RowEffects | None" = None,
) -> RankWeightedEffect:
    """How much is gained by treating first the held-out rows with the highest predicted effect.

    `priority` names a column to rank all the rows by instead, such as a risk score. "AUTOC"
    weights the points of the curve equally, and "QINI" by their share.
    """
    conform(target, Target, "target")
    conform(level, Fraction, "level")
    grid = np.array(conform(shares, tuple[Share, ...], "shares"))
    if not (len(grid) and grid.all()):
        raise InputError("shares must list numbers above 0, and up to 1.")
    if priority is None:
        ranking = _Ranking(*held_out(result, evaluation))
    else:
        other = judge(result, evaluation)
        require_baseline(other.data, priority)
        ranking = _Ranking(other.data.column(priority), other.evidence)

    df = ranking.evidence.df
    estimate, std_error = np.array([ranking.area(target)]).T
    heights, errors = np.array([ranking.height(share) for share in grid]).T
    return RankWeightedEffect(
        target=target,
        n_obs=len(ranking.tier),
        curve=effect_table(heights, errors, level, df).set_axis(pd.Index(grid, name="share")),
        **{
            str(name): float(x)
            for name, x in inference_table(estimate, std_error, level, df).iloc[0].items()
        },
    )


class _Ranking:
    """Rows in tiers of equal priority, highest first. A tier's rows share its mean score.

    A figure's standard error comes from its derivative in each row's weight.
    """

    def __init__(self, priority: Floats, evidence: Evidence) -> None:
        self.evidence, self.tier = evidence, np.unique(-priority, return_inverse=True)[1]
        self.shares = evidence.weights / evidence.weights.sum()
        self.scores = evidence.scores - self.shares @ evidence.scores
        self.masses = np.bincount(self.tier, self.shares)
        self.gains = np.bincount(self.tier, self.shares * self.scores) / self.masses
        self.edges = np.r_[0, np.cumsum(self.masses)]

    def area(self, target: Target) -> tuple[float, float]:
        if len(self.masses) == 1:
            return 0.0, 0.0
        order = np.argsort(self.tier, kind="stable")
        shares, u, inner = self.shares[order], self.edges, self.edges[1:-1]
        totals = np.cumsum(shares * self.gains[self.tier[order]])
        if target == "QINI":
            return float(shares @ totals), self._area_error(u * (1 - u) / 2, 0.5 - inner)
        estimate = float(shares @ (totals / np.cumsum(shares)))
        return estimate, self._area_error(special.entr(u), -np.log(inner) - 1)

    def height(self, share: float) -> tuple[float, float]:
        if share == 1 or len(self.masses) == 1:
            return 0.0, 0.0
        inside = self._mass_between(0, share)
        # The effect at the threshold, which moves with the sample, comes from the rows near it.
        reach = min(len(self.tier) ** (-1 / 3) / 2, share, 1 - share)
        marginal = np.average(self.gains, weights=self._mass_between(share - reach, share + reach))
        influence = (inside / self.masses)[self.tier] * (self.scores - marginal) / share
        return float(inside @ self.gains / share), self.evidence.mean(influence - self.scores)[1]

    def _mass_between(self, low: float, high: float) -> Floats:
        """Of each tier, the share of all rows that ranks in this range."""
        return np.diff(self.edges.clip(low, high))

    def _area_error(self, G: Floats, slopes: Floats) -> float:
        """The error of Σ gain × (G(end) − G(start)) over the tiers.

        `G` is given at all the edges of the tiers, and its `slopes` at the inner ones.
        """
        within = (np.diff(G) / self.masses)[self.tier] * (self.scores - self.gains[self.tier])
        steps = -np.diff(self.gains) * slopes
        between = np.r_[np.cumsum(steps[::-1])[::-1], 0]
        return self.evidence.mean(within + between[self.tier])[1]
