"""Coordinate descent for a quadratic loss with l1 and l2 penalties (Friedman et al., 2010)."""

from typing import NamedTuple, TypeAlias

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.machine import bare_kernel, inner_kernel
from pyimpl.runtime import kernel, kernel_with

MAX_SWEEPS = 100_000

Four: TypeAlias = tuple[float, float, float, float]

# Only for loops that store nothing. One that stores is compiled twice, for arrays near each other
# in memory and for others, and the two versions would round differently.
summation = kernel_with(fastmath={"reassoc", "contract"})


class Quadratic(NamedTuple):
    """A weighted least-squares problem at the coefficients `beta`, in one of two forms.

    By rows: `columns[k]` is a covariate, and `slack` is `weights` times the residuals.
    By cross-products (`weights` is empty): `columns` is X'WX, and `slack` is X'W times the
    residuals. `curvature` is the diagonal of X'WX in both; by rows, a sweep sets it.
    """

    columns: Floats
    weights: Floats
    curvature: Floats
    slack: Floats
    beta: Floats


@summation
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_kernel
def sweep(problem: Quadratic, order: Ints, l1: Floats, l2: Floats, changes: Floats) -> None:
    """Minimise loss / 2 + Σ l1 |b| + Σ l2 b² / 2 over each coefficient of `order` in turn.

    `changes` gets how far each moved. By rows, time goes to reading them, so four columns share
    a pass: their cross-products tell how a move of one changes the pull on the next.
    """
    columns, weights, curvature, slack, _ = problem
    if not len(weights):
        for position, k in enumerate(order):
            change = changes[position] = _minimise(problem, k, slack[k], l1[k], l2[k])
            if change:
                for j in range(len(slack)):
                    slack[j] -= change * columns[k, j]
        return
    for start in range(0, len(order), 4):
        four, moves = order[start : start + 4], changes[start : start + 4]
        pulls, products = _products_of_four(columns, four, weights, slack)
        for m, k in enumerate(four):
            pull, curvature[k] = pulls[m], products[m][m]
            for earlier in range(m):
                pull -= products[m][earlier] * moves[earlier]
            moves[m] = _minimise(problem, k, pull, l1[k], l2[k])
        subtract_four(slack, weights, columns, four, moves)


@inner_kernel
def _minimise(problem: Quadratic, k: int, pull: float, l1: float, l2: float) -> float:
    """Move coefficient k, whose column has the product `pull` with the slack. Say how far."""
    beta, curvature = problem.beta, problem.curvature[k]
    pull += curvature * beta[k]
    best = np.copysign(max(abs(pull) - l1, 0.0), pull) / (curvature + l2)
    change, beta[k] = best - beta[k], best
    return float(change)


@inner_kernel
def _padded(four: Ints) -> tuple[int, int, int, int]:
    last = len(four) - 1
    return four[0], four[min(1, last)], four[min(2, last)], four[last]


@summation
def _products_of_four(
    columns: Floats, four: Ints, weights: Floats, slack: Floats
) -> tuple[Four, tuple[Four, Four, Four, Four]]:
    """X'slack and X'WX, for up to four columns."""
    j, k, m, n = _padded(four)
    sa = sb = sc = sd = aa = ba = bb = ca = cb = cc = da = db = dc = dd = 0.0
    for i in range(len(slack)):
        a, b, c, d = columns[j, i], columns[k, i], columns[m, i], columns[n, i]
        s, w = slack[i], weights[i]
        sa, sb, sc, sd = sa + s * a, sb + s * b, sc + s * c, sd + s * d
        wa, wb, wc, wd = w * a, w * b, w * c, w * d
        aa, ba, ca, da = aa + a * wa, ba + b * wa, ca + c * wa, da + d * wa
        bb, cb, db = bb + b * wb, cb + c * wb, db + d * wb
        cc, dc, dd = cc + c * wc, dc + d * wc, dd + d * wd
    products = (aa, ba, ca, da), (ba, bb, cb, db), (ca, cb, cc, dc), (da, db, dc, dd)
    return (sa, sb, sc, sd), products


@inner_kernel
def subtract_four(
    total: Floats, weights: Floats, columns: Floats, four: Ints, slopes: Floats
) -> None:
    """`total -= weights * (slopes @ columns[four])`, for up to four columns."""
    j, k, m, n = _padded(four)
    size = len(four)
    a, b = slopes[0], slopes[1] if size > 1 else 0.0
    c, d = slopes[2] if size > 2 else 0.0, slopes[3] if size > 3 else 0.0
    if a or b or c or d:
        for i in range(len(total)):
            terms = a * columns[j, i] + b * columns[k, i] + c * columns[m, i] + d * columns[n, i]
            total[i] -= weights[i] * terms


@kernel
def descend(
    problem: Quadratic,
    eligible: Bools,
    active: Ints,
    l1: float,
    l2: float,
    tolerance: float,
    active_first: bool,
) -> int:
    """Minimise over the `eligible` coefficients, and return the number of sweeps.

    A sweep of them all alternates with sweeps of those that have ever moved, until none moves the
    loss by `tolerance`. `active` lists the latter in order of entry, padded with -1. A last column
    beyond `eligible` is the intercept. The order and the stopping rule decide the last digits,
    so they are glmnet's.
    """
    n_columns, width, everything = len(eligible), len(problem.beta), not active_first
    lasso, ridge = np.empty(width), np.empty(width)
    for k in range(width):
        lasso[k], ridge[k] = (l1, l2) if k < n_columns else (0.0, 0.0)
    entered, n_active = np.zeros(n_columns, np.bool_), 0
    while n_active < n_columns and active[n_active] >= 0:
        entered[active[n_active]] = True
        n_active += 1
    order, changes = np.empty(width, np.int64), np.empty(width)
    for n_sweeps in range(1, MAX_SWEEPS):
        size = 0
        for position in range(n_columns if everything else n_active):
            order[size] = position if everything else active[position]
            size += eligible[order[size]]
        if width > n_columns:
            order[size], size = n_columns, size + 1
        sweep(problem, order[:size], lasso, ridge, changes)
        largest = 0.0
        for position, k in enumerate(order[:size]):
            largest = max(largest, problem.curvature[k] * changes[position] ** 2)
            if changes[position] and k < n_columns and not entered[k]:
                entered[k], active[n_active] = True, k
                n_active += 1
        if everything and largest < tolerance:
            return n_sweeps
        everything = largest < tolerance
    return MAX_SWEEPS
