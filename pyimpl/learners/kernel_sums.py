"""Sums under a Gaussian product kernel: pair by pair, or in linear time where that is exact."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from pyimpl.arrays import Floats, Ints
from pyimpl.errors import InputError
from pyimpl.runtime import Runtime

MAX_ROWS = 250_000
MAX_FACTORED_ROWS = 2_000_000
MAX_DISTINCT = 5_000
PAIRS_PER_ROW = 500  # with fewer, factors cost more than they save
LEAST_TOTAL = 1e-4  # of a point's weights; with less, the factors would lose digits
STEP, REACH = 0.375, 19  # of the grid: in bandwidths, and in nodes to each side of a point
BLOCK_CELLS = 2**17
MAX_RUNS = 32
FAINTEST = -300.0  # far below this exponent, arithmetic on denormal numbers would crawl

# From some points and their weights, an array or a `_Product` with a column for each row.
Summand: TypeAlias = Callable[[Ints, Any], Floats]


@dataclass(frozen=True)
class _Product:
    """The product of `factors`, less the matrix `own`, which is only ever multiplied by arrays."""

    factors: list[Any]
    own: Any

    __array_ufunc__ = None  # so that NumPy defers to `__rmatmul__`

    def __matmul__(self, values: Floats) -> Any:
        return reduce(lambda x, factor: factor @ x, self.factors[::-1], values) - self.own @ values

    def __rmatmul__(self, values: Floats) -> Any:
        return reduce(matmul, self.factors, values) - values @ self.own


class Kernel:
    """The weights that the rows of `X` get at other points."""

    def __init__(self, X: Floats, bandwidths: Floats, runtime: Runtime) -> None:
        self.centre, self.bandwidths, self.runtime = X.mean(axis=0), bandwidths, runtime
        self.Z = self.scaled(X)

    def scaled(self, X: Floats) -> Floats:
        return np.asarray((X - self.centre) / self.bandwidths)

    def smooth(
        self, y: Floats, at: Floats, shares: Floats | None = None, own: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """The local means of `y` at each point, and the weight of each row in `shares @ means`."""
        means, columns = np.empty(len(at)), np.vstack([np.ones(len(y)), y]).T

        def average(points: Ints, weights: Any) -> Floats:
            totals, sums = (weights @ columns).T
            means[points] = sums / totals
            return np.zeros(0) if shares is None else (shares[points] / totals) @ weights

        return means, self.total(average, self.scaled(at), own)

    def total(self, function: Summand, at: Floats, own: Ints | None) -> Floats:
        """The sum of `function(points, weights)` over blocks of the scaled points `at`.

        Each point's weights have a scale of their own. `own` is the row that it leaves out.
        """
        if (factors := _factors(at, self.Z)) is None:
            return self._by_pairs(function, at, own, np.arange(len(at)))
        n = len(self.Z)
        left_out = sparse.csr_array((len(at), n)) if own is None else _indicators(own, n)
        is_near = _Product(factors, left_out) @ np.ones(n) > LEAST_TOTAL
        near, remote = np.flatnonzero(is_near), np.flatnonzero(~is_near)
        weights = _Product([_indicators(near, len(at)), *factors], left_out[near])
        return function(near, weights) + self._by_pairs(function, at, own, remote)

    def _by_pairs(self, function: Summand, at: Floats, own: Ints | None, among: Ints) -> Floats:
        """A point's largest weight is 1, so that a remote one leans on its nearest rows."""
        Z = self.Z
        if len(among) * len(Z) > MAX_ROWS**2:
            raise InputError(
                f"Kernel regression would weigh each of {len(Z):,} rows at {len(among):,} points. "
                "Use fewer rows, or widen the bandwidth."
            )
        # −|a − b|² / 2 = a·b − |b|² / 2, but for a term in a alone, which cancels in an average.
        left = np.column_stack([at, np.ones(len(at))])
        right = np.vstack([Z.T, -0.5 * np.einsum("ij,ij->i", Z, Z)])
        size = max(BLOCK_CELLS // len(Z), 16)
        starts = range(0, len(among), size)
        n_runs = min(len(starts) // 4 + 1, MAX_RUNS)

        def one(start: int, space: Floats) -> Floats:
            points = among[start : start + size]
            block = np.matmul(left[points], right, out=space[: len(points)])
            if own is not None:
                block[np.arange(len(block)), own[points]] = -np.inf
            block -= block.max(axis=1, keepdims=True)
            np.maximum(block, FAINTEST, out=block)
            return function(points, np.exp(block, out=block))

        def run(first: int) -> Floats:
            space = np.empty((min(size, len(among)), len(Z)))
            return np.asarray(sum(one(start, space) for start in starts[first::n_runs]))

        return np.asarray(sum(self.runtime.map(run, range(n_runs))))


def require_few_rows(X: Floats) -> None:
    """Refuse data on which the sums would take too long."""
    if len(X) <= MAX_ROWS:
        return
    if len(X) > MAX_FACTORED_ROWS or (X.shape[1] > 1 and _distinct(X, MAX_DISTINCT) is None):
        raise InputError(
            f"Kernel regression takes at most {MAX_ROWS:,} rows, or {MAX_FACTORED_ROWS:,} if they "
            f"have one column or at most {MAX_DISTINCT:,} of them differ; got {len(X):,}. "
            "Use Matching, or a Forest."
        )


def _factors(at: Floats, Z: Floats) -> list[Any] | None:
    """Sparse or small matrices whose product is exp(−|a − z|² / 2), if there are any."""
    if len(at) * len(Z) < PAIRS_PER_ROW * (len(at) + len(Z)):
        return None
    if Z.shape[1] == 1:
        origin, n_nodes = Z.min() - REACH * STEP, int(np.ptp(Z) / STEP) + 2 * REACH + 2
        if n_nodes <= REACH * len(Z):
            left, right = (_on_grid(x[:, 0] - origin, n_nodes) for x in (at, Z))
            return [left, right.T]
    most = min(MAX_DISTINCT, len(Z) // 2)
    if not (rows := _distinct(Z, most)) or not (points := _distinct(at, MAX_DISTINCT)):
        return None
    table = cdist(points[1], rows[1], "sqeuclidean")
    table *= -0.5
    np.exp(np.maximum(table, FAINTEST, out=table), out=table)
    left, right = (_indicators(codes, len(values)) for codes, values in (points, rows))
    return [left, table, right.T]


def _on_grid(x: Floats, n_nodes: int) -> Any:
    """Each value's weight on the nodes near it.

    exp(−(a − z)² / 2) is √(2/π) times the integral of exp(−(a − g)²) exp(−(z − g)²) over g, and at
    this step the trapezoid rule gives that integral to the last digit.
    """
    nearest = np.rint(x / STEP).clip(REACH, n_nodes - 1 - REACH).astype(np.int32)
    nodes = nearest[:, None] + np.arange(-REACH, REACH + 1, dtype=np.int32)
    weights = STEP * nodes
    weights -= x[:, None]
    weights *= weights
    np.subtract(np.log(STEP * np.sqrt(2 / np.pi)) / 2, weights, out=weights)
    np.exp(np.maximum(weights, FAINTEST, out=weights), out=weights)
    starts = np.arange(0, nodes.size + 1, nodes.shape[1], dtype=np.int32)
    return sparse.csr_array((weights.ravel(), nodes.ravel(), starts), shape=(len(x), n_nodes))


def _distinct(X: Floats, most: int) -> tuple[Ints, Floats] | None:
    """Each row's number among the distinct rows, and those rows, unless there are too many."""
    codes = np.zeros(len(X), dtype=np.intp)
    for column in X.T:
        own, values = pd.factorize(column)
        codes, combinations = pd.factorize(codes * len(values) + own)
        if len(combinations) > most:
            return None
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(X))
    return codes, X[examples]


def _indicators(codes: Ints, n_columns: int) -> Any:
    """A sparse matrix with a 1 in each row, in the column of its code."""
    n = len(codes)
    return sparse.csr_array((np.ones(n), codes, np.arange(n + 1)), shape=(n, n_columns))
