"""A design sorted once by groups of rows, so that any choice of groups is read without a copy."""

import math

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.learners.descent import dot, summation
from pyimpl.machine import aligned_zeros, bare_kernel, inner_kernel
from pyimpl.runtime import Runtime, kernel

SHEET_ROWS = 384  # to stay in the processor's cache
BLOCK_ROWS = 2**14  # likewise, for the vectors that go with them


class Sheets:
    """[1, X - mean], as `values[sheet, column, row]`.

    Each group starts a new sheet. Zeros fill its last sheet, and round the columns up to fours.
    A block is a slice of whole sheets, counted in rows.
    """

    def __init__(self, X: Floats, groups: Ints, runtime: Runtime) -> None:
        sizes, self.width = np.bincount(groups), X.shape[1] + 1
        self.height = min(16 * math.ceil(sizes.mean() / 128), SHEET_ROWS)  # little of it is padding
        self.is_orthogonal = False
        n_sheets = -(-sizes // self.height)
        self.starts = self.height * np.r_[0, np.cumsum(n_sheets)]
        self.places = _places(groups, self.starts.copy())
        self.values = aligned_zeros(int(n_sheets.sum()), 4 * math.ceil(self.width / 4), self.height)
        self.values[:, 0] = 1
        sheet, row = np.divmod(self.places, self.height)
        targets, flat = sheet * self.values[0].size + row, self.values.reshape(-1)
        runtime.map(
            lambda k: _scatter(
                X[:, k], float(X[:, k].mean()), targets, flat[(k + 1) * self.height :]
            ),
            range(X.shape[1]),
        )

    def change_basis(self, basis: Floats) -> None:
        """Replace the design by its product with `basis`, which makes the columns orthogonal."""
        width = basis.shape[1]
        for sheet in self.values:
            sheet[:width], sheet[width:] = basis.T @ sheet[: self.width], 0
        self.width, self.is_orthogonal = width, True

    def arrange(self, values: Floats | float) -> Floats:
        """A value for each row of `X`, in the order of the sheets."""
        arranged = np.zeros(len(self.values) * self.height)
        arranged[self.places] = values
        return arranged

    def blocks(self, groups: Ints | list[int]) -> list[slice]:
        """The rows of these groups."""
        is_chosen = np.zeros(len(self.starts) + 1, dtype=bool)
        is_chosen[1:-1][groups] = True
        edges = self.starts[np.flatnonzero(is_chosen[1:] != is_chosen[:-1])]
        size = BLOCK_ROWS // self.height * self.height
        return [
            slice(start, min(start + size, stop))
            for first, stop in edges.reshape(-1, 2).tolist()
            for start in range(first, stop, size)
        ]

    def times(self, block: slice, coefficients: Floats) -> Floats:
        product = aligned_zeros(block.stop - block.start)
        _add_times(self._of(block), coefficients, product.reshape(-1, self.height))
        return product

    def cross_products(self, blocks: list[slice], y: Floats, weights: Floats) -> Floats:
        """[X'WX, X'Wy] over these blocks, for an arranged `y` and `weights`."""
        padded = self.values.shape[1]
        total, scratch = np.zeros((padded + 1, padded)), aligned_zeros(4, self.height)
        for block in blocks:
            target, w = (values[block].reshape(-1, self.height) for values in (y, weights))
            _add_cross_products(self._of(block), target, w, scratch, total)
        lower = np.tril(total[: self.width, : self.width])
        return np.column_stack([lower + np.tril(lower, -1).T, total[-1, : self.width]])

    def _of(self, block: slice) -> Floats:
        return self.values[block.start // self.height : block.stop // self.height]


@kernel
def _places(groups: Ints, next_place: Ints) -> Ints:
    places = np.empty_like(groups)
    for i, group in enumerate(groups):
        places[i] = next_place[group]
        next_place[group] += 1
    return places


@bare_kernel
def _scatter(column: Floats, centre: float, targets: Ints, flat: Floats) -> None:
    for i, target in enumerate(targets):
        flat[np.uint64(target)] = column[i] - centre


@bare_kernel
def _add_times(sheets: Floats, coefficients: Floats, product: Floats) -> None:
    for s in range(len(sheets)):
        for j in range(len(coefficients)):
            coefficient, column, total = coefficients[j], sheets[s, j], product[s]
            for i in range(len(total)):
                total[i] += coefficient * column[i]


@bare_kernel
def _add_cross_products(
    sheets: Floats, y: Floats, weights: Floats, scratch: Floats, total: Floats
) -> None:
    """Add the lower triangle of X'WX to `total`, and y'WX to its last row.

    BLAS would need a weighted copy of the rows, and would then copy that again.
    """
    n_sheets, width, _ = sheets.shape
    for s in range(n_sheets):
        _multiply(weights[s], y[s], scratch[0])
        for j in range(width):  # first, since this one sweep brings the sheet into the cache
            total[-1, j] += dot(scratch[0], sheets[s, j])
        for j in range(0, width, 4):
            for m in range(4):
                _multiply(weights[s], sheets[s, j + m], scratch[m])
            for k in range(0, j + 1, 4):
                for m, value in enumerate(_sixteen_dots(scratch, sheets[s, k : k + 4])):
                    total[j + m // 4, k + m % 4] += value


@inner_kernel
def _multiply(a: Floats, b: Floats, product: Floats) -> None:
    for i in range(len(product)):
        product[i] = a[i] * b[i]


@summation
def _sixteen_dots(A: Floats, B: Floats) -> tuple[float, ...]:
    """A @ B.T for four rows of each. Written out, so that all the sums stay in registers."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
    for i in range(A.shape[1]):
        a0, a1, a2, a3 = A[0, i], A[1, i], A[2, i], A[3, i]
        b0, b1, b2, b3 = B[0, i], B[1, i], B[2, i], B[3, i]
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    return s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33
