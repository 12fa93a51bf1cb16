"""The errors of regressions: classical, HC0 to HC3 and their cluster forms, and two-step ones."""

from typing import Literal, TypeAlias

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats, Ints
from pyimpl.errors import InputError
from pyimpl.logistic import GLM_TOLERANCE, LogitModel
from pyimpl.regression import Design, LinearModel, Solution, row_runs, solve, with_intercept
from pyimpl.runtime import Runtime

Variance: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]

# A row or cluster that is fitted perfectly has no residual to inflate, and adds nothing.
PERFECT_FIT = 1e-10


def contributions(
    design: Design,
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


def covariance(
    design: Design,
    y: Floats,
    weights: Floats,
    clusters: Ints,
    solution: Solution,
    contrasts: Floats,
    kind: Variance,
    runtime: Runtime,
) -> tuple[Floats, float]:
    """The covariance matrix of `contrasts.T @ coefficients`, and degrees of freedom for the first.

    With clusters HC0 becomes CR0, HC1 Stata's CR1, HC2 Bell and McCaffrey's CR2, and HC3 CR3.
    """
    n, rank = len(y), int(solution.kept.sum())
    if n <= rank:
        raise InputError(
            f"The regression has {rank} coefficients for {n} rows, so it has no residual to "
            "estimate a variance from. Use fewer covariates."
        )
    if not clusters.shape[1]:
        shares = contributions(design, y, weights, solution, contrasts, kind, runtime)
        return shares.T @ shares, n - rank
    codes = clusters[:, 0]
    df = float(codes.max())
    if kind == "HC2":
        totals, df = _cr2(design(slice(None)), y, weights, codes, solution, contrasts)
    elif kind == "HC3":
        totals = _cr3(design(slice(None)), y, weights, codes, solution, contrasts)
    else:
        shares = contributions(design, y, weights, solution, contrasts, "HC0", runtime)
        totals = inference.cluster_totals(shares, codes)
    factor = (df + 1) / df * (n - 1) / (n - rank) if kind == "HC1" else 1
    return factor * (totals.T @ totals), df


def coefficient_variance(
    design: Design,
    y: Floats,
    weights: Floats,
    clusters: Ints,
    solution: Solution,
    column: int,
    kind: Variance,
    runtime: Runtime,
) -> tuple[float, float]:
    """The variance of one coefficient, and its degrees of freedom."""
    contrast = np.eye(len(solution.kept))[:, [column]]
    variance, df = covariance(design, y, weights, clusters, solution, contrast, kind, runtime)
    return float(variance.item()), df


def _cr2(
    design: Floats, y: Floats, weights: Floats, codes: Ints, solution: Solution, contrasts: Floats
) -> tuple[Floats, float]:
    """The clusters' CR2 scores, and Satterthwaite's df (Pustejovsky and Tipton 2018).

    With H the hat matrix, (I − H)(I − H)' = I + T S T' for a thin T. Each cluster's block is
    inverted in that form, so no matrix grows with the square of a cluster's size.
    """
    residuals, Q = y - design @ solution.coefficients, design @ solution.whitener
    WQ, identity = Q * weights[:, None], np.eye(Q.shape[1])
    if np.ptp(weights) == 0:
        T, S = Q, -weights[0] * identity
    else:
        T, S = np.hstack([Q, WQ]), np.block([[WQ.T @ WQ, -identity], [-identity, 0 * identity]])
    loadings = WQ @ (solution.whitener.T @ contrasts)

    for rows in _clusters_by_size(codes):
        basis, triangle = np.linalg.qr(T[rows])
        shifts, vectors = np.linalg.eigh(triangle @ S @ triangle.mT)
        basis = basis @ vectors
        along = basis.mT @ loadings[rows]
        loadings[rows] = basis @ (along * _inverse_power(1 + shifts, 0.5)[..., None])

    # For the first contrast, the covariance of the clusters' scores is diag(own) + L S L'.
    own = inference.cluster_totals(loadings[:, 0] ** 2, codes)
    L = inference.cluster_totals(T * loadings[:, :1], codes)
    shared, core = np.einsum("gi,gi->g", L @ S, L), S @ L.T @ L
    df = (own + shared).sum() ** 2 / (own @ own + 2 * own @ shared + np.sum(core * core.T))
    return inference.cluster_totals(loadings * residuals[:, None], codes), float(df)


def _cr3(
    design: Floats, y: Floats, weights: Floats, codes: Ints, solution: Solution, contrasts: Floats
) -> Floats:
    """The clusters' CR3 scores: (I − H)⁻¹ inflates their weighted residuals.

    Without weights this is the jackknife. With them it follows R's sandwich package.
    """
    Q, inflated = design @ solution.whitener, weights * (y - design @ solution.coefficients)
    for rows in _clusters_by_size(codes):
        root = np.sqrt(weights[rows])[..., None]
        basis, singular, _ = np.linalg.svd(root * Q[rows], full_matrices=False)
        along = basis.mT @ (root * inflated[rows][..., None])
        growth = _inverse_power(1 - singular**2, 1)[..., None] - 1
        inflated[rows] += (basis @ (growth * along) / root)[..., 0]
    return inference.cluster_totals(Q * inflated[:, None], codes) @ solution.whitener.T @ contrasts


def _clusters_by_size(codes: Ints) -> list[Ints]:
    """For each size, the rows of the clusters that have it, one cluster to a line."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def _inverse_power(values: Floats, power: float) -> Floats:
    return np.where(values > PERFECT_FIT, np.maximum(values, PERFECT_FIT) ** -power, 0.0)


def through_model(
    model: LinearModel,
    X: Floats,
    y: Floats,
    predictions: Floats,
    weights: Floats | None,
    derivative: Floats,
    runtime: Runtime,
) -> Floats:
    """Each row's share, by way of the fit of `model`, of the error of `derivative @ predictions`.

    It is the row's score times the inverse information times the gradient in the coefficients.
    `weights` are those of the fit, and 0 for a row that it did not use.
    """
    runs = row_runs(*X.shape)

    def design(rows: slice) -> Floats:
        return with_intercept(X[rows], model.centre)

    whitener = model.solution.whitener
    if isinstance(model, LogitModel):  # its own whitener is that of the last step but one
        slope = predictions * (1 - predictions)
        information = slope if weights is None else slope * weights
        whitener = solve(design, y, information, runtime, GLM_TOLERANCE).whitener
        derivative = derivative * slope

    def gradient(run: list[slice]) -> Floats:
        return np.asarray(sum(derivative[rows] @ design(rows) for rows in run))

    direction = whitener @ (whitener.T @ np.add.reduce(runtime.map(gradient, runs)))
    shares = y - predictions

    def scale(rows: slice) -> None:
        shares[rows] *= design(rows) @ direction * (1 if weights is None else weights[rows])

    runtime.map(lambda run: list(map(scale, run)), runs)
    return shares
