"""`IPW`, `AIPW` and `PlugIn`: one formula, with either of its two terms or both."""

from typing import Any, Literal

from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.learners.forest import Forest
from pyimpl.learners.scikit import LearnerLike
from pyimpl.options import Clip, Covariates
from pyimpl.runtime import Runtime
from pyimpl.weighting.means import potential_means
from pyimpl.weighting.models import (
    ModelBased,
    PropensityBased,
    is_learned,
    outcome_models,
    vanishing_clip,
)
from pyimpl.weighting.result import WeightingResult


class Weighting(PropensityBased[WeightingResult]):
    """What `IPW` and `AIPW` share."""

    normalize: bool = True
    clip: Clip | None = None

    def clip_on(self, data: Data) -> float:
        """`clip`. By default only a learner's propensity is clipped, for it can be 0 or 1."""
        if self.clip is not None:
            return self.clip
        is_flexible = is_learned(self.treatment_model(data)["treatment"])
        return vanishing_clip(data.n_obs) if is_flexible else 0.0

    def _fit(self, data: Data, runtime: Runtime, *, predictions: Any = None) -> WeightingResult:
        fitted, clip = self._fit_models(data, runtime, predictions), self.clip_on(data)
        figures = potential_means(data, fitted, self.estimand, clip, self.normalize, runtime)
        return WeightingResult.of_fits(self, data, fitted, *figures, clip=clip, given=predictions)


class IPW(Weighting):
    """Inverse probability weighting. `estimand="ATO"` gives overlap weights.

    With `normalize` the weights of each arm sum to one (Hájek); without, they do so only on
    average (Horvitz and Thompson).
    """

    estimand: Literal["ATE", "ATT", "ATC", "ATO"] = "ATE"  # type: ignore[assignment]

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        return self.treatment_model(data)

    def _validate(self) -> None:
        super()._validate()
        if self.estimand == "ATO" and (self.clip or not self.normalize):
            raise InputError(
                "IPW: overlap weights are bounded and always normalised. "
                'With estimand="ATO", leave clip and normalize as they are.'
            )


class AIPW(Weighting):
    """Augmented weighting, which is consistent if either of its two models is right.

    The outcome is modelled in each arm, by default with `Linear`, or `Logit` if it is 0/1. Each
    model may have covariates of its own, as a list or a formula.
    """

    outcome_learner: LearnerLike | None = None
    outcome_covariates: Covariates | None = None

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        outcomes = outcome_models(
            data, self.outcome_learner, self.outcome_covariates, self.estimand
        )
        return self.treatment_model(data) | outcomes


class PlugIn(ModelBased[WeightingResult]):
    """The mean difference between the two arms' predictions, with no correction.

    A flexible learner's bias passes into it in full, so it has a standard error only with a
    parametric model, where it is known as g-computation.
    """

    outcome_learner: LearnerLike = Forest()
    outcome_covariates: Covariates | None = None

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        return outcome_models(data, self.outcome_learner, self.outcome_covariates, self.estimand)

    def _fit(self, data: Data, runtime: Runtime, *, predictions: Any = None) -> WeightingResult:
        fitted = self._fit_models(data, runtime, predictions)
        figures = potential_means(data, fitted, self.estimand, 0.0, True, runtime)
        return WeightingResult.of_fits(self, data, fitted, *figures, clip=0.0, given=predictions)
