"""Weighted means and cross-products that add over folds, so that one pass serves every split."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.regression import row_blocks


@dataclass(frozen=True)
class Moments:
    """Of the columns of [X, y]. `products` are centred: a matrix, or only its diagonal."""

    weight: float
    mean: Floats
    products: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, X: Floats, y: Floats, weights: Floats, rows: Ints, *, crossed: bool) -> "Moments":
        def of_block(block: Ints) -> Moments:
            table, w = np.vstack([X.T.take(block, axis=1), y[block]]), weights[block]
            low, high, mean = table.min(axis=1), table.max(axis=1), table @ w / w.sum()
            table -= mean[:, None]
            table *= np.sqrt(w)
            products = table @ table.T if crossed else np.vecdot(table, table)
            return cls(float(w.sum()), mean, products, low, high)

        return reduce(cls.__add__, (of_block(rows[b]) for b in row_blocks(len(rows), X.shape[1])))

    def __add__(self, other: "Moments") -> "Moments":
        """Chan's formula, which cancels no digits."""
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = np.outer(gap, gap) if self.products.ndim == 2 else gap**2
        return Moments(
            weight,
            self.mean + gap * (other.weight / weight),
            self.products + other.products + between * (self.weight * other.weight / weight),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    @property
    def scale(self) -> Floats:
        """Standard deviations with divisor n; exactly 0 for a constant."""
        squares = np.diag(self.products) if self.products.ndim == 2 else self.products
        return np.where(self.low < self.high, np.sqrt(squares / self.weight), 0)
