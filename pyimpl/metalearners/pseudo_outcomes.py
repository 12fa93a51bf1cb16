"""Learners that regress a pseudo-outcome, whose mean at x is the effect, on effect modifiers."""

import math
from typing import Any, ClassVar

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.covariates import Design
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.heterogeneity.linear import LinearEffect
from pyimpl.learners.linear import Linear, Logit
from pyimpl.learners.scikit import LearnerLike
from pyimpl.metalearners.base import FIRST_LEARNER, MetaLearner, Stages, arm_models
from pyimpl.metalearners.final_stage import FINAL_LEARNER, final_stage, shrink
from pyimpl.metalearners.models import Shrunk
from pyimpl.options import Covariates

NO_IPW_INTERVAL = (
    "Weighting by a flexibly learned propensity has no valid standard error. "
    "Use DRLearner, treatment_learner=Logit(), or a known propensity."
)


class PseudoOutcomeLearner(MetaLearner):
    """`modifiers`, a list of columns or a formula, are what the effect may vary with.

    By default they are the covariates. Any that is not a covariate is adjusted for as well.
    With `final_learner=Linear()` the effect has coefficients and standard errors. With any
    other, `shrink` keeps only as much of its variation as holds up out of fold.
    """

    final_learner: LearnerLike = FINAL_LEARNER
    modifiers: Covariates | None = None
    shrink: bool = True

    weights_final_stage: ClassVar[bool] = False

    def _own_design(self, data: Data) -> Design | None:
        return None if self.modifiers is None else data.design(self.modifiers, for_learner=True)

    def _confounders(self, data: Data) -> Floats:
        if (own := self._own_design(data)) is None:
            return data.X
        adjusted = set(data._design.levels)
        new = [not source <= adjusted for source in own.sources]
        return np.asfortranarray(np.hstack([data.X, own.X[:, new]])) if any(new) else data.X

    def _check(self, data: Data, *, propensity: Any = None, folds: Any = None) -> None:
        super()._check(data, propensity=propensity, folds=folds)
        X = (self._own_design(data) or data).X
        weights = np.ones(data.n_obs) if self.weights_final_stage else data.weights
        final_stage(self.final_learner, data, X, data.y, weights).check()

    def _regress(
        self, stages: Stages, signal: Floats, exposure: Floats | None = None
    ) -> dict[str, Any]:
        """Minimise Σ w (signal − τ(x))², or Σ w (signal − exposure τ(x))²."""
        data, own = stages.data, self._own_design(stages.data)
        X = (own or data).X
        if isinstance(self.final_learner, Linear):
            line = LinearEffect.fit(
                X, signal, data.weights, data.clusters, exposure, stages.runtime
            )
            errors = line.std_errors(X)
            return {
                "cate": line.predict(X),
                "cate_std_error": errors,
                "model": line,
                "modifiers": own,
            }
        weights = data.weights
        if exposure is not None:
            signal, weights = signal / exposure, exposure**2 * (1 if weights is None else weights)
        effect = final_stage(self.final_learner, data, X, signal, weights)
        (cate,) = stages.cross_fit([effect])
        model = stages.on_all_rows(effect)
        if not self.shrink:
            return {"cate": cate, "model": model, "modifiers": own}
        level, share, deviations = shrink(effect, cate, stages.folds)
        shrunk, cate = Shrunk(model, level, share), level + share * deviations
        return {"cate": cate, "model": shrunk, "modifiers": own, "variation_kept": share}


class IPWLearner(PseudoOutcomeLearner):
    """Regresses (y − ȳ) (d − e) / (e (1 − e)) on the modifiers. It models no outcome.

    Standard errors treat the propensity as known. That is conservative for a correct `Logit`,
    and wrong for a flexible learner, which therefore gets none.
    """

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        return []

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        data = stages.data
        level = np.full(data.n_obs, np.average(data.y, weights=data.weights))
        stages.fitted |= {"outcome_0": level, "outcome_1": level}
        effects = self._regress(stages, self._scores(stages)) | {"own_evidence": None}
        if stages.is_propensity_known or isinstance(self.treatment_learner, Logit):
            return effects
        return effects | {
            "std_error": math.nan,
            "cate_std_error": None,
            "notes": (NO_IPW_INTERVAL,),
        }


class DRLearner(PseudoOutcomeLearner):
    """Regresses the doubly robust score on the modifiers (Kennedy 2023)."""

    outcome_learner: LearnerLike = FIRST_LEARNER

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        return arm_models(self.outcome_learner, data, X)

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        return self._regress(stages, self._scores(stages))


class RLearner(PseudoOutcomeLearner):
    """Minimises Σ (y − m(x) − (d − e(x)) τ(x))² (Nie and Wager 2021).

    Rows count by e (1 − e), so poor overlap does it little harm. If the effect varies in ways
    that the final stage cannot follow, it is averaged with those weights.
    """

    outcome_learner: LearnerLike = FIRST_LEARNER

    weights_final_stage = True

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        # A restricted τ does not give the arms' means, which the average effect needs.
        is_restricted = self.modifiers is not None or isinstance(self.final_learner, Linear)
        arms = arm_models(self.outcome_learner, data, X) if is_restricted else []
        return [Nuisance.of("outcome", self.outcome_learner, data, X, data.y), *arms]

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        data, fitted, e = stages.data, stages.fitted, self._propensity(stages)
        effects = self._regress(stages, data.y - fitted["outcome"], data.d - e)
        for arm in (0, 1):
            fitted.setdefault(f"outcome_{arm}", fitted["outcome"] + (arm - e) * effects["cate"])
        return effects
