"""Targeted maximum likelihood (van der Laan and Rubin 2006; Gruber and van der Laan 2010)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pyimpl import inference, logistic
from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.learners.scikit import LearnerLike
from pyimpl.learners.stack import Stack
from pyimpl.options import Clip, Covariates
from pyimpl.runtime import Runtime
from pyimpl.weighting.models import (
    PropensityBased,
    outcome_models,
    vanishing_clip,
)
from pyimpl.weighting.result import WeightingResult

MARGIN = 0.0005  # keeps a scaled prediction from 0 and 1, where it has no log odds


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TMLEResult(WeightingResult):
    """`targeted` has each row's outcome without and with treatment, after the fluctuation."""

    targeted: Floats


class TMLE(PropensityBased[TMLEResult]):
    """Outcome predictions, tilted until their weighted residuals vanish, and then averaged.

    The tilt is logistic, so each mean stays within the range of the outcome. The inverse
    propensity is its covariate, or with `weighted` its weight, which is steadier under poor
    overlap. `clip` bounds what is divided by, by default at 5 / (√n ln n).
    """

    outcome_learner: LearnerLike = Stack()
    treatment_learner: LearnerLike = Stack()
    outcome_covariates: Covariates | None = None
    weighted: bool = False
    clip: Clip | None = None

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        treatment = self.treatment_model(data)
        return treatment | outcome_models(
            data, self.outcome_learner, self.outcome_covariates, self.estimand
        )

    def clip_on(self, data: Data) -> float:
        """`clip`, or its default for these data."""
        return vanishing_clip(data.n_obs) if self.clip is None else self.clip

    def contributions(self, data: Data, e: Floats, targeted: Floats) -> Floats:
        """Each row's share of the two means' errors: its efficient influence value over n."""
        w = data.row_weights
        target = w * data.target(self.estimand)
        spread = target[:, None] * (targeted - np.average(targeted, axis=0, weights=target))
        residuals = (data.d[:, None] == [0, 1]) * (data.y[:, None] - targeted)
        corrections = w[:, None] * self._clever_covariates(data, e) * residuals
        return np.asarray((spread + corrections) / target.sum())

    def _clever_covariates(self, data: Data, e: Floats) -> Floats:
        """Each row's weight if it were a control, and if it were treated."""
        chances = np.maximum(np.column_stack([1 - e, e]), self.clip_on(data))
        if self.estimand != "ATE":  # the target arm has no model to tilt
            chances[:, int(self.estimand == "ATT")] = np.inf
        if not chances.all():
            raise InputError("A propensity of 0 or 1 makes a weight infinite. Set clip above 0.")
        tilt = {"ATE": np.ones(len(e)), "ATT": e, "ATC": 1 - e}[self.estimand]
        return tilt[:, None] / chances

    def _check(self, data: Data, *, predictions: Any = None) -> None:
        if data.y.min() == data.y.max():
            raise InputError(f"Outcome {data.outcome!r} is constant, so TMLE cannot scale it.")
        super()._check(data, predictions=predictions)

    def _fit(self, data: Data, runtime: Runtime, *, predictions: Any = None) -> TMLEResult:
        fitted = self._fit_models(data, runtime, predictions)
        e, w = fitted["treatment"].values, data.row_weights / data.row_weights.mean()
        # The target arm of the ATT or ATC has no model, for its rows show their own outcomes.
        arms = [arm for arm in (0, 1) if f"outcome_{arm}" in fitted]
        initial = np.column_stack([fitted[f"outcome_{arm}"].values for arm in arms])
        in_arm, clever = data.d[:, None] == arms, self._clever_covariates(data, e)[:, arms]
        targeted = np.column_stack([data.y, data.y])
        targeted[:, arms] = self._tilt(data.y, initial, 1.0 * in_arm, clever, w, runtime)

        means = np.average(targeted, axis=0, weights=w * data.target(self.estimand))
        covariance = inference.covariance(self.contributions(data, e, targeted), data.clusters)
        if not data.cluster_names:
            covariance *= data.n_obs / (data.n_obs - 1)
        fields: dict[str, Any] = {"clip": self.clip_on(data), "targeted": targeted}
        return TMLEResult.of_fits(
            self, data, fitted, means, covariance, given=predictions, **fields
        )

    def _tilt(
        self,
        y: Floats,
        initial: Floats,
        in_arm: Floats,
        clever: Floats,
        w: Floats,
        runtime: Runtime,
    ) -> Floats:
        """One logistic regression of the scaled outcome, offset by the initial predictions."""
        low, span = y.min(), np.ptp(y)
        log_odds = special.logit(np.clip((initial - low) / span, MARGIN, 1 - MARGIN))
        direction = np.ones_like(clever) if self.weighted else clever
        weights = w * (in_arm * (clever if self.weighted else 1)).sum(axis=1)
        used = weights > 0
        design, offset = (in_arm * direction)[used], (in_arm * log_odds).sum(axis=1)[used]
        solution, converged = logistic.solve_logistic(
            lambda rows: design[rows].copy(), (y[used] - low) / span, weights[used], runtime, offset
        )
        # If each arm's outcome is constant, the tilt rightly runs on towards it.
        if not converged and any(np.ptp(y[rows > 0]) for rows in in_arm.T):
            raise InputError(
                "TMLE's fluctuation does not converge, because a few rows have enormous weights. "
                "Use weighted=True, or raise clip."
            )
        return np.asarray(low + span * special.expit(log_odds + direction * solution.coefficients))
