"""One ridge function g(a'x): a penalised spline of an index whose direction is shrunk.

Both penalties are estimated from the data by empirical Bayes, so a fit needs no tuning.
"""

import math
from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.learners.descent import dot, summation
from pyimpl.runtime import kernel

N_SEGMENTS = 17
N_BASIS = N_SEGMENTS + 3
REACH = 4.0  # knots are nearly even within about this many standard deviations of the index
# A priori each entry of the direction is normal with one of these variances.
VARIANCES = np.array([0, 0.04, 0.12, 0.35, 1.0]) ** 2
_SECOND_DIFFERENCES = np.diff(np.eye(N_BASIS), 2, axis=0)
ROUGHNESS = _SECOND_DIFFERENCES.T @ _SECOND_DIFFERENCES
# A search starts at these odds of the positive variances, against the number of columns for 0.
FIRST_ODDS = (20, 10, 3, 1)
PSEUDO_COUNT = 0.1


class Ridge(NamedTuple):
    """Its arrays are changed in place."""

    direction: Floats
    coefficients: Floats  # of cubic B-splines
    chances: Floats  # of each of VARIANCES
    penalty: Floats  # one number: the weight of roughness

    @classmethod
    def along(cls, direction: Floats) -> "Ridge":
        counts = np.array([len(direction), *FIRST_ODDS])
        return cls(direction.copy(), np.zeros(N_BASIS), counts / counts.sum(), np.ones(1))


@kernel
def refine(
    ridge: Ridge, columns: Floats, y: Floats, w: Floats, unit_noise: bool, n_steps: int
) -> float:
    """Fit the spline and the direction in turn. Returns minus twice the log evidence, roughly.

    `columns` are standardised. The noise's variance is 1 / w if `unit_noise`, or else estimated.
    """
    index, residuals, slopes = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    cost = 0.0
    for step in range(n_steps + 1):
        project(ridge.direction, columns, index)
        spread = math.sqrt(dot(index, index) / len(y))
        if not spread > 0:
            ridge.coefficients.fill(0)
            return 1e300
        for j in range(len(columns)):
            ridge.direction[j] /= spread
        for i in range(len(y)):
            index[i] /= spread
        freedom, roughness = _smooth(ridge, index, y, w)
        evaluate(ridge.coefficients, index, residuals, slopes)
        squares = 1e-30
        for i in range(len(y)):
            residuals[i] = y[i] - residuals[i]
            squares += w[i] * residuals[i] ** 2
        noise = 1.0 if unit_noise else squares / max(len(y) - freedom, 1.0)
        if step < n_steps:
            # The update of Fellner and Schall, for the most likely penalty.
            best = noise * max(freedom - 2, 0.01) / (roughness + 1e-30)
            ridge.penalty[0] = min(max(best, 1e-3), 1e4)
            cost = _turn(ridge, columns, residuals, slopes, w, noise)
    misfit = squares if unit_noise else len(y) * math.log(squares)
    return misfit + 2 * (cost + freedom)


@kernel
def project(direction: Floats, columns: Floats, index: Floats) -> None:
    index.fill(0)
    for j in range(len(columns)):
        column, entry = columns[j], direction[j]
        for i in range(len(index)):
            index[i] += entry * column[i]


@kernel
def evaluate(coefficients: Floats, index: Floats, values: Floats, slopes: Floats) -> None:
    """The spline and its derivative."""
    for i in range(len(index)):
        k, t, stretch = _locate(index[i])
        a, b, c, d = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        cubic, square, linear = (d - a) / 6 + (b - c) / 2, (a + c) / 2 - b, (c - a) / 2
        values[i] = (a + 4 * b + c) / 6 + t * (linear + t * (square + t * cubic))
        slopes[i] = stretch * (linear + t * (2 * square + 3 * t * cubic))


@kernel
def _locate(u: float) -> tuple[np.uint32, float, float]:
    """The segment of `u`, its place there, and that place's derivative.

    The line is squeezed into the knots' range, so that outliers get bounded predictions.
    """
    shrink = 1 / math.sqrt(REACH**2 + u * u)
    position = N_SEGMENTS / 2 * (1 + u * shrink)
    segment = np.uint32(min(max(position, 0.0), N_SEGMENTS - 1.0))
    return segment, position - float(segment), N_SEGMENTS / 2 * REACH**2 * shrink**3


@kernel
def _smooth(ridge: Ridge, index: Floats, y: Floats, w: Floats) -> tuple[float, float]:
    """Set the coefficients of a P-spline. Returns its degrees of freedom and its roughness."""
    gram, moments = np.zeros((N_BASIS, N_BASIS)), np.zeros(N_BASIS)
    for i in range(len(y)):
        k, t, _ = _locate(index[i])
        s = 1 - t
        basis = (s**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t**3 / 6)
        for a in range(4):
            weighted = w[i] * basis[a]
            moments[k + a] += weighted * y[i]
            for b in range(4):
                gram[k + a, k + b] += weighted * basis[b]
    inverse = np.empty((N_BASIS, N_BASIS))
    for a in range(N_BASIS):
        for b in range(N_BASIS):
            inverse[a, b] = gram[a, b] + ridge.penalty[0] * ROUGHNESS[a, b]
        inverse[a, a] += 1e-6
    _invert(inverse)
    freedom = roughness = 0.0
    c = ridge.coefficients
    for a in range(N_BASIS):
        c[a] = dot(inverse[a], moments)
        freedom += dot(inverse[a], gram[a])
    for a in range(N_BASIS - 2):
        roughness += (c[a] - 2 * c[a + 1] + c[a + 2]) ** 2
    return freedom, roughness


@kernel
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan in place, for a positive definite matrix. Numba's own compiles for seconds."""
    row = np.empty(N_BASIS)
    for k in range(N_BASIS):
        pivot, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(N_BASIS):
            row[j] = matrix[k, j] = matrix[k, j] * pivot
        for i in range(N_BASIS):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(N_BASIS):
                    matrix[i, j] -= factor * row[j]


@kernel
def _turn(
    ridge: Ridge, columns: Floats, residuals: Floats, slopes: Floats, w: Floats, noise: float
) -> float:
    """A Gauss-Newton sweep that moves each entry of the direction to its posterior mean.

    The prior's `chances` get a step of EM (Kim, Wang, Carbonetto and Stephens, 2024). Returns the
    divergence of the posterior from the prior: what the direction costs to describe.
    """
    direction, chances = ridge.direction, ridge.chances
    stiffness, pull = np.empty(len(w)), np.empty(len(w))
    for i in range(len(w)):
        stiffness[i] = w[i] * slopes[i] ** 2 / noise
        pull[i] = w[i] * slopes[i] * residuals[i] / noise
    posterior, counts, cost = np.empty(len(chances)), np.zeros(len(chances)), 0.0
    for j in range(len(columns)):
        column = columns[j]
        precision, score = _information(column, stiffness, pull)
        estimate = direction[j] + score / precision
        z2, total, kept = precision * estimate**2, 0.0, 0.0
        top = z2 / (1 + precision * VARIANCES[-1]) / 2  # taken out, lest all chances underflow
        for k in range(len(chances)):
            lost = 1 / (1 + precision * VARIANCES[k])
            posterior[k] = chances[k] * math.sqrt(lost) * math.exp(top - z2 * lost / 2)
            total += posterior[k]
            kept += posterior[k] * (1 - lost)
        kept /= total
        for k in range(len(chances)):
            counts[k] += posterior[k] / total
        cost += top - math.log(total) - z2 * (1 - kept) ** 2 / 2
        change, direction[j] = kept * estimate - direction[j], kept * estimate
        for i in range(len(w)):
            pull[i] -= change * stiffness[i] * column[i]
    for k in range(len(chances)):
        chances[k] = (counts[k] + PSEUDO_COUNT) / (len(columns) + PSEUDO_COUNT * len(chances))
    return cost


@summation
def _information(column: Floats, stiffness: Floats, pull: Floats) -> tuple[float, float]:
    """The precision and the score of one entry of the direction."""
    precision, score = 1e-12, 0.0
    for i in range(len(column)):
        precision += stiffness[i] * column[i] ** 2
        score += pull[i] * column[i]
    return precision, score
