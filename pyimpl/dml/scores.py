"""Neyman-orthogonal scores. Each is linear in the effect: ψ = aθ + b."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.regression import least_squares

Predictions: TypeAlias = Mapping[str, Floats]
Score: TypeAlias = tuple[Floats, Floats]


def doubly_robust(t: Floats, t0: Floats, t1: Floats, arm: Floats, m: Floats) -> Floats:
    """Each row's unbiased signal of how `arm` moves `t`, from arm means and a propensity `m`."""
    return t1 - t0 + arm * (t - t1) / m - (1 - arm) * (t - t0) / (1 - m)


def on_the_treated(y: Floats, y0: Floats, d: Floats, m: Floats) -> Score:
    """The effect on the treated, from the controls' outcome model `y0` and the propensity `m`."""
    return -d, (y - y0) * (d - m * (1 - d) / (1 - m))


def interactive(y: Floats, d: Floats, fitted: Predictions, clip: float, estimand: str) -> Score:
    """IRM: any effect function of a binary treatment."""
    m = _propensity(d, fitted["treatment"], clip, "the treatment")
    if estimand == "ATT":
        return on_the_treated(y, fitted["outcome_0"], d, m)
    if estimand == "ATC":
        return on_the_treated(-y, -fitted["outcome_1"], 1 - d, 1 - m)
    return -np.ones(len(y)), doubly_robust(y, fitted["outcome_0"], fitted["outcome_1"], d, m)


def interactive_iv(y: Floats, d: Floats, z: Floats, fitted: Predictions, clip: float) -> Score:
    """IIVM: the effect on those whom a binary instrument moves."""
    m = _propensity(z, fitted["instrument"], clip, "the instrument")
    d0 = fitted.get("treatment_0", np.zeros(len(d)))  # no always-takers
    d1 = fitted.get("treatment_1", np.ones(len(d)))  # no never-takers
    on_outcome = doubly_robust(y, fitted["outcome_0"], fitted["outcome_1"], z, m)
    return -doubly_robust(d, d0, d1, z, m), on_outcome


def partially_linear(
    y: Floats, d: Floats, Z: Floats, fitted: Predictions, weights: Floats | None
) -> Score:
    """PLR, and PLIV if `Z` has columns. With an adjusted outcome it is of the IV type."""
    if "outcome" not in fitted:  # nothing is taken out of y and d
        return -fitted["first_stage"] * d, fitted["first_stage"] * y
    u, v = y - fitted["outcome"], _residual(d, fitted["treatment"], "the treatment")
    if Z.shape[1] == 0:
        s = v
    elif "first_stage" in fitted:
        s = fitted["first_stage"] - fitted["treatment"]
        if s.std() <= 1e-7 * d.std():
            raise InputError(
                "The first stage makes no use of the instruments, so the effect is not identified. "
                "Use stronger instruments, or a learner that shrinks less."
            )
    elif Z.shape[1] == 1:
        s = _residual(Z[:, 0], fitted["instrument"], "the instrument")
    else:
        residuals = Z - np.column_stack([fitted[f"instrument_{k + 1}"] for k in range(Z.shape[1])])
        s = least_squares(residuals, v, weights).predict(residuals)
    if "adjusted_outcome" in fitted:
        return -s * d, s * (y - fitted["adjusted_outcome"])
    return -s * v, s * u


def _propensity(arm: Floats, fitted: Floats, clip: float, what: str) -> Floats:
    _residual(arm, fitted, what)
    return np.clip(fitted, clip, 1 - clip)


def _residual(values: Floats, fitted: Floats, what: str) -> Floats:
    residual = values - fitted
    if residual.std() <= 1e-7 * values.std():
        raise InputError(
            f"The covariates determine {what}, so the effect is not identified. "
            "Leave out the covariate that encodes it."
        )
    return residual
