"""Coordinate descent for a quadratic loss with l1 and l2 penalties (Friedman et al., 2010)."""

from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.runtime import kernel, kernel_with

MAX_SWEEPS = 100_000

# Only for loops that store nothing. One that stores is compiled twice, for arrays near each other
# in memory and for others, and the two versions would round differently.
summation = kernel_with(fastmath={"reassoc", "contract"})


class Quadratic(NamedTuple):
    """A weighted least-squares problem at the coefficients `beta`, in one of two forms.

    By rows: `columns[k]` is a covariate, and `slack` is `weights` times the residuals.
    By cross-products (`weights` is empty): `columns` is X'WX, and `slack` is X'W times the
    residuals. `curvature` is the diagonal of X'WX in both.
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


@kernel
def update(problem: Quadratic, k: int, l1: float, l2: float) -> float:
    """Minimise loss / 2 + l1 |b| + l2 b² / 2 over coefficient k, and return its change."""
    columns, weights, curvature, slack, beta = problem
    column = columns[k]
    pull = (dot(column, slack) if len(weights) else slack[k]) + curvature[k] * beta[k]
    best = np.copysign(max(abs(pull) - l1, 0.0), pull) / (curvature[k] + l2)
    change, beta[k] = best - beta[k], best
    if change and len(weights):
        for i in range(len(slack)):
            slack[i] -= change * weights[i] * column[i]
    elif change:
        for j in range(len(slack)):
            slack[j] -= change * column[j]
    return float(change)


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
    n_columns, everything = len(eligible), not active_first
    entered, n_active = np.zeros(n_columns, np.bool_), 0
    while n_active < n_columns and active[n_active] >= 0:
        entered[active[n_active]] = True
        n_active += 1
    for n_sweeps in range(1, MAX_SWEEPS):
        largest = 0.0
        for position in range(n_columns if everything else n_active):
            k = position if everything else active[position]
            change = update(problem, k, l1, l2) if eligible[k] else 0.0
            if change:
                largest = max(largest, problem.curvature[k] * change**2)
                if not entered[k]:
                    entered[k], active[n_active] = True, k
                    n_active += 1
        if len(problem.beta) > n_columns:
            change = update(problem, n_columns, 0.0, 0.0)
            largest = max(largest, problem.curvature[n_columns] * change**2)
        if everything and largest < tolerance:
            return n_sweeps
        everything = largest < tolerance
    return MAX_SWEEPS
