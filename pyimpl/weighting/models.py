"""The working models of an estimator: how they are specified, checked and fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from pyimpl import logistic, regression, sandwich
from pyimpl.arrays import Floats
from pyimpl.crossfit import Job, Nuisance, cross_fit
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature, ResultType_co, require_aligned, require_folds
from pyimpl.folds import Folds
from pyimpl.learners.linear import Linear, Logit
from pyimpl.learners.scikit import LearnerLike
from pyimpl.learners.sieve import Sieve
from pyimpl.options import IMPUTED_ARMS, Covariates, Range, Seed, suggest
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

PARAMETRIC = (Linear, Logit, Sieve)


@dataclass(frozen=True)
class Fitted:
    """A model's prediction for every row. `model` is None unless it is a parametric fit."""

    values: Floats
    nuisance: Nuisance | None = None
    model: regression.LinearModel | None = None

    def propagate(self, derivative: Floats, runtime: Runtime) -> Floats | float:
        """What each row adds to an estimate's error by moving this fit.

        `derivative` is that of the estimate in each of `values`. Known values add nothing, and
        a learner's fit has no such expansion.
        """
        if self.model is None or self.nuisance is None:
            return 0.0
        part = self.nuisance
        weights = part.weights
        if part.rows is not None:
            weights = part.rows * (1.0 if weights is None else weights)
        return sandwich.through_model(
            self.model, part.X, part.y, self.values, weights, derivative, runtime
        )


class ModelBased(Estimator[ResultType_co]):
    """An estimator built on predictions of "treatment", "outcome_0" and "outcome_1".

    `Linear`, `Logit` and `Sieve` are fitted to all rows, and any other learner out of fold.
    `fit` also takes `predictions`, a dict of arrays under those names.
    """

    n_folds: Annotated[int, Range(1, 100_000)] = 5
    seed: Seed = 0

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        """Each learning problem, or the values themselves where they are known."""
        raise NotImplementedError

    def plan(self, data: Data, predictions: Any = None) -> dict[str, Nuisance | Floats]:
        """`models`, with the caller's predictions in the place of their learners."""
        planned = self.models(data)
        if not isinstance(predictions, Mapping | None):
            raise InputError("predictions must be a dict of arrays, by the name of each model.")
        for name, given in (predictions or {}).items():
            if name not in planned:
                raise InputError(f"{self!r} has no model {name!r}. {suggest(name, planned)}")
            require_aligned(data, given, f"predictions[{name!r}]")
            values = np.squeeze(given)
            is_numbers = values.dtype.kind in "fiub" and np.isfinite(values).all()
            if not is_numbers or values.shape != (data.n_obs,):
                raise InputError(f"predictions[{name!r}] must be {data.n_obs:,} finite numbers.")
            planned[name] = values.astype(np.float64)
        return planned

    def _honours(self) -> set[Feature]:
        return {"weights", "clusters", "missing covariates"}

    def _check(self, data: Data, *, predictions: Any = None) -> None:
        for name, part in self.plan(data, predictions).items():
            if not isinstance(part, Nuisance):
                if name == "treatment" and ((part < 0) | (part > 1)).any():
                    raise InputError("The given propensities must be probabilities, from 0 to 1.")
                continue
            part.check()
            if name == "treatment" and not part.binary:
                raise InputError(
                    f"{part.learner!r} cannot learn the propensity, which is a probability. "
                    "Use a classifier, such as Logit() or Forest()."
                )
            if not is_parametric(part):
                require_folds(data, self.n_folds)
            elif (n_rows := training_size(part)) <= part.X.shape[1] + 1:
                raise InputError(
                    f"{part.learner!r} has {n_rows} rows to learn {name} from "
                    f"{part.X.shape[1]} covariates. Use fewer covariates, or Lasso()."
                )

    def _fit_models(self, data: Data, runtime: Runtime, predictions: Any) -> dict[str, Fitted]:
        planned = self.plan(data, predictions)
        learned = {name: part for name, part in planned.items() if is_learned(part)}
        values = self._cross_fit(data, learned, runtime) if learned else {}
        planned |= values
        fitted = {
            name: _fit_parametric(part, runtime) if isinstance(part, Nuisance) else Fitted(part)
            for name, part in planned.items()
        }
        if "treatment" in fitted and fitted["treatment"].model:
            _refuse_separation(fitted["treatment"].values, data)
        return fitted

    def _cross_fit(self, data: Data, parts: dict[str, Any], runtime: Runtime) -> dict[str, Floats]:
        stream = RStream.seeded(self.seed)
        folds = Folds.draw_for(stream, data, self.n_folds)
        jobs = [Job(part, folds, stream.spawn(self.n_folds)) for part in parts.values()]
        return dict(zip(parts, cross_fit(jobs, runtime), strict=True))


class PropensityBased(ModelBased[ResultType_co]):
    """`propensity` names a column of known probabilities, in the place of `treatment_learner`."""

    treatment_learner: LearnerLike = Logit()
    treatment_covariates: Covariates | None = None
    propensity: str | None = None

    def treatment_model(self, data: Data) -> dict[str, Nuisance | Floats]:
        """The learner's problem, or the known probabilities."""
        if self.propensity is not None:
            return {"treatment": data.column(self.propensity)}
        learner, covariates = self.treatment_learner, self.treatment_covariates
        return {"treatment": _nuisance("treatment", learner, data, covariates, data.d)}

    def _refuse_unused(self, why: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) != getattr(type(self), option):
                raise InputError(f"{type(self).__name__}: {option} is not used, since {why}.")

    def _validate(self) -> None:
        if self.propensity is not None:
            self._refuse_unused("propensity is known", "treatment_learner", "treatment_covariates")


def is_parametric(part: object) -> bool:
    """Whether an entry of a plan is fitted to all rows, with a variance that can allow for it."""
    return isinstance(part, Nuisance) and isinstance(part.learner, PARAMETRIC)


def is_learned(part: object) -> bool:
    """Whether an entry of a plan is cross-fitted."""
    return isinstance(part, Nuisance) and not is_parametric(part)


def training_size(part: Nuisance) -> int:
    """How many rows a fit without folds learns from."""
    return len(part.y) if part.rows is None else int(part.rows.sum())


def outcome_models(
    data: Data, learner: LearnerLike | None, covariates: Covariates | None, estimand: str
) -> dict[str, Nuisance | Floats]:
    """A problem for each arm whose outcome must be imputed: by default `Linear`, or `Logit`."""
    if learner is None:
        learner = Logit() if is_binary(data.y) else Linear()
    whole = _nuisance("outcome", learner, data, covariates, data.y)
    return {
        f"outcome_{arm}": replace(whole, name=f"outcome_{arm}", rows=data.d == arm)
        for arm in IMPUTED_ARMS[estimand]
    }


def vanishing_clip(n_rows: int) -> float:
    """The bound of Gruber et al. (2022), whose bias shrinks faster than the standard error."""
    return min(5 / (math.sqrt(n_rows) * math.log(n_rows)), 0.25)


def _nuisance(
    name: str, learner: LearnerLike, data: Data, covariates: Covariates | None, y: Floats
) -> Nuisance:
    X = data.X if covariates is None else data.design(covariates, for_learner=True).X
    weights = None if data.weights is None else data.weights / data.weights.mean()
    return replace(Nuisance.of(name, learner, data, X, y), weights=weights)


def _fit_parametric(part: Nuisance, runtime: Runtime) -> Fitted:
    model: regression.LinearModel
    if isinstance(part.learner, Sieve):
        every_row = np.arange(len(part.y))
        sieve = part.learner.fit(part.training(every_row, RStream.seeded(0), runtime))
        part, model = replace(part, X=sieve.basis(part.X)), sieve.logit
    else:
        among = None if part.rows is None else np.flatnonzero(part.rows)
        rows = slice(None) if among is None else among
        weights = None if part.weights is None else part.weights[rows]
        regress = logistic.logit if part.binary else regression.least_squares
        model = regress(part.X, part.y[rows], weights, runtime, among)
    return Fitted(model.predict(part.X), part, model)


def _refuse_separation(e: Floats, data: Data) -> None:
    if e[data.d == 1].min() > e[data.d == 0].max() + 1e-8:
        raise InputError(
            f"The covariates separate the arms of {data.treatment!r} completely, so no weights "
            "can make them alike. Leave out the covariates that determine the treatment."
        )
