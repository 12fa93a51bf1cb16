"""Least squares, with collinear columns handled as R's `lm` does."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import linalg

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.runtime import Runtime

LM_TOLERANCE = 1e-7
# Up to this condition number the normal equations keep ten digits, at a fifth of QR's cost.
MAX_GRAM_CONDITION = 1e6
BLOCK_CELLS = 2**16
SERIAL = Runtime()

Design: TypeAlias = Callable[[slice], Floats]


class IllConditioned(ArithmeticError):
    """The columns are too nearly collinear for the normal equations."""


@dataclass(frozen=True)
class Solution:
    """Least-squares coefficients (0 for a dropped column) and the factor behind their variance."""

    coefficients: Floats
    kept: Bools
    whitener: Floats  # design @ whitener has orthonormal columns: (X'WX)⁻¹ = whitener whitener'
    aliases: Floats  # each dropped column's regression on those kept, all at unit length

    def entangled_with(self, column: int) -> list[int]:
        """The dropped columns that `column` helps to span: keeping one would move its estimate."""
        return [int(k) for k in np.flatnonzero(~self.kept)[np.abs(self.aliases[column]) > 1e-6]]


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Blocks of rows small enough for the processor's cache."""
    size = max(BLOCK_CELLS // (n_columns + 1), 4 * n_columns, 512)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def row_runs(n_rows: int, n_columns: int) -> list[list[slice]]:
    """`row_blocks`, gathered into pieces of work that are worth a thread."""
    blocks = row_blocks(n_rows, n_columns)
    return [blocks[start : start + 16] for start in range(0, len(blocks), 16)]


def solve(
    design: Design,
    y: Floats,
    weights: Floats | None = None,
    runtime: Runtime = SERIAL,
    tolerance: float = LM_TOLERANCE,
) -> Solution:
    """Regress `y` on a design that is built a block of rows at a time, and never held whole.

    `design(rows)` returns a new array. From left to right, a column is dropped when less than
    `tolerance` of its length lies outside the columns kept before it.
    """
    width = design(slice(0, 0)).shape[1]
    runs = row_runs(len(y), width)
    root = None if weights is None else np.sqrt(weights)

    def weighted(rows: slice) -> tuple[Floats, Floats]:
        block = design(rows)
        if root is None:
            return block, y[rows]
        block *= root[rows, None]
        return block, y[rows] * root[rows]

    def cross_products(run: list[slice]) -> Floats:
        total = np.zeros((width, width + 1))
        for block, target in map(weighted, run):
            total[:, :-1] += block.T @ block
            total[:, -1] += target @ block
        return total

    with suppress(IllConditioned):
        return solve_normal(np.add.reduce(runtime.map(cross_products, runs)))

    def triangle(run: list[slice]) -> Floats:
        factor = np.zeros((0, width + 1))
        for rows in run:
            factor = _triangle(np.vstack([factor, np.column_stack(weighted(rows))]))
        return factor

    factor = _triangle(np.vstack(runtime.map(triangle, runs)))
    return _solve_dropping(factor[:, :-1], factor[:, -1], tolerance)


def solve_normal(products: Floats) -> Solution:
    """Solve the normal equations [X'WX, X'Wy], unless they would lose too many digits."""
    gram, lengths = products[:, :-1], np.sqrt(np.diag(products))
    if lengths.all():
        eigenvalues = np.linalg.eigvalsh(gram / np.outer(lengths, lengths))
        if eigenvalues[0] * MAX_GRAM_CONDITION > eigenvalues[-1]:
            whitener, width = np.linalg.inv(np.linalg.cholesky(gram).T), len(gram)
            coefficients = whitener @ (whitener.T @ products[:, -1])
            return Solution(coefficients, np.ones(width, bool), whitener, np.zeros((width, 0)))
    raise IllConditioned


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _solve_dropping(design: Floats, y: Floats, tolerance: float) -> Solution:
    """Gram-Schmidt from left to right, on a design that QR has reduced to a few rows."""
    basis, kept = np.zeros_like(design, order="F"), np.zeros(design.shape[1], bool)
    for k, column in enumerate(design.T):
        span = basis[:, :k]
        outside = column - span @ (column @ span)
        outside -= span @ (outside @ span)  # once more, for the digits that cancelled
        length = np.linalg.norm(outside)
        if length > tolerance * np.linalg.norm(column):
            basis[:, k], kept[k] = outside / length, True
    reduced = basis[:, kept].T
    whitener = np.zeros((len(kept), len(reduced)))
    whitener[kept] = linalg.solve_triangular(reduced @ design[:, kept], np.eye(len(reduced)))
    lengths = np.linalg.norm(design, axis=0)
    unit_columns = design[:, ~kept] / np.maximum(lengths[~kept], np.finfo(float).tiny)
    aliases = lengths[:, None] * (whitener @ reduced @ unit_columns)
    return Solution(whitener @ (reduced @ y), kept, whitener, aliases)


@dataclass(frozen=True)
class LinearModel:
    """A regression on an intercept and `X - centre`, whose coefficients are in `solution`.

    Centring keeps the digits of a column such as a date, which `lm` would drop as constant.
    """

    centre: Floats
    solution: Solution

    @property
    def slopes(self) -> Floats:
        return self.solution.coefficients[1:]

    @property
    def kept(self) -> Bools:
        """Which columns of `X` were not collinear."""
        return self.solution.kept[1:]

    def linear_predictor(self, X: Floats) -> Floats:
        values = np.empty(len(X))
        for rows in row_blocks(*X.shape):
            values[rows] = (X[rows] - self.centre) @ self.slopes
        values += self.solution.coefficients[0]
        return values

    def predict(self, X: Floats) -> Floats:
        return self.linear_predictor(X)


def with_intercept(X: Floats, centre: Floats) -> Floats:
    """The design [1, X - centre], as a new array."""
    design = np.empty((len(X), X.shape[1] + 1), order="F")
    design[:, 0] = 1
    np.subtract(X, centre, out=design[:, 1:])
    return design


def centred_design(X: Floats, among: Ints | None = None) -> tuple[Floats, Design]:
    """The mean of the rows `among` (by default all), and their design, which copies no more of
    `X` than a block."""
    if among is None:
        centre = X.mean(axis=0)
        return centre, lambda rows: with_intercept(X[rows], centre)
    centre = np.bincount(among, minlength=len(X)) @ X / len(among)
    return centre, lambda rows: with_intercept(X.T[:, among[rows]].T, centre)


def least_squares(
    X: Floats,
    y: Floats,
    weights: Floats | None = None,
    runtime: Runtime = SERIAL,
    among: Ints | None = None,
) -> LinearModel:
    """Regress `y` on an intercept and `X`, or on its rows `among`, which `y` then follows."""
    centre, design = centred_design(X, among)
    level = y.mean()  # taken out, so that an outcome far from zero keeps its digits
    solution = solve(design, y - level, weights, runtime)
    solution.coefficients[0] += level
    return LinearModel(centre, solution)
