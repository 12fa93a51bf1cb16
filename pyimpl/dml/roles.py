"""The nuisance functions that each model needs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data, is_binary
from pyimpl.learners.base import Learner
from pyimpl.learners.scikit import LearnerLike, as_learner
from pyimpl.options import IMPUTED_ARMS

if TYPE_CHECKING:
    from pyimpl.dml.estimator import DML

Target = Literal["outcome", "treatment", "instrument", "adjusted_outcome", "first_stage"]


@dataclass(frozen=True)
class Role:
    """The mean of `target` given the covariates, in one `arm` if that is given.

    The adjusted outcome is y − θ₀d, for a first estimate θ₀. The first stage is the treatment
    given the instruments too, and a role that `projects` it learns from its fitted values. Roles
    that are `pooled` share one model, which learns from both arms.
    """

    name: str
    target: Target
    learner: Learner
    binary: bool
    arm: int | None = None
    instrument: int = 0
    pooled: bool = False
    projects: bool = False

    @property
    def family(self) -> Target:
        """Roles of one family are all learned, or all given by the caller."""
        return "first_stage" if self.projects else self.target

    def nuisance(self, data: Data, treatment: int = 0, first_estimate: float = 0.0) -> Nuisance:
        """The learning problem for one treatment, to which any others are covariates."""
        d, others = data.treatments[:, treatment], np.delete(data.treatments, treatment, axis=1)
        if self.target == "first_stage":
            others = np.hstack([data.instruments, others])
        return Nuisance(
            name=self.name,
            learner=self.learner,
            X=np.asfortranarray(np.hstack([data.X, others])) if others.size else data.X,
            y=self._values(data, d, first_estimate),
            binary=self.binary,
            rows=None if self.arm is None else arms(data) == self.arm,
            weights=data.weights,
            clusters=data.clusters,
        )

    def _values(self, data: Data, d: Floats, first_estimate: float) -> Floats:
        match self.target:
            case "outcome":
                return data.y
            case "treatment" | "first_stage":
                return d
            case "instrument":
                return data.instruments[:, self.instrument]
        return data.y - first_estimate * d


def arms(data: Data) -> Floats:
    """Those of the instrument if there is one, and otherwise those of the treatment."""
    return data.instruments[:, 0] if data.instrument_names else data.d


def roles(dml: "DML", data: Data) -> list[Role]:
    """The model's nuisances, in the order in which R fits them and so draws their seeds.

    A learner that can do either classifies a 0/1 target wherever R's DoubleML takes a classifier.
    """
    instrument_learner = _first(dml.instrument_learner, dml.treatment_learner)
    learners: dict[Target, LearnerLike] = {
        "outcome": dml.outcome_learner,
        "treatment": dml.treatment_learner,
        "instrument": instrument_learner,
        "first_stage": instrument_learner,
        "adjusted_outcome": _first(dml.adjusted_outcome_learner, dml.outcome_learner),
    }

    def role(target: Target, binary: bool = False, arm: int | None = None, k: int = 0) -> Role:
        learner, number = as_learner(learners[target]), arm
        if target == "instrument" and len(data.instrument_names) > 1:
            number = k + 1
        name = target if number is None else f"{target}_{number}"
        pooled = dml.pool_arms and target == "outcome"
        return Role(name, target, learner, learner.classifies(binary), arm, k, pooled)

    adjusted = [role("adjusted_outcome")] if dml.score == "iv_type" else []
    outcomes = [role("outcome", is_binary(data.y), arm) for arm in IMPUTED_ARMS[dml.estimand]]
    match dml.model:
        case "plr":
            return [role("outcome"), role("treatment", is_binary(data.treatments)), *adjusted]
        case "irm":
            return [role("treatment", True), *outcomes]
        case "pliv" if dml.partial_out == "instruments":
            return [role("first_stage")]
        case "pliv" if dml.partial_out == "both":
            return [role("outcome"), role("first_stage"), replace(role("treatment"), projects=True)]
        case "pliv":
            instruments = [role("instrument", k=k) for k in range(len(data.instrument_names))]
            return [role("outcome"), role("treatment"), *instruments, *adjusted]
    varies = (dml.always_takers, dml.never_takers)
    treatments = [role("treatment", True, arm) for arm in (0, 1) if varies[arm]]
    return [role("instrument", True), *outcomes, *treatments]


def _first(chosen: LearnerLike | None, fallback: LearnerLike) -> LearnerLike:
    return fallback if chosen is None else chosen  # an unfitted ensemble has no truth value
