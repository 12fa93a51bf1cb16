"""Standard errors from influence values: each row's first-order share of the estimation error."""

import numpy as np

from pyimpl.arrays import Floats, Ints


def cluster_totals(values: Floats, codes: Ints) -> Floats:
    """The sum of `values`, or of each of its columns, within each cluster."""
    if values.ndim == 1:
        return np.bincount(codes, values).astype(np.float64, copy=False)
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def variance(contributions: Floats, clusters: Ints | None = None) -> float:
    """The variance of a sum of mean-zero contributions, independent between clusters.

    `clusters` is `Data.clusters`, with no column or one.
    """
    if clusters is not None and clusters.shape[1]:
        contributions = cluster_totals(contributions, clusters[:, 0])
    return float(contributions @ contributions)


def n_units(clusters: Ints) -> int:
    """The number of independent units: rows, or the fewest clusters of any cluster variable."""
    return int(clusters.max(axis=0).min()) + 1 if clusters.shape[1] else len(clusters)


def covariance(contributions: Floats, clusters: Ints) -> Floats:
    """`variance` for several sums, with a column of contributions each.

    Clusters may be few, so their totals get the divisor of a sample variance.
    """
    if not clusters.shape[1]:
        return contributions.T @ contributions
    totals = cluster_totals(contributions, clusters[:, 0])
    return totals.T @ totals * len(totals) / (len(totals) - 1)


def solve_linear_score(a: Floats, b: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
    """The root θ of Σ w (aθ + b) = 0, and each row's contribution to its error.

    A weighted mean of b is the case a = −1.
    """
    if weights is not None:
        a, b = a * weights, b * weights
    theta = float(-b.sum() / a.sum())
    return theta, -(a * theta + b) / a.sum()
