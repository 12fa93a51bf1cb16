"""The weights that make each arm resemble an estimand's population (Li, Morgan and Zaslavsky 2018).

With propensity e, they are h(e) / e for the treated and h(e) / (1 − e) for the controls, where the
tilt h is 1 for the ATE, e for the ATT, 1 − e for the ATC and e (1 − e) for the ATO.
"""

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.errors import InputError

# The powers of e and of 1 − e in the tilt.
TILTS = {"ATE": (0, 0), "ATT": (1, 0), "ATC": (0, 1), "ATO": (1, 1)}


def propensity_bounds(estimand: str, clip: float) -> tuple[float, float]:
    """Clip only where the estimand divides: a propensity near 0 does the ATT no harm."""
    of_e, of_complement = TILTS[estimand]
    return (0.0 if of_e else clip), (1.0 if of_complement else 1 - clip)


def clipped(e: Floats, estimand: str, clip: float) -> Floats:
    """`e` within `propensity_bounds`, or a refusal if the estimand would still divide by zero."""
    e = np.clip(e, *propensity_bounds(estimand, clip))
    of_e, of_complement = TILTS[estimand]
    if (e.min() == 0 and not of_e) or (e.max() == 1 and not of_complement):
        raise InputError("A propensity of 0 or 1 makes a weight infinite. Set clip above 0.")
    return e


def arm_weights(e: Floats, arm: int, estimand: str) -> Floats:
    """The weights of rows that are all in one arm."""
    of_e, of_complement = _powers(arm, estimand)
    return e**of_e * (1 - e) ** of_complement


def arm_slopes(e: Floats, arm: int, estimand: str) -> Floats:
    """The derivative of `arm_weights` in e."""
    match _powers(arm, estimand):
        case (-1, _):
            return -1 / e**2
        case (_, -1):
            return 1 / (1 - e) ** 2
        case (of_e, of_complement):
            return np.full(len(e), float(of_e - of_complement))


def row_weights(e: Floats, d: Floats, estimand: str) -> Floats:
    """Each row's weight within its own arm."""
    weights = np.empty(len(d))
    for arm in (0, 1):
        weights[d == arm] = arm_weights(e[d == arm], arm, estimand)
    return weights


def _powers(arm: int, estimand: str) -> tuple[int, int]:
    of_e, of_complement = TILTS[estimand]
    return of_e - arm, of_complement - (1 - arm)
