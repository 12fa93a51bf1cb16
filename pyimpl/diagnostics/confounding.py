"""Sensitivity to an unobserved confounder, measured by the shares of variance that it explains."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from scipy import optimize

from pyimpl import plotting
from pyimpl.errors import InputError
from pyimpl.options import Fraction, Positive, Range, Share, conform
from pyimpl.result import Result, Text, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALMOST_ONE = 1 - 1e-12


def sensitivity(result: Result, level: float = 0.95) -> Sensitivity:
    """The sensitivity of `OLS`, `DoubleSelection`, `DML` (IRM and PLR), `AIPW` or `TMLE`."""
    from pyimpl.diagnostics import omitted

    name, data = type(result.estimator).__name__, result.data
    if name not in omitted.ANALYSES or data.instrument_names:
        raise InputError(
            f"{result.estimator!r} has no sensitivity analysis. It exists for "
            f"{', '.join(omitted.ANALYSES)}, without instruments."
        )
    if len(data.treatment_names) > 1 or len(data.cluster_names) > 1:
        raise InputError("A sensitivity analysis takes one treatment and one cluster variable.")
    return omitted.ANALYSES[name](result, conform(level, Fraction, "level"))


def strength(outcome_r2: Any, treatment_r2: Any) -> Any:
    """The largest bias that such a confounder can cause, in units of a scale that the data show."""
    return np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """A confounder is described by two shares, which `docs/diagnostics.md` defines.

    `outcome_r2` is its share of the outcome's residual variance, and `treatment_r2` that of the
    treatment's. It is taken to act in the direction that does the most harm.
    """

    result: Result
    level: float

    @cached_property
    def robustness_value(self) -> float:
        """The least share of both with which a confounder could bring the estimate to zero."""
        return self._least_share(lambda share: self._nearest(share, share)[0])

    @cached_property
    def interval_robustness_value(self) -> float:
        """The least share of both with which it could bring zero into the interval."""
        return self._least_share(lambda share: self._nearest(self._worst(share), share)[1])

    def bounds(self, outcome_r2: float, treatment_r2: float) -> pd.Series[float]:
        """The range of the effect under such a confounder, and the interval around that range."""
        outcome_r2 = conform(outcome_r2, Share, "outcome_r2")
        treatment_r2 = conform(treatment_r2, Annotated[float, Range(0, ALMOST_ONE)], "treatment_r2")
        (low, conf_low), (high, conf_high) = (
            self._bound(outcome_r2, treatment_r2, side) for side in (-1, 1)
        )
        shares = {"outcome_r2": outcome_r2, "treatment_r2": treatment_r2}
        ends = {"low": low, "high": high, "conf_low": conf_low, "conf_high": conf_high}
        return pd.Series(shares | ends, dtype=float)

    def benchmark(
        self, covariates: Hashable | Sequence[Hashable], multiples: Sequence[float] = (1, 2, 3)
    ) -> pd.DataFrame:
        """`bounds` for confounders that are so many times as strong as these covariates together.

        A multiple that would explain more than all of the treatment is refused.
        """
        data = self.result.data
        names = list(covariates) if isinstance(covariates, list | tuple) else [covariates]
        columns = sorted({k for name in names for k in data.columns_of(name)})
        multiples = conform(np.ravel(multiples), tuple[Positive, ...], "multiples")
        if not columns:
            raise InputError("A benchmark needs a covariate that has a column of its own.")
        rows, shares = {}, self._shares_like(columns)
        for k in multiples:
            outcome_r2, treatment_r2 = shares(k)
            label = f"{k:g}x {', '.join(map(str, names))}"
            if not treatment_r2 < ALMOST_ONE or np.isnan(outcome_r2):
                raise InputError(f"No confounder can be as strong as {label}. Lower the multiples.")
            rows[label] = self.bounds(min(outcome_r2, 1), treatment_r2)
        return pd.DataFrame(rows).T

    def plot(
        self,
        benchmarks: pd.DataFrame | None = None,
        *,
        interval: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """Contours of the bound nearest zero, or of the interval's, with `benchmark`'s points."""
        points = pd.DataFrame(columns=["treatment_r2", "outcome_r2"])
        if benchmarks is not None and not {*points} <= {*getattr(benchmarks, "columns", ())}:
            raise InputError("benchmarks must be the table that benchmark() returns.")
        points = points if benchmarks is None else benchmarks[points.columns]
        reach = max(2 * self.robustness_value, 0.02, *(1.2 * points.to_numpy().ravel()))
        shares = np.linspace(0, min(reach, 0.95), 101)
        treatment_r2, outcome_r2 = np.meshgrid(shares, shares)
        heights = self._bound(outcome_r2, treatment_r2, self._toward_zero)[interval]

        ax = plotting.axes(ax, (5.4, 5))
        lines = ax.contour(
            shares, shares, heights, colors="0.6", linewidths=0.8, linestyles="solid"
        )
        ax.clabel(lines, [level for level in lines.levels if level], fmt="%.4g")
        if heights.min() < 0 < heights.max():
            ax.clabel(ax.contour(shares, shares, heights, [0], colors="C3"), fmt="%g")
        for label, point in zip(points.index, points.to_numpy(), strict=True):
            ax.plot(*point, "D", color="C0")
            ax.annotate(
                plotting.literal(label), tuple(point), xytext=(5, 5), textcoords="offset points"
            )
        data = self.result.data
        ax.set(
            title=f"{'Confidence bound' if interval else 'Estimate'} given a confounder",
            xlabel=f"Its share of the residual variance of {plotting.literal(data.treatment)}",
            ylabel=f"Its share of the residual variance of {plotting.literal(data.outcome)}",
        )
        return ax

    def summary(self) -> Text:
        """The robustness values, in words."""
        interval, share = f"{100 * self.level:g}% interval", self.interval_robustness_value
        return Text(
            f"The estimate is {figure(self.result.estimate)}. A confounder would have to explain\n"
            f"  {self.robustness_value:.2%} of the residual variance of both the outcome and the "
            "treatment to bring it to zero"
            + (
                f",\n  {share:.2%} to bring zero into the {interval}."
                if share
                else f".\nThe {interval} holds zero already."
            )
        )

    def _bound(self, outcome_r2: Any, treatment_r2: Any, side: int) -> tuple[Any, Any]:
        """The lower (−1) or upper (1) bound on the effect, and its confidence bound."""
        raise NotImplementedError

    def _shares_like(self, columns: list[int]) -> Callable[[float], tuple[float, float]]:
        """The two shares of a confounder that is k times as strong as these columns of `X`."""
        raise NotImplementedError

    def _worst(self, share: float) -> float:
        """The `outcome_r2` up to `share` that harms the interval most, at that `treatment_r2`."""
        return share

    @property
    def _toward_zero(self) -> int:
        return -1 if self.result.estimate > 0 else 1

    def _nearest(self, outcome_r2: float, treatment_r2: float) -> Any:
        """How far `_bound`'s two figures stay from zero."""
        side = self._toward_zero
        return -side * np.array(self._bound(outcome_r2, treatment_r2, side))

    def _least_share(self, distance: Callable[[float], float]) -> float:
        if distance(0) <= 0:
            return 0.0
        if distance(ALMOST_ONE) > 0:
            return 1.0
        return float(optimize.brentq(distance, 0, ALMOST_ONE, xtol=1e-15))

    def __repr__(self) -> str:
        return str(self.summary())
