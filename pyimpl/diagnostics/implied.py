"""The weights that an estimator gives the rows, whether or not it states them."""

from typing import Any

import numpy as np

from pyimpl import balancing, regression
from pyimpl.arrays import Floats
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.result import Result
from pyimpl.runtime import single_threaded_blas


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
    """`e`, clipped as the result's estimator clips."""
    clip = getattr(result, "clip", None) or result.estimator.options().get("clip") or least_clip
    return np.clip(e, *balancing.propensity_bounds(result._clipped_as, clip))


def inverse_propensity_weights(result: Result, e: Floats, least_clip: float = 0.0) -> Floats:
    """The balancing weights of the result's estimand."""
    data, e = result.data, as_clipped(result, e, least_clip)
    return data.row_weights * balancing.row_weights(e, data.d, result.estimator.estimand)


def residual_weights(data: Data, fitted: Floats) -> Floats:
    """Those of a regression on the treatment less its `fitted` values (Frisch, Waugh, Lovell)."""
    return np.asarray(data.row_weights * (2 * data.d - 1) * np.nan_to_num(data.d - fitted))


def regression_weights(data: Data, X: Floats) -> Floats:
    """Those of the treatment's coefficient in a regression on it and `X`."""
    return residual_weights(data, regression.least_squares(X, data.d, data.row_weights).predict(X))


def arm_regression_weights(data: Data, estimand: Any) -> Floats:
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


@single_threaded_blas()
def implied_weights(result: Result) -> Floats | None:
    """Weights that sum to the size of each arm, or None if the estimate is no weighted contrast."""
    data = result.data
    if not has_two_arms(data) or (weights := result._contrast_weights()) is None:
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
