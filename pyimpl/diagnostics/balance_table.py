"""How alike the arms' covariates are, before and after matching or weighting."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Floats, Ints
from pyimpl.data import Data
from pyimpl.diagnostics.distributions import Column, ks_p_values
from pyimpl.diagnostics.inputs import Draws
from pyimpl.errors import InputError
from pyimpl.estimator import require_arms, require_per_row
from pyimpl.options import Seed, conform
from pyimpl.rstream import RStream

if TYPE_CHECKING:
    from pyimpl.matching.sets import MatchSets

MAX_RESAMPLED = 20_000_000
ROUNDING = 1e-12


def balance(
    data: Data,
    weights: Any = None,
    covariates: str | Sequence[Hashable] | None = None,
    *,
    n_bootstrap: int = 0,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Each covariate's balance "before", and "after" under one of `weights` for each row.

    The columns are those of R's `MatchBalance`; `docs/matching.md` defines them. `covariates`
    replaces those of `data`. `n_bootstrap` draws give the KS test's p-value, for unweighted rows.
    Negative weights, such as a regression implies, leave the eQQ and eCDF columns missing.
    """
    table = _Table(data, covariates, n_bootstrap, seed)
    if weights is not None:
        table.add_weighted("after", _row_weights(data, weights))
    return table.frame()


def matched_balance(
    data: Data,
    sets: "MatchSets",
    covariates: str | Sequence[Hashable] | None,
    n_bootstrap: int,
    seed: Seed,
) -> pd.DataFrame:
    """The same table, with "after" taken over the pairs of a matching."""
    table = _Table(data, covariates, n_bootstrap, seed)
    table.add_matched(sets)
    return table.frame()


class _Table:
    def __init__(
        self, data: Data, covariates: str | Sequence[Hashable] | None, n_bootstrap: int, seed: Seed
    ) -> None:
        if not isinstance(data, Data):
            raise InputError("balance takes a pyimpl.Data. For a matching, use result.balance().")
        require_arms(data.treatment, data.d, 2)
        design = data if covariates is None else data.design(covariates)
        if not design.names:
            raise InputError("Balance needs at least one covariate.")
        if (gaps := np.isnan(design.X).any(axis=0)).any():
            raise InputError(
                f"Balance needs complete covariates, and {design.names[gaps.argmax()]!r} has "
                "missing values. Name the complete ones: balance(covariates=[...])."
            )
        self.n_bootstrap = conform(n_bootstrap, Draws, "n_bootstrap")
        self.stream = RStream.seeded(conform(seed, Seed, "seed"))
        self.names, self.treated = design.names, data.d == 1
        self.columns = [Column(values) for values in design.X.T]
        self.samples: dict[str, pd.DataFrame] = {}
        self.add_weighted("before", data.weights)

    def add_weighted(self, sample: str, weights: Floats | None) -> None:
        """Two independent samples: Welch's t test, on their effective sizes."""
        is_weighted = weights is not None and np.ptp(weights) > 0
        counts = np.array([self.treated, ~self.treated]) * (weights if is_weighted else 1.0)
        shares = counts / counts.sum(axis=1, keepdims=True)
        sizes = 1 / (shares**2).sum(axis=1)
        rows = []
        for column in self.columns:
            means, variances = _moments(column.centred, shares)
            variances *= sizes / np.maximum(sizes - 1, ROUNDING)
            parts = variances / sizes
            with np.errstate(divide="ignore", invalid="ignore"):
                df = 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum()
            row = _compare_means(column, means, variances, parts.sum(), df)
            if shares.min() >= 0:  # negative weights make no distribution
                row |= column.gaps(shares if is_weighted else counts, not is_weighted)
            rows.append(row)
        arms = np.flatnonzero(~self.treated), np.flatnonzero(self.treated)
        self._add(sample, rows, None if is_weighted else arms)

    def add_matched(self, sets: "MatchSets") -> None:
        """Pairs: a paired t test. As in R, the distributions count every pair once."""
        own, by_arm = sets.weights[sets.focal], np.array([self.treated, ~self.treated])
        own = own / own.sum()
        weights, counts = sets.reuse.copy(), sets.spread(np.ones(len(own)))
        weights[sets.focal] += sets.weights[sets.focal]
        counts[sets.focal] += sets.sizes
        shares, size = by_arm * weights / (weights.sum() / 2), 1 / float(own @ own)
        sign, rows = np.where(self.treated[sets.focal], 1, -1), []
        for column in self.columns:
            means, variances = _moments(column.centred, shares)
            variances *= size / max(size - 1, ROUNDING)
            matches = sets.moments(column.centred)
            gaps = sign * (column.centred[sets.focal] - matches.mean) - (means[0] - means[1])
            noise = float(own**2 @ (gaps**2 + matches.squares / matches.weight))
            row = _compare_means(column, means, variances, noise, size - 1)
            rows.append(row | column.gaps(by_arm * counts, True))
        if self.n_bootstrap and counts.sum() > MAX_RESAMPLED:
            raise InputError(
                f"Ties make {sets.sizes.sum():,} pairs, too many to resample (the limit is "
                f'{MAX_RESAMPLED // 2:,}). Use n_bootstrap=0, or match with ties="random".'
            )
        self._add("after", rows, sets.pairs_by_arm(self.treated)[:2] if self.n_bootstrap else None)

    def frame(self) -> pd.DataFrame:
        table = pd.concat(self.samples, names=["sample", "covariate"])
        return table if self.n_bootstrap else table.drop(columns="ks_p_value")

    def _add(
        self, sample: str, rows: list[dict[str, float]], arms: tuple[Ints, ...] | None
    ) -> None:
        table = pd.DataFrame(rows, index=list(self.names)).assign(ks_p_value=np.nan)
        tested = [k for k, column in enumerate(self.columns) if len(column.distinct) > 2]
        if self.n_bootstrap and arms is not None and tested:
            columns, observed = [self.columns[k] for k in tested], table["ks"].to_numpy()[tested]
            table.iloc[tested, -1] = ks_p_values(
                columns, observed, arms, self.n_bootstrap, self.stream
            )
        self.samples[sample] = table


def _moments(values: Floats, shares: Floats) -> tuple[Floats, Floats]:
    means = shares @ values
    return means, (shares * (values - means[:, None]) ** 2).sum(axis=1)


def _compare_means(
    column: Column, means: Floats, variances: Floats, noise: float, df: float
) -> dict[str, float]:
    """A gap that is only rounding is 0 and two constants have equal variances, never 0 / 0."""
    tiny = ROUNDING * np.abs(column.centred).max()
    gap = np.float64(means[0] - means[1] if abs(means[0] - means[1]) > tiny else 0)
    variances = np.select([variances > tiny**2, variances >= -(tiny**2)], [variances, 0], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * special.stdtr(df, -abs(gap) / np.sqrt(noise)) if noise else 0.0
        return {
            "mean_treated": means[0] + column.origin,
            "mean_control": means[1] + column.origin,
            "std_diff": gap and gap / np.sqrt(variances[0]),
            "std_diff_pooled": gap and gap / np.sqrt(variances.mean()),
            "var_ratio": variances[0] / variances[1] if variances.any() else 1.0,
            "t_p_value": p_value if gap else 1.0,
        }


def _row_weights(data: Data, given: Any) -> Floats:
    weights = np.asarray(require_per_row(data, given, "weights"))
    if min(weights @ data.d, weights @ (1 - data.d)) <= 0:
        raise InputError("weights must have a positive total in each arm.")
    return weights
