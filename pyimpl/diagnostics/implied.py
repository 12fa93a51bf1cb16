"""The weights that an estimator gives the rows, whether or not it states them."""

from typing import Any

import numpy as np

from pyimpl import balancing, regression
from pyimpl.arrays import Floats
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.result import Result
from pyimpl.runtime import single_threaded_blas

INVERSE_PROPENSITY = {"IPW", "AIPW", "TMLE", "CausalForest", "DRLearner", "IPWLearner"}


def has_two_arms(data: Data) -> bool:
    """Whether there is one binary treatment, and the covariates alone identify its effect."""
    return len(data.treatment_names) == 1 and not data.instrument_names and is_binary(data.d)


def own_propensity(result: Result) -> Floats | None:
    """The estimator's probabilities of treatment, averaged over its repeats, if it has any."""
    e: Any = getattr(result, "propensity", None)
    if not isinstance(e, np.ndarray) or not ((e >= 0) & (e <= 1)).all():
        return None
    return np.asarray(e.reshape(result.n_obs, -1).mean(axis=1))


def as_clipped(result: Result, e: Floats, least_clip: float = 0.0) -> Floats:
    """`e`, clipped as the result's estimator clips. DML clips both ends for any estimand."""
    estimator = result.estimator
    clip = getattr(result, "clip", None) or estimator.options().get("clip") or least_clip
    ends = "ATE" if type(estimator).__name__ == "DML" else estimator.estimand
    return np.clip(e, *balancing.propensity_bounds(ends, clip))


def inverse_propensity_weights(result: Result, e: Floats, least_clip: float = 0.0) -> Floats:
    """The balancing weights of the result's estimand."""
    data, e = result.data, as_clipped(result, e, least_clip)
    return data.row_weights * balancing.row_weights(e, data.d, result.estimator.estimand)


@single_threaded_blas()
def implied_weights(result: Any) -> Floats | None:
    """Weights that sum to the size of each arm, or None if the estimate is no weighted contrast."""
    data, name = result.data, type(result.estimator).__name__
    if not has_two_arms(data):
        return None
    w, sign, e = data.row_weights, 2 * data.d - 1, own_propensity(result)
    if name == "DifferenceInMeans":
        weights = w
    elif name == "KernelRegression":
        weights = result.outcome_weights
    elif name == "OLS" and result.estimator.interact:
        weights = _arm_regression_weights(data, result.estimand)
    elif name in ("OLS", "DoubleSelection"):  # Frisch, Waugh and Lovell
        X = result.adjusted_for
        weights = w * sign * (data.d - regression.least_squares(X, data.d, w).predict(X))
    elif name == "DML" and result.estimator.model == "plr":
        fitted = result.predictions["treatment"][:, :, 0].mean(axis=1)
        weights = w * sign * np.nan_to_num(data.d - fitted)
    elif name in {*INVERSE_PROPENSITY, "DML"} and e is not None:
        weights = inverse_propensity_weights(result, e)
    else:
        return None
    arms = data.d.astype(np.intp)
    return np.asarray(weights * (np.bincount(arms) / np.bincount(arms, weights))[arms])


def require_weights(result: Result) -> Floats:
    """`implied_weights`, or a refusal."""
    if (weights := implied_weights(result)) is None:
        raise InputError(
            f"{result.estimator!r} is not a weighted contrast of two arms here, so it has no "
            "weights. For the balance of the raw data, use pyimpl.diagnostics.balance(data)."
        )
    return weights


def _arm_regression_weights(data: Data, estimand: Any) -> Floats:
    """Each outcome's share in its arm's prediction at the target's mean covariates.

    See Chattopadhyay and Zubizarreta (2023).
    """
    w, weights = data.row_weights, np.empty(data.n_obs)
    target = w * data.target(estimand)
    for arm in (0, 1):
        rows = np.flatnonzero(data.d == arm)
        model = regression.least_squares(data.X, data.y[rows], w[rows], among=rows)
        point = np.r_[1, target @ data.X / target.sum() - model.centre]
        whitener = model.solution.whitener
        direction = whitener @ (point @ whitener)
        weights[rows] = w[rows] * (direction[0] + (data.X[rows] - model.centre) @ direction[1:])
    return weights
