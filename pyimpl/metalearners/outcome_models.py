"""The S-, T- and X-learners of Künzel, Sekhon, Bickel and Yu (2019)."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.learners.scikit import LearnerLike
from pyimpl.metalearners.base import FIRST_LEARNER, MetaLearner, Stages, arm_models
from pyimpl.metalearners.final_stage import FINAL_LEARNER, final_stage
from pyimpl.metalearners.models import Crossed, Difference, Switched, crossed


class SLearner(MetaLearner):
    """One model of the outcome given the covariates and the treatment: τ(x) = μ(x, 1) − μ(x, 0).

    `treatment_learner` serves the average effect and the analyses only.
    """

    outcome_learner: LearnerLike = FIRST_LEARNER

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        outcome = Nuisance.of("outcome_given_arm", self.outcome_learner, data, X, data.y)
        return [outcome.pooled(data.d)]

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        fitted, joint = stages.fitted, replace(stages.nuisances["outcome_given_arm"], scenarios=())
        y0, y1 = fitted["outcome_0"], fitted["outcome_1"] = fitted[joint.name].T
        fitted[joint.name] = np.where(stages.data.d, y1, y0)
        return {"cate": y1 - y0, "model": Switched(stages.on_all_rows(joint))}


class TLearner(MetaLearner):
    """A model of the outcome in each arm: τ(x) = μ₁(x) − μ₀(x).

    `treatment_learner` serves the average effect and the analyses only.
    """

    outcome_learner: LearnerLike = FIRST_LEARNER

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        return arm_models(self.outcome_learner, data, X)

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        arms = (stages.on_all_rows(stages.nuisances[f"outcome_{arm}"]) for arm in (0, 1))
        cate = stages.fitted["outcome_1"] - stages.fitted["outcome_0"]
        return {"cate": cate, "model": Difference(*arms)}


class XLearner(MetaLearner):
    """Each arm's model imputes the other arm's effects, which `final_learner` then learns.

    The propensity blends the two results. It suits arms of very different sizes.
    """

    outcome_learner: LearnerLike = FIRST_LEARNER
    final_learner: LearnerLike = FINAL_LEARNER

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        return arm_models(self.outcome_learner, data, X)

    def _check(self, data: Data, *, propensity: Any = None, folds: Any = None) -> None:
        super()._check(data, propensity=propensity, folds=folds)
        self._nuisances(data)["treatment"].check()  # new rows have no known propensity
        final_stage(self.final_learner, data, data.X, data.y, data.weights).check()

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        data, fitted = stages.data, stages.fitted
        imputed = np.where(data.d, data.y - fitted["outcome_0"], fitted["outcome_1"] - data.y)
        arms = [
            final_stage(self.final_learner, data, data.X, imputed, data.weights, arm)
            for arm in (0, 1)
        ]
        control, treated = stages.cross_fit(arms)
        model = Crossed(*map(stages.on_all_rows, [*arms, stages.nuisances["treatment"]]))
        return {"cate": crossed(control, treated, fitted["treatment"]), "model": model}
