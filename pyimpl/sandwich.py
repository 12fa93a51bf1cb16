"""The variance of one least-squares coefficient: classical, HC0 to HC3, and their cluster forms."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats, Ints
from pyimpl.errors import InputError
from pyimpl.regression import Solution, row_runs
from pyimpl.runtime import Runtime

Variance: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]

# A row or cluster that is fitted perfectly has no residual to inflate, and adds nothing.
PERFECT_FIT = 1e-10


def contributions(
    design: Callable[[slice], Floats],
    y: Floats,
    weights: Floats,
    solution: Solution,
    contrast: Floats,
    kind: Variance,
    runtime: Runtime,
) -> Floats:
    """Each row's share of the error of `contrast @ coefficients`; the squares sum to its variance.

    `contrast` may be a matrix with a column per contrast. The result then has one too.
    """
    n, rank = len(y), int(solution.kept.sum())
    direction = solution.whitener @ (solution.whitener.T @ contrast)
    loadings, residuals = np.empty((n, *contrast.shape[1:])), np.empty(n)

    def fill(rows: slice) -> None:
        block = design(rows)
        residuals[rows] = y[rows] - block @ solution.coefficients
        loadings[rows] = block @ direction
        if kind in ("HC2", "HC3"):
            whitened = block @ solution.whitener
            free = 1 - weights[rows] * np.einsum("ij,ij->i", whitened, whitened)
            residuals[rows] *= _inverse_power(free, 0.5 if kind == "HC2" else 1)

    runtime.map(lambda run: list(map(fill, run)), row_runs(n, len(contrast)))
    if kind == "classical":
        residuals = np.sqrt(weights @ residuals**2 / (n - rank) / weights)
    elif kind == "HC1":
        residuals *= np.sqrt(n / (n - rank))
    return (loadings.T * (weights * residuals)).T


def coefficient_variance(
    design: Callable[[slice], Floats],
    y: Floats,
    weights: Floats,
    clusters: Ints,
    solution: Solution,
    column: int,
    kind: Variance,
    runtime: Runtime,
) -> tuple[float, float]:
    """The variance of one coefficient, and its degrees of freedom.

    With clusters HC0 becomes CR0, HC1 Stata's CR1, and HC2 Bell and McCaffrey's CR2.
    """
    n, rank = len(y), int(solution.kept.sum())
    if n <= rank:
        raise InputError(
            f"The regression has {rank} coefficients for {n} rows, so it has no residual to "
            "estimate a variance from. Use fewer covariates."
        )
    contrast = np.eye(len(solution.kept))[column]
    if not clusters.shape[1]:
        shares = contributions(design, y, weights, solution, contrast, kind, runtime)
        return inference.variance(shares), n - rank
    if kind == "HC2":
        return _cr2(design(slice(None)), y, weights, clusters[:, 0], solution, contrast)
    n_clusters = int(clusters.max()) + 1
    factor = n_clusters / (n_clusters - 1) * (n - 1) / (n - rank) if kind == "HC1" else 1
    shares = contributions(design, y, weights, solution, contrast, "HC0", runtime)
    return factor * inference.variance(shares, clusters), n_clusters - 1


def _cr2(
    design: Floats, y: Floats, weights: Floats, codes: Ints, solution: Solution, contrast: Floats
) -> tuple[float, float]:
    """CR2 with Satterthwaite's degrees of freedom (Pustejovsky and Tipton 2018).

    With H the hat matrix, (I − H)(I − H)' = I + T S T' for a thin T. Each cluster's block is
    inverted in that form, so no matrix grows with the square of a cluster's size.
    """
    residuals, Q = y - design @ solution.coefficients, design @ solution.whitener
    WQ, identity = Q * weights[:, None], np.eye(Q.shape[1])
    if np.ptp(weights) == 0:
        T, S = Q, -weights[0] * identity
    else:
        T, S = np.hstack([Q, WQ]), np.block([[WQ.T @ WQ, -identity], [-identity, 0 * identity]])
    loadings = WQ @ (solution.whitener.T @ contrast)

    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        basis, triangle = np.linalg.qr(T[rows])
        shifts, vectors = np.linalg.eigh(triangle @ S @ triangle.mT)
        basis = basis @ vectors
        along = np.einsum("gij,gi->gj", basis, loadings[rows])
        loadings[rows] = np.einsum("gij,gj->gi", basis, along * _inverse_power(1 + shifts, 0.5))

    # The covariance of the clusters' scores is diag(own) + L S L'.
    own = inference.cluster_totals(loadings**2, codes)
    L = inference.cluster_totals(T * loadings[:, None], codes)
    shared, core = np.einsum("gi,gi->g", L @ S, L), S @ L.T @ L
    df = (own + shared).sum() ** 2 / (own @ own + 2 * own @ shared + np.sum(core * core.T))
    return inference.variance(loadings * residuals, codes[:, None]), float(df)


def _inverse_power(values: Floats, power: float) -> Floats:
    return np.where(values > PERFECT_FIT, np.maximum(values, PERFECT_FIT) ** -power, 0.0)
