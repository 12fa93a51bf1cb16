"""The mean of each potential outcome, with every row's contribution to its error."""

from collections.abc import Mapping

import numpy as np

from pyimpl import balancing, inference
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.runtime import Runtime
from pyimpl.weighting.models import Fitted


def potential_means(
    data: Data,
    fitted: Mapping[str, Fitted],
    estimand: str,
    clip: float,
    normalize: bool,
    runtime: Runtime,
) -> tuple[Floats, Floats]:
    """The two means, controls first, and their covariance.

    Each is the target rows' mean prediction plus the arm's weighted mean residual. `IPW` has no
    predictions and `PlugIn` no weights. The contributions are those of the stacked estimating
    equations, so they allow for every parametric fit.
    """
    means, contributions = np.zeros(2), np.zeros((data.n_obs, 2), order="F")
    w = np.broadcast_to(1.0, data.n_obs) if data.weights is None else data.weights
    shown = {"ATT": 1, "ATC": 0}.get(estimand)  # the arm whose outcome the target rows show
    target = w * (1.0 if shown is None else data.d == shown)
    target /= (target_total := target.sum())
    propensity = fitted.get("treatment")
    # Measured from one of its values, an outcome far from zero keeps its digits.
    origin = data.y[0] if normalize else 0.0
    no_model = Fitted(np.broadcast_to(origin, data.n_obs))

    for arm, errors in enumerate(contributions.T):
        outcome = Fitted(data.y) if arm == shown else fitted.get(f"outcome_{arm}", no_model)
        means[arm] = origin + target @ (outcome.values - origin)
        errors += target * (outcome.values - means[arm])
        if propensity is None or arm == shown:
            errors += outcome.propagate(target, runtime)
            continue

        rows = np.flatnonzero(data.d == arm)
        e = np.clip(propensity.values[rows], *balancing.propensity_bounds(estimand, clip))
        shares = w[rows] * _finite_weights(e, arm, estimand)
        shares /= (total := shares.sum() if normalize else target_total)
        residuals = data.y[rows] - outcome.values[rows]
        means[arm] += (correction := shares @ residuals)
        if normalize:
            residuals -= correction
        else:
            errors -= target * correction
        errors[rows] += shares * residuals

        derivative = np.zeros(data.n_obs)
        derivative[rows] = w[rows] * balancing.arm_slopes(e, arm, estimand) * residuals / total
        derivative[rows[e != propensity.values[rows]]] = 0  # a clipped propensity stays put
        errors += propensity.propagate(derivative, runtime)
        derivative[:] = target
        derivative[rows] -= shares
        errors += outcome.propagate(derivative, runtime)
    return means, inference.covariance(contributions, data.clusters)


def _finite_weights(e: Floats, arm: int, estimand: str) -> Floats:
    """`arm_weights`, or a refusal where a propensity of 0 or 1 leaves none to average by."""
    with np.errstate(divide="ignore"):
        weights = balancing.arm_weights(e, arm, estimand)
    if not 0 < weights.sum() < np.inf:
        raise InputError(
            f"Propensities of 0 or 1 make the weights of the {('controls', 'treated')[arm]} "
            "infinite or all zero. Set clip above 0, or trim the rows that do not overlap."
        )
    return weights
