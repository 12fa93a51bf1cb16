"""From scores to an estimate and its variance, on one split and over repeated ones."""

from typing import Literal, TypeAlias

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats, Ints
from pyimpl.folds import Folds

Procedure: TypeAlias = Literal["dml2", "dml1"]
Convention: TypeAlias = Literal["r", "python"]


def solve(
    a: Floats, b: Floats, folds: Folds, clusters: Ints, procedure: Procedure
) -> tuple[float, float]:
    """The root of the mean score on one split, and its variance. NaN marks a row left out.

    With clusters each cell counts by the inverse of its numbers of clusters (Chiang, Kato, Ma
    and Sasaki 2022).
    """
    a, b, cells = np.nan_to_num(a), np.nan_to_num(b), folds.cells
    sizes = _cluster_counts(folds, clusters)
    weights = 1 / sizes.prod(axis=1)
    a_sums, b_sums = (np.bincount(cells, part, folds.n_cells) for part in (a, b))
    slope = weights @ a_sums
    if procedure == "dml1":
        theta = float(-np.mean(b_sums[a_sums != 0] / a_sums[a_sums != 0]))
    else:
        theta = float(-(weights @ b_sums) / slope)
    contributions = (a * theta + b) * weights[cells] / slope
    if not clusters.shape[1]:
        return theta, inference.variance(contributions)
    contributions *= np.sqrt(sizes.min(axis=1) * folds.n_cells / inference.n_units(clusters))[cells]
    within_cells = [(codes * folds.n_cells + cells)[:, None] for codes in clusters.T]
    return theta, sum(inference.variance(contributions, codes) for codes in within_cells)


def combine(
    estimates: Floats, std_errors: Floats, clusters: Ints, convention: Convention
) -> tuple[Floats, Floats]:
    """The median over repeats, which are the rows, and its standard error."""
    theta = np.median(estimates, axis=0)
    if convention == "python":
        return theta, (np.median(estimates + 1.96 * std_errors, axis=0) - theta) / 1.96
    spread = (estimates - theta) ** 2 / inference.n_units(clusters)
    return theta, np.sqrt(np.median(std_errors**2 + spread, axis=0))


def _cluster_counts(folds: Folds, clusters: Ints) -> Ints:
    """For each cell, how many clusters of each variable its fold holds."""
    counts = np.ones((folds.n_cells, clusters.shape[1]), dtype=np.int64)
    cell_labels = np.array([folds.cell_labels(cell) for cell in range(folds.n_cells)])
    for way, codes in enumerate(clusters.T):
        fold_of_cluster = np.empty(codes.max() + 1, dtype=np.int64)
        fold_of_cluster[codes] = folds.labels[:, way]
        counts[:, way] = np.bincount(fold_of_cluster)[cell_labels[:, way]]
    return counts
