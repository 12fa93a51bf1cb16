"""BART with a propensity column, as bartCause fits it, and the Bayesian causal forest."""

from typing import Annotated, Literal

import numpy as np

from pyimpl.arrays import Bools, Floats
from pyimpl.bart.base import BayesianForest
from pyimpl.bart.chains import Schedule
from pyimpl.bart.models import TreePrior, sample_bart, sample_bcf
from pyimpl.bart.posterior import Posterior
from pyimpl.bart.summary import ChainTiles, Draws, common_support
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.options import Count, Fraction, Positive, Range, conform
from pyimpl.runtime import Runtime

DEFAULT_SUPPORT_CUTS = {"sd": 1.0, "chisq": 0.05}


class BART(BayesianForest):
    """One forest on the treatment, the covariates and a propensity score (Hill, 2011).

    A 0/1 outcome gets a probit. `shrinkage` is the k of the outcome's leaves: by default 2, or
    drawn from its posterior in a probit.
    """

    shrinkage: Positive | None = None
    common_support: Literal["sd", "chisq"] | None = None
    support_cut: float | None = None  # standard deviations (1), or the test's level (0.05)

    @property
    def support_threshold(self) -> float | None:
        """`support_cut`, or the default of the rule."""
        if self.common_support is None or self.support_cut is not None:
            return self.support_cut
        return DEFAULT_SUPPORT_CUTS[self.common_support]

    def _validate(self) -> None:
        if self.support_cut is not None and self.common_support is None:
            raise InputError("BART: support_cut needs a rule. Set common_support='sd' or 'chisq'.")
        if self.common_support == "chisq":
            conform(self.support_threshold, Fraction, "BART: with 'chisq', support_cut")

    def _is_probit(self, data: Data) -> bool:
        return is_binary(data.y)

    def _supported(self, chains: list[ChainTiles], data: Data, runtime: Runtime) -> Bools:
        if self.common_support is None or self.support_threshold is None:
            return super()._supported(chains, data, runtime)
        return common_support(chains, data, self.common_support, self.support_threshold, runtime)

    def _sample_outcome(
        self, X: Floats, data: Data, weights: Floats | None, schedule: Schedule
    ) -> Posterior:
        return sample_bart(
            X, data.y, weights, self._prior(), schedule, shrinkage=self.shrinkage, treated=data.d
        )


class BCF(BayesianForest):
    """A prognostic forest, and a smaller one for the effect (Hahn, Murray and Carvalho, 2020).

    `modifiers` are the covariates that the effect may depend on: by default all.
    """

    n_trees: Count = 200
    n_chains: Count = 4
    n_burn: Annotated[int, Range(0)] = 1000
    n_draws: Annotated[int, Range(4)] = 1000
    n_effect_trees: Count = 50
    effect_split_base: Fraction = 0.25
    effect_split_power: Positive = 3.0
    modifiers: tuple[str | int, ...] | None = None

    def moderating(self, data: Data) -> Bools:
        """Which of `columns(data)` the effect forest may split on: the groups, never the score."""
        chosen = np.ones(self.columns(data).shape[1], bool)
        if self.modifiers is not None:
            named = [k for name in self.modifiers for k in data.columns_of(name)]
            chosen[: len(data.names)] = np.isin(range(len(data.names)), named)
        chosen[-1] &= self.score_column is None
        return chosen

    def _check(self, data: Data, draws: Draws | None = None, keep_draws: bool = False) -> None:
        super()._check(data, draws, keep_draws)
        if not np.ptp(self.columns(data), axis=0)[self.moderating(data)].any():
            raise InputError("BCF: modifiers must name a covariate that varies, or be None.")

    def _score_prior(self) -> TreePrior:
        return TreePrior(BART.n_trees)

    def _outcome_trees(self) -> int:
        return self.n_trees + self.n_effect_trees

    def _sample_outcome(
        self, X: Floats, data: Data, weights: Floats | None, schedule: Schedule
    ) -> Posterior:
        effect = TreePrior(self.n_effect_trees, self.effect_split_base, self.effect_split_power)
        modifiers = np.r_[self.moderating(data), False][: X.shape[1]]
        priors = self._prior(), effect
        return sample_bcf(
            X, data.y, weights, priors, schedule, treated=data.d, moderators=modifiers
        )
