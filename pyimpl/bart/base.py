"""What BART and BCF share: their options and columns, and the steps of a fit."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

from pyimpl import columns, covariates
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.bart.chains import Schedule
from pyimpl.bart.models import TreePrior, sample_bart
from pyimpl.bart.posterior import EffectModel, Posterior
from pyimpl.bart.result import BARTResult
from pyimpl.bart.summary import MAX_CELLS, ChainTiles, Draws, Target, require_room, summarise
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.logistic import logit
from pyimpl.options import Count, Fraction, Positive, Range, Seed, conform, suggest
from pyimpl.runtime import Runtime

FITTED_SCORES = ("bart", "logit")
MAX_GROUPS = 1000
MAX_KEPT_TREES = 200_000_000  # about 5 GB
MAX_VISITS = 2 * 10**13  # of a row by a tree: hours of one core. Under 1,000 rows are no faster


class BayesianForest(Estimator[BARTResult]):
    """The options and the steps that BART and BCF share."""

    target: Target = "population"
    propensity: str | None = "bart"  # "bart", "logit", a column of the user's, or none
    groups: str | int | None = None
    n_trees: Count = 75
    n_chains: Count = 10
    n_burn: Annotated[int, Range(0)] = 500
    n_draws: Annotated[int, Range(4)] = 500
    split_base: Fraction = 0.95
    split_power: Positive = 2.0
    seed: Seed = 0

    @property
    def score_column(self) -> str | None:
        """The column that holds the user's own propensity score."""
        return None if self.propensity in FITTED_SCORES else self.propensity

    def entropy(self) -> list[int]:
        """The seed as NumPy takes it."""
        return [int(word) % 2**32 for word in np.atleast_1d(self.seed)]

    def group_labels(self, data: Data) -> "pd.Index[Any]":
        return pd.Index([]) if self.groups is None else data.groups(self.groups)[1]

    def columns(self, data: Data, frame: Any = None) -> Floats:
        """The covariates, the groups' indicators and the user's score, of `data` or of new rows."""
        parts = [data.X if frame is None else data.encode(frame)]
        if further := [name for name in (self.groups, self.score_column) if name is not None]:
            table = data.frame if frame is None else columns.to_pandas(frame)
            columns.require(table, further)
            covariates.refuse_missing(table, further)
        if self.groups is not None:
            parts.append(_indicators(table[self.groups], self.group_labels(data)))
        if self.score_column is not None:
            parts.append(_score(table[self.score_column]))
        return np.column_stack(parts) if further else parts[0]

    def rows(self, data: Data, supported: Bools) -> Ints:
        """The positions of the rows to average over."""
        rows = np.flatnonzero(data.target(self.estimand) & supported)
        if len(rows) == 0:
            raise InputError(
                f"No row of the {self.estimand} is inside common support. Loosen support_cut."
            )
        return rows

    def _honours(self) -> set[Feature]:
        return {"weights"}

    def _check(self, data: Data, draws: Draws | None = None, keep_draws: bool = False) -> None:
        name = type(self).__name__
        if self.score_column is not None and self.score_column not in data.frame.columns:
            choices = suggest(self.propensity, [*FITTED_SCORES, *data.frame.columns])
            raise InputError(
                f"{name}: propensity must be 'bart', 'logit', None or a column; "
                f"got {self.propensity!r}. {choices}"
            )
        for option, column in [("groups", self.groups), ("propensity", self.score_column)]:
            if column in (data.outcome, data.treatment):
                raise InputError(f"{name}: {option} cannot be the outcome or the treatment.")
        most = min(MAX_GROUPS, MAX_CELLS // data.n_obs)
        if (n_groups := len(self.group_labels(data))) > most:
            raise InputError(
                f"Column {self.groups!r} has {n_groups:,} values, and groups takes at most "
                f"{most:,} on these rows. Bin it, for example with pandas.qcut."
            )
        self.columns(data)
        if not np.ptp(data.X, axis=0).any():
            raise InputError(f"{name} needs a covariate that varies. Add one, or use OLS.")
        if not np.ptp(data.y):
            raise InputError(f"Outcome {data.outcome!r} is constant, so there is nothing to fit.")
        if draws is not None:
            conform(draws, Draws, "draws").check(data.n_obs, self._is_probit(data))
            return
        self._require_feasible(data.n_obs)
        if keep_draws:
            require_room(data.n_obs, self.n_chains * self.n_draws, "keep_draws")

    def _require_feasible(self, n_rows: int) -> None:
        n_trees = self._outcome_trees() + self._score_prior().n_trees * (self.propensity == "bart")
        n_trees, n_sweeps = n_trees * self.n_chains, self.n_burn + self.n_draws
        for size, limit, what in [
            (n_trees * self.n_draws, MAX_KEPT_TREES, "trees × chains × draws"),
            (n_trees * n_sweeps * max(n_rows, 1000), MAX_VISITS, "rows × trees × chains × sweeps"),
        ]:
            if size > limit:
                raise InputError(
                    f"{type(self).__name__} takes at most {limit:.0e} {what}, and this fit has "
                    f"{size:.1e}. Lower n_chains, n_burn, n_draws or n_trees."
                )

    def _fit(
        self, data: Data, runtime: Runtime, draws: Draws | None = None, keep_draws: bool = False
    ) -> BARTResult:
        chains: list[ChainTiles]
        if draws is None:
            model, X = self._sample(data, runtime)
            posterior, grid = model.posterior, model.posterior.grid(X)
            chains = [partial(posterior.tiles, grid, chain) for chain in posterior.chains]
            sigma, score = posterior.sigma, None if self.propensity is None else X[:, -1].copy()
        else:
            model, chains, sigma, score = None, draws.chains(), draws.sigma, None

        supported = self._supported(chains, data, runtime)
        rows = self.rows(data, supported)
        members = self._members(data, rows)
        (overall, *by_group), cate, cate_std_error = summarise(
            chains, sigma, data, self.target, [rows, *members.values()], runtime
        )
        groups = None
        if members:
            groups = BARTResult.group_table(
                self.group_labels(data)[list(members)],
                [average.estimate for average in by_group],
                [average.std_error for average in by_group],
                [len(group) for group in members.values()],
            )
        return BARTResult(
            estimator=self,
            data=data,
            estimate=overall.estimate,
            std_error=overall.std_error,
            cate=cate,
            cate_std_error=cate_std_error,
            model=model,
            chains=overall.chains,
            noise_variance=overall.noise_variance,
            sigma=sigma,
            propensity=score,
            supported=supported,
            groups=groups,
            row_draws=Draws.gather(chains, sigma) if keep_draws else None,
        )

    def _members(self, data: Data, rows: Ints) -> dict[int, Ints]:
        """Those of `rows` in each group that has any."""
        if self.groups is None:
            return {}
        codes = data.groups(self.groups)[0][rows]
        return {int(code): rows[codes == code] for code in np.unique(codes)}

    def _sample(self, data: Data, runtime: Runtime) -> tuple[EffectModel, Floats]:
        """The fitted model, and the columns it was fitted to, with any score last."""
        for_score, for_outcome = (
            Schedule(self.n_burn, self.n_draws, seed.spawn(self.n_chains), runtime)
            for seed in np.random.SeedSequence(self.entropy()).spawn(2)
        )
        X = self.columns(data)
        weights = None if data.weights is None else data.weights / data.weights.mean()
        score: Any = None
        if self.propensity == "bart":
            score = sample_bart(X, data.d, weights, self._score_prior(), for_score)
            X = np.c_[X, score.predict(X, runtime)]
        elif self.propensity == "logit":
            score = logit(X, data.d, weights, runtime)
            X = np.c_[X, score.predict(X)]
        return EffectModel(self._sample_outcome(X, data, weights, for_outcome), score), X

    def _prior(self) -> TreePrior:
        return TreePrior(self.n_trees, self.split_base, self.split_power)

    def _score_prior(self) -> TreePrior:
        return self._prior()

    def _outcome_trees(self) -> int:
        return self.n_trees

    def _is_probit(self, data: Data) -> bool:
        return False

    def _supported(self, chains: list[ChainTiles], data: Data, runtime: Runtime) -> Bools:
        return np.ones(data.n_obs, bool)

    def _sample_outcome(
        self, X: Floats, data: Data, weights: Floats | None, schedule: Schedule
    ) -> Posterior:
        raise NotImplementedError


def _indicators(column: "pd.Series[Any]", labels: "pd.Index[Any]") -> Floats:
    """A column for each group, or one for two, as dbarts codes a factor."""
    codes = labels.get_indexer(pd.Index(column))
    if (codes < 0).any():
        raise InputError(
            f"Column {column.name!r} holds {column[codes < 0].iloc[0]!r}, which is not among the "
            "groups that were fitted. Leave those rows out."
        )
    return np.asarray(codes[:, None] == np.arange(len(labels))[len(labels) <= 2 :], dtype=float)


def _score(column: "pd.Series[Any]") -> Floats:
    score = columns.numbers(column)
    if ((score < 0) | (score > 1)).any():
        raise InputError(
            f"Propensity column {column.name!r} must hold probabilities, but runs from "
            f"{score.min():g} to {score.max():g}. List any other score among the covariates."
        )
    return score
