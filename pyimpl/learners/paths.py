"""Elastic-net solutions along falling penalties, on standardised columns.

Each solution starts from the last, and among the columns that pass the strong rule of Tibshirani
et al. (2012). The constants are the defaults of `glmnet.control`.
"""

import math

import numpy as np

from pyimpl.arrays import Bools, Floats
from pyimpl.learners.descent import MAX_SWEEPS, Quadratic, descend, dot, subtract_four, summation
from pyimpl.machine import inner_kernel
from pyimpl.runtime import kernel

TOLERANCE = 1e-7
MIN_PATH, MIN_GAIN, MAX_EXPLAINED = 5, 1e-5, 0.999
MIN_PROBABILITY = 1e-9
MAX_LOG_ODDS = math.log(1 / MIN_PROBABILITY - 1)
MAX_NEWTON_STEPS = 100


@kernel
def gaussian_path(
    problem: Quadratic, gradient: Floats, penalties: Floats, mix: float, path: Floats
) -> int:
    """Fill the rows of `path` after the first, for a target of variance 1, until the fit stalls.

    `gradient` starts as X'Wy. Returns the number of rows that count.
    """
    _, weights, _, slack, beta = problem
    correlations = gradient.copy()
    eligible = np.full(len(beta), not len(weights))  # with cross-products, screening saves nothing
    active = np.full(len(beta), -1)
    explained, is_warm, seen = 0.0, False, slack.copy()
    for m in range(1, len(penalties)):
        l1, l2 = mix * penalties[m], (1 - mix) * penalties[m]
        _admit(eligible, gradient, mix * _strong(penalties, m))
        active_first = is_warm
        while True:
            n_sweeps = descend(problem, eligible, active, l1, l2, TOLERANCE, active_first)
            is_warm, active_first = is_warm or n_sweeps > 1, False
            if len(weights):
                next_bar = mix * _strong(penalties, m + 1)
                _refresh(gradient, problem, eligible, weights, seen, next_bar)
            if not _admit(eligible, gradient, l1):
                break
        if n_sweeps == MAX_SWEEPS:
            return m
        _copy(beta, path[m])
        before = explained
        if len(weights):
            explained = 1 - dot(slack, slack / weights)
        else:
            explained = dot(beta, correlations) + dot(beta, slack)
        stalled = explained - before < MIN_GAIN * explained
        if m + 1 >= MIN_PATH and (stalled or explained > MAX_EXPLAINED):
            return m + 1
    return len(penalties)


@kernel
def logistic_path(
    problem: Quadratic,
    y: Floats,
    prior: Floats,
    gradient: Floats,
    penalties: Floats,
    mix: float,
    path: Floats,
) -> int:
    """The same for log odds, by Newton's method. The last column is the intercept's.

    The weights `prior` sum to 1, and `problem.beta` starts at the fit without covariates.
    """
    _, _, curvature, slack, beta = problem
    eligible, active = np.zeros(len(gradient), np.bool_), np.full(len(gradient), -1)
    p = np.empty(len(y))
    _linearise(problem, y, prior, p)
    null_loss = _log_loss(y, p, prior)
    tolerance, explained, seen = TOLERANCE * null_loss, 0.0, slack.copy()
    for m in range(1, len(penalties)):
        l1, l2 = mix * penalties[m], (1 - mix) * penalties[m]
        _admit(eligible, gradient, mix * _strong(penalties, m))
        for _ in range(MAX_NEWTON_STEPS):
            start = beta.copy()
            if descend(problem, eligible, active, l1, l2, tolerance, False) == MAX_SWEEPS:
                return m
            _linearise(problem, y, prior, p)
            if curvature[-1] <= MIN_PROBABILITY:  # every row is certain
                return m
            if _largest_move(curvature, start, beta) < tolerance:
                _refresh(gradient, problem, eligible, prior, seen, mix * _strong(penalties, m + 1))
                if not _admit(eligible, gradient, l1):
                    break
        else:
            return m
        _copy(beta, path[m])
        before, explained = explained, 1 - _log_loss(y, p, prior) / null_loss
        if m + 1 >= MIN_PATH and (explained - before < MIN_GAIN or explained > MAX_EXPLAINED):
            return m + 1
    return len(penalties)


@inner_kernel
def _admit(eligible: Bools, gradient: Floats, threshold: float) -> bool:
    """Let in the columns whose gradient passes `threshold`, and say if there were any."""
    found = False
    for k in range(len(eligible)):
        if not eligible[k] and abs(gradient[k]) > threshold:
            eligible[k] = found = True
    return found


@inner_kernel
def _strong(penalties: Floats, m: int) -> float:
    """The gradient from which a column is likely to enter at penalty `m`."""
    return float(2 * penalties[m] - penalties[m - 1]) if m < len(penalties) else 0.0


@inner_kernel
def _refresh(
    gradient: Floats, problem: Quadratic, eligible: Bools, prior: Floats, seen: Floats, bar: float
) -> None:
    """Update the other columns' gradients from the slack `seen`, which is updated too.

    A standardised column's gradient moves no further than the residuals do (Cauchy-Schwarz).
    While that bound on its size is below `bar`, the bound stands in for it.
    """
    moved = math.sqrt(_squared_distance(problem.slack, seen, prior))
    _copy(problem.slack, seen)
    for k in range(len(eligible)):
        if not eligible[k]:
            bound = abs(gradient[k]) + moved
            gradient[k] = bound if bound < bar else dot(problem.columns[k], problem.slack)


@summation
def _squared_distance(slack: Floats, other: Floats, prior: Floats) -> float:
    total = 0.0
    for i in range(len(slack)):
        total += (slack[i] - other[i]) ** 2 / prior[i]
    return total


@inner_kernel
def _copy(source: Floats, target: Floats) -> None:
    """`target[:] = source`, which takes Numba seconds to compile."""
    for k in range(len(source)):
        target[k] = source[k]


@inner_kernel
def _largest_move(curvature: Floats, start: Floats, end: Floats) -> float:
    largest = 0.0
    for k in range(len(start)):
        largest = max(largest, curvature[k] * (end[k] - start[k]) ** 2)
    return largest


@kernel
def _linearise(problem: Quadratic, y: Floats, prior: Floats, p: Floats) -> None:
    """Set the probabilities `p`, and the quadratic that matches the log loss there."""
    columns, weights, curvature, slack, beta = problem
    p.fill(beta[-1])
    four, slopes, size = np.empty(4, np.int64), np.empty(4), 0
    for k in range(len(beta) - 1):
        if beta[k]:
            four[size], slopes[size], size = k, -beta[k], size + 1
        if size == 4 or (size and k == len(beta) - 2):
            subtract_four(p, columns[-1], columns, four[:size], slopes)
            size = 0
    for i in range(len(p)):
        log_odds = p[i]
        inside = 1 / (1 + _exp(-log_odds))
        p[i] = 0.0 if log_odds < -MAX_LOG_ODDS else 1.0 if log_odds > MAX_LOG_ODDS else inside
    for i in range(len(p)):
        weights[i] = prior[i] * p[i] * (1 - p[i])
        slack[i] = prior[i] * (y[i] - p[i])
    curvature[-1] = dot(weights, columns[-1])


@kernel
def _exp(x: float) -> float:
    """exp(x / 64) ** 64 by Taylor's series: 14 digits for |x| < 21, and it vectorises."""
    total = 1.0
    for order in range(12, 0, -1):
        total = 1 + total * (x * (1 / (64 * order)))
    for _ in range(6):
        total *= total
    return total


@kernel
def _log_loss(y: Floats, p: Floats, prior: Floats) -> float:
    """Rows of equal weight share one logarithm, which is the dearest step of a whole path."""
    total, product = 0.0, 1.0
    for i in range(len(y)):
        product *= max(abs(1 - y[i] - p[i]), MIN_PROBABILITY)
        if i + 1 == len(y) or prior[i + 1] != prior[i] or product < 1e-280:
            total -= prior[i] * math.log(product)
            product = 1.0
    return total
