"""The propensity score as a matching column: a fitted logit's, a learner's or the user's own."""

import numpy as np
from scipy import special

from pyimpl import logistic
from pyimpl.arrays import Floats
from pyimpl.crossfit import Job, Nuisance, cross_fit
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.learners.linear import Logit
from pyimpl.matching.estimator import N_FOLDS, Matching
from pyimpl.matching.result import require_overlap
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime


def check(spec: Matching, data: Data, given: Floats | None) -> None:
    """Refuse a score or a learner that cannot be used."""
    if spec.score_scale is None:
        if given is not None:
            raise InputError('propensity is given but not used. Add metric="propensity".')
    elif (own := supplied(spec, data, given)) is not None:
        name = "propensity" if given is not None else f"Column {spec.propensity!r}"
        ends_allowed = spec.score_scale == "propensity"
        inside = (own >= 0) & (own <= 1) if ends_allowed else (own > 0) & (own < 1)
        if not inside.all():
            raise InputError(
                f"{name} must hold a probability for each of the {data.n_obs:,} rows"
                f"{'' if ends_allowed else ', strictly between 0 and 1'}. "
                "To match on a score of another scale, make it the only covariate."
            )
    elif not data.names:
        raise InputError("A propensity score needs covariates, or propensity=<your column>.")
    elif not isinstance(spec.treatment_learner, Logit):
        _nuisance(spec, data).check()


def supplied(spec: Matching, data: Data, given: Floats | None) -> Floats | None:
    """The user's own probabilities, if any."""
    return data.column(spec.propensity) if given is None and spec.propensity is not None else given


def fit(
    spec: Matching, data: Data, given: Floats | None, runtime: Runtime
) -> tuple[Floats, logistic.LogitModel | None]:
    """The score on its matching scale, and the logit behind it if it is a fitted one."""
    as_probability = spec.score_scale == "propensity"
    probability = supplied(spec, data, given)
    if probability is None and isinstance(spec.treatment_learner, Logit):
        model = logistic.logit(data.X, data.d, data.weights, runtime)
        log_odds = model.linear_predictor(data.X)
        require_overlap(log_odds, data)
        return logistic.probability(log_odds) if as_probability else log_odds, model
    if probability is None:  # out of fold, or a flexible learner would separate the arms
        stream = RStream.seeded(spec.seed)
        folds = Folds.draw(stream, data.n_obs, N_FOLDS)
        job = Job(_nuisance(spec, data), folds, stream.spawn(N_FOLDS))
        least = 0.5 / data.n_obs  # a forest can predict 0, which has no logit
        probability = np.clip(cross_fit([job], runtime)[0], least, 1 - least)
    return probability if as_probability else special.logit(probability), None


def _nuisance(spec: Matching, data: Data) -> Nuisance:
    return Nuisance.of("the propensity score", spec.treatment_learner, data, data.X, data.d)
