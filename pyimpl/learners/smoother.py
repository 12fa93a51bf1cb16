"""Nadaraya-Watson regression with a Gaussian product kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from pyimpl.arrays import Floats, Ints
from pyimpl.learners.base import FlexibleLearner, Training
from pyimpl.learners.kernel_sums import Kernel, require_few_rows
from pyimpl.options import Positive
from pyimpl.runtime import Runtime

# Cross-validation scores at most this many rows, each against all the others.
SCORED_ROWS = 2_000
# The search range, in standard deviations. At its top a covariate is smoothed away.
NARROWEST, WIDEST = 0.005, 1_000.0


def leave_one_out(
    X: Floats, y: Floats, bandwidths: Floats, scored: Ints, runtime: Runtime
) -> tuple[float, Floats]:
    """The mean squared error on the rows `scored`, and its gradient in the log bandwidths."""
    kernel, p = Kernel(X, bandwidths, runtime), X.shape[1]
    Z = kernel.Z
    moments = np.column_stack([np.ones(len(y)), Z])
    moments = np.hstack([moments, moments * y[:, None]])
    at, squares = Z[scored], Z**2

    # A mean m moves with a log bandwidth by Σⱼ Pⱼ (yⱼ − m) (z − zⱼ)², and the term in z² is zero.
    def error(rows: Ints, block: Any) -> Floats:
        sums = block @ moments
        plain, of_y = np.hsplit(sums / sums[:, :1], 2)
        means = of_y[:, 0]
        residuals = y[scored[rows]] - means
        cross = residuals @ (at[rows] * (of_y - means[:, None] * plain)[:, 1:])
        loads, loaded_means = np.array([residuals, residuals * means]) / sums[:, 0] @ block
        return np.concatenate([[residuals @ residuals], cross, y * loads - loaded_means])

    total = kernel.total(error, at, scored) / len(scored)
    return float(total[0]), 4 * total[1 : 1 + p] - 2 * total[1 + p :] @ squares


def spreads(X: Floats) -> Floats:
    """Each column's standard deviation, or 1 for a constant, whose bandwidth does not matter."""
    return np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, ddof=min(len(X) - 1, 1)), 1.0)


def cross_validated(X: Floats, y: Floats, runtime: Runtime) -> Floats:
    """A bandwidth for each column that minimises the leave-one-out error, in the column's units."""
    (n, p), scale = X.shape, spreads(X)
    if y.min() == y.max():
        return scale * WIDEST
    y = (y - y.mean()) / y.std()
    # Spread over the sorted rows, so that the choice does not depend on their order.
    ranks = np.linspace(0, n, min(n, SCORED_ROWS), endpoint=False) + n / min(n, SCORED_ROWS) / 2
    scored = np.lexsort((*X.T, y))[ranks.astype(int)]

    def objective(logs: Floats) -> tuple[float, Floats]:
        error, gradient = leave_one_out(X, y, scale * np.exp(logs), scored, runtime)
        return float(np.log(error + 1e-12)), gradient / (error + 1e-12)

    n_varying = np.count_nonzero(np.ptp(X, axis=0))
    rule_of_thumb = np.full(p, np.log(1.06 * n ** (-1 / (n_varying + 4))))
    best = optimize.minimize(
        objective,
        rule_of_thumb,
        jac=True,
        method="L-BFGS-B",
        bounds=[np.log([NARROWEST, WIDEST])] * p,
        options={"ftol": 1e-5, "gtol": 1e-4, "maxfun": 60},
    )
    return np.asarray(scale * np.exp(best.x))


@dataclass(frozen=True)
class SmootherModel:
    kernel: Kernel
    level: float
    deviations: Floats

    def predict(self, X: Floats) -> Floats:
        return self.level + self.kernel.smooth(self.deviations, X)[0]


class Smoother(FlexibleLearner):
    """A local mean. In `DML(model="plr")` it gives Robinson's (1988) estimator.

    `bandwidth` is in standard deviations. By default each covariate gets its own, by
    leave-one-out cross-validation.
    """

    bandwidth: Positive | None = None

    def bandwidths(self, X: Floats, y: Floats, runtime: Runtime) -> Floats:
        """The bandwidth of each column, in its own units."""
        if self.bandwidth is None:
            return cross_validated(X, y, runtime)
        return self.bandwidth * spreads(X)

    def fit(self, training: Training) -> SmootherModel:
        X, y, runtime = training.X, training.y, training.runtime
        require_few_rows(X)
        kernel = Kernel(X, self.bandwidths(X, y, runtime), runtime)
        return SmootherModel(kernel, float(y.min()), y - y.min())

    def takes_weights(self) -> bool:
        return False
