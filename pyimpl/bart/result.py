"""What a fit of BART or of a Bayesian causal forest returns, on either path."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from pyimpl import plotting
from pyimpl.arrays import Bools, Floats
from pyimpl.bart import mixing
from pyimpl.bart.summary import Draws, require_room
from pyimpl.options import Fraction, conform
from pyimpl.result import figure
from pyimpl.runtime import Runtime
from pyimpl.varying import VaryingResult, effect_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pyimpl.bart.base import BayesianForest

MAX_R_HAT, MIN_EFFECTIVE_SIZE = 1.1, 100
ROWS_AT_ONCE = 1024  # for which all draws are held


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BARTResult(VaryingResult):
    """The posterior of the average effect and of each row's effect.

    `chains` holds, by chain and draw, the average of the fitted effects. Unless the target is
    conditional, outcomes that were not seen add `noise_variance` to its variance.
    """

    estimator: "BayesianForest"
    chains: Floats
    noise_variance: float
    sigma: Floats | None  # by chain and draw; None for a probit
    propensity: Floats | None
    supported: Bools  # the rows inside common support
    groups: pd.DataFrame | None = None
    row_draws: Draws | None = None  # only after `keep_draws=True`

    def __post_init__(self) -> None:
        notes, cautions = [], []
        wanted = self.data.target(self.estimator.estimand)
        if dropped := int((wanted & ~self.supported).sum()):
            notes.append(
                f"{dropped:,} of {wanted.sum():,} rows lie outside common support, and the average "
                "leaves them out."
            )
        n_groups = len(self.estimator.group_labels(self.data))
        if self.groups is not None and len(self.groups) < n_groups:
            notes.append("Groups with no row to average over are left out of `groups`.")
        if self.r_hat > MAX_R_HAT or self.effective_size < MIN_EFFECTIVE_SIZE:
            cautions.append(
                f"The chains have not mixed: the average effect has R-hat {self.r_hat:.2f} and "
                f"{self.effective_size:.0f} effective draws. Raise n_burn and n_draws, and look "
                "at plot_trace()."
            )
        object.__setattr__(self, "notes", tuple(dict.fromkeys([*self.notes, *notes])))
        object.__setattr__(self, "cautions", tuple(dict.fromkeys([*self.cautions, *cautions])))

    @staticmethod
    def group_table(labels: "pd.Index[Any]", estimate: Any, std_error: Any, n: Any) -> pd.DataFrame:
        """The average effect in each group, with its 95% interval and its number of rows."""
        table = effect_table(np.asarray(estimate), np.asarray(std_error))
        table.insert(0, "n_obs", np.asarray(n, dtype=int))
        return table.set_axis(labels)

    @cached_property
    def draws(self) -> Floats:
        """Posterior draws of the target, by chain and draw: `chains` and normal noise."""
        noise = np.random.default_rng(self.estimator.entropy()).standard_normal(self.chains.shape)
        return np.asarray(self.chains + np.sqrt(self.noise_variance) * noise)

    @cached_property
    def r_hat(self) -> float:
        """Near 1 when the chains agree about the average effect."""
        return mixing.r_hat(self.chains)

    @cached_property
    def effective_size(self) -> float:
        """The number of independent draws that the chains are worth for the average effect."""
        return mixing.effective_size(self.chains)

    def credible_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval of `draws`. `conf_int` is its normal approximation."""
        low, high = np.quantile(self.draws, _tails(level))
        return float(low), float(high)

    def effect_draws(self, frame: Any = None) -> Floats:
        """Every draw (rows) of the effect of each fitted row, or each row of `frame` (columns)."""
        X = self.estimator.columns(self.data) if frame is None else self._encode(frame)
        require_room(len(X), self.chains.size, "effect_draws")
        return np.asarray(self._model().draws(X))

    def plot_trace(self, of: str = "effect", ax: "Axes | None" = None) -> "Axes":
        """Each chain's draws of the average `"effect"`, or of `"sigma"`."""
        traced = Literal["effect"] if self.sigma is None else Literal["effect", "sigma"]
        is_effect = conform(of, traced, "of") == "effect"
        ax = plotting.axes(ax)
        ax.plot(np.asarray(self.chains if is_effect else self.sigma).T, linewidth=0.6, alpha=0.8)
        ax.set_xlabel("Draw")
        name = f"{self.estimand} of {self.data.treatment}" if is_effect else "σ"
        ax.set_ylabel(plotting.literal(name))
        return ax

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"r_hat": self.r_hat, "effective_size": self.effective_size}

    def _encode(self, frame: Any) -> Floats:
        return self.estimator.columns(self.data, frame)

    def _effects(self, X: Floats | None, level: float) -> pd.DataFrame:
        if X is None and self.model is None:
            return super()._effects(X, level)
        model, tails = self._model(), _tails(level)
        columns = self.estimator.columns(self.data) if X is None else X

        def describe(start: int) -> Floats:
            draws = model.draws(columns[start : start + ROWS_AT_ONCE]).T.copy()
            bounds = np.quantile(draws, tails, axis=1)
            return np.column_stack([draws.mean(axis=1), draws.std(axis=1, ddof=1), *bounds])

        blocks = Runtime.of(None).map(describe, range(0, len(columns), ROWS_AT_ONCE))
        names = ["estimate", "std_error", "conf_low", "conf_high"]
        return pd.DataFrame(np.concatenate([np.empty((0, 4)), *blocks]), columns=names)

    def _contrast_weights(self) -> None:
        """There are none: the propensity is only a covariate."""

    def _facts(self) -> dict[str, str]:
        n_chains, n_draws = self.chains.shape
        low, high = self.credible_interval()
        return super()._facts() | {
            "Target": self.estimator.target,
            "95% credible interval": f"[{figure(low)}, {figure(high)}]",
            "Draws": f"{n_chains} chain(s) of {n_draws:,}; R-hat {self.r_hat:.2f}, "
            f"effective size {self.effective_size:,.0f}",
        }


def _tails(level: float) -> list[float]:
    level = conform(level, Fraction, "level")
    return [(1 - level) / 2, (1 + level) / 2]
