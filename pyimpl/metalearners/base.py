"""What the meta-learners share: folds, the cross-fitted first stage and the average effect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.balancing import clipped, propensity_bounds
from pyimpl.crossfit import Job, Nuisance, cross_fit
from pyimpl.data import Data
from pyimpl.dml import scores
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature, require_aligned, require_folds
from pyimpl.folds import Folds
from pyimpl.heterogeneity.evidence import Evidence
from pyimpl.learners.scikit import LearnerLike, as_learner
from pyimpl.learners.stack import Stack
from pyimpl.metalearners.models import OnAllRows
from pyimpl.metalearners.result import MetaLearnerResult
from pyimpl.options import Clip, Range, Seed
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

# Row effects are predictions, which undersmoothing would only make noisier.
FIRST_LEARNER = Stack(undersmooth=False)


@dataclass
class Stages:
    """One fit in progress. `fitted` gathers the first stage's predictions, by name."""

    data: Data
    folds: Folds
    stream: RStream
    runtime: Runtime
    nuisances: dict[str, Nuisance]
    is_propensity_known: bool
    fitted: dict[str, Floats] = field(default_factory=dict)

    def cross_fit(self, nuisances: Sequence[Nuisance]) -> list[Floats]:
        n_cells = self.folds.n_cells
        jobs = [Job(nuisance, self.folds, self.stream.spawn(n_cells)) for nuisance in nuisances]
        return cross_fit(jobs, self.runtime)

    def on_all_rows(self, nuisance: Nuisance) -> OnAllRows:
        return OnAllRows(nuisance, self.stream.seed(), Runtime(self.runtime.n_jobs))


class MetaLearner(Estimator[MetaLearnerResult]):
    """Subclasses list their outcome models, and turn the first stage into row effects.

    The average effect solves the doubly robust score of the first stage, as in `DML`.
    `fit` also takes a known `propensity`, one number or one per row, and `folds`, a label per row.
    """

    treatment_learner: LearnerLike = FIRST_LEARNER
    n_folds: Annotated[int, Range(2, 100_000)] = 5
    clip: Clip = 0.01
    seed: Seed = 0

    def _outcome_models(self, data: Data, X: Floats) -> list[Nuisance]:
        raise NotImplementedError

    def _row_effects(self, stages: Stages) -> dict[str, Any]:
        """The result's `cate` and `model`. It leaves outcome_0 and outcome_1 in `fitted`."""
        raise NotImplementedError

    def _confounders(self, data: Data) -> Floats:
        return data.X

    def _nuisances(self, data: Data) -> dict[str, Nuisance]:
        X = self._confounders(data)
        treatment = Nuisance.of("treatment", self.treatment_learner, data, X, data.d)
        return {one.name: one for one in [treatment, *self._outcome_models(data, X)]}

    def _validate(self) -> None:
        if not as_learner(self.treatment_learner).classifies(True):
            raise InputError(
                f"{type(self).__name__}: treatment_learner must predict probabilities, and "
                f"{self.treatment_learner!r} does not. Use a classifier, such as Logit()."
            )

    def _honours(self) -> set[Feature]:
        return {"weights", "clusters", "missing covariates"}

    def _check(self, data: Data, *, propensity: Any = None, folds: Any = None) -> None:
        if not data.names:
            raise InputError(f"{type(self).__name__} needs a covariate. Without any, use OLS.")
        require_folds(data, self.n_folds)
        if folds is not None:
            self._given_folds(data, folds)
        for one in self._nuisances(data).values():
            if propensity is None or one.name != "treatment":
                one.check()

    def _fit(
        self, data: Data, runtime: Runtime, *, propensity: Any = None, folds: Any = None
    ) -> MetaLearnerResult:
        stream, is_known = RStream.seeded(self.seed), propensity is not None
        if folds is None:
            split = Folds.draw_for(stream, data, self.n_folds)
        else:
            split = self._given_folds(data, folds)
        stages = Stages(data, split, stream, runtime, self._nuisances(data), is_known)
        fitted = stages.fitted
        if is_known:
            fitted["treatment"] = propensity
        learned = {name: one for name, one in stages.nuisances.items() if name not in fitted}
        fitted |= zip(learned, stages.cross_fit(list(learned.values())), strict=True)
        e, particular = self._propensity(stages), self._row_effects(stages)

        bounded = clipped(fitted["treatment"], self.estimand, self.clip)
        n_clipped = np.count_nonzero(bounded != fitted["treatment"])
        a, b = scores.interactive(data.y, data.d, fitted | {"treatment": bounded}, 0, self.estimand)
        estimate, contributions = inference.solve_linear_score(a, b, data.weights)
        mean = fitted.get("outcome", e * fitted["outcome_1"] + (1 - e) * fitted["outcome_0"])
        low, high = propensity_bounds(self.estimand, self.clip)
        caution = (
            f"Poor overlap: the propensity of {n_clipped:,} row(s) was clipped to "
            f"[{low:g}, {high:g}]. Effects there are extrapolated, and the average may be biased."
        )
        shared: dict[str, Any] = {
            "estimate": estimate,
            "std_error": float(np.sqrt(inference.variance(contributions, data.clusters))),
            "own_evidence": Evidence.of(data, mean, e, self._scores(stages)),
        }
        return MetaLearnerResult(
            estimator=self,
            data=data,
            folds=split,
            predictions=fitted,
            nuisance_error={name: one.error(fitted[name]) for name, one in learned.items()},
            n_clipped=int(n_clipped),
            cautions=(caution,) if n_clipped else (),
            **shared | particular,
        )

    def _propensity(self, stages: Stages) -> Floats:
        return clipped(stages.fitted["treatment"], "ATE", self.clip)

    def _scores(self, stages: Stages) -> Floats:
        """Each row's doubly robust score, whose mean at x is the effect at x."""
        return scores.interactive(stages.data.y, stages.data.d, stages.fitted, self.clip, "ATE")[1]

    def _given_folds(self, data: Data, folds: Any) -> Folds:
        require_aligned(data, folds, "folds")
        splits = Folds.given([folds] if isinstance(folds, Folds) else folds, data.clusters)
        if [split.n_folds for split in splits] != [self.n_folds]:
            raise InputError(f"folds must be one split into n_folds={self.n_folds} folds.")
        return splits[0]


def arm_models(learner: LearnerLike, data: Data, X: Floats) -> list[Nuisance]:
    """The mean outcome of the controls, and that of the treated."""
    return [Nuisance.of(f"outcome_{arm}", learner, data, X, data.y, arm) for arm in (0, 1)]
