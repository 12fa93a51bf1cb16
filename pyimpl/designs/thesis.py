"""The designs of Van Zeebroeck (2024), Flexible estimation of causal effects with observational
data, UCLouvain: section 6.2 and example 3."""

from itertools import product
from typing import Annotated

import numpy as np
from scipy import linalg, special

from pyimpl.arrays import Floats
from pyimpl.designs.base import Design, normal_grid
from pyimpl.options import Count, Range

CORRELATION = 0.5


class _Correlated(Design):
    """`p` standard normal covariates, of which the i-th and j-th correlate by 0.5^|i − j|."""

    p: Count = 5

    @property
    def n_covariates(self) -> int:
        return self.p

    def covariates(self, normals: Floats) -> Floats:
        X = normals.copy(order="F")
        for k in range(1, X.shape[1]):
            X[:, k] = CORRELATION * X[:, k - 1] + np.sqrt(1 - CORRELATION**2) * X[:, k]
        return X


class Thesis1(_Correlated):
    """Sums of squares, products and steps in five covariates; any others are noise.

    `gamma` scales the baseline, and so the confounding. The effect is 1 unless `heterogeneous`.
    The thesis prints the baseline's last term as 0.1 exp(x4 + x5), which does not give its
    tables. 0.1 exp((x4 + x5) / 2) does, and is used unless `as_printed`.
    """

    p: Annotated[int, Range(5)] = 5
    gamma: float = 1.0
    heterogeneous: bool = False
    as_printed: bool = False

    def propensity(self, X: Floats) -> Floats:
        return np.asarray(special.expit(self._log_odds(X)))

    def baseline(self, X: Floats) -> Floats:
        x1, x2, x3, x4, x5 = X.T[:5]
        last = 0.1 * np.exp((x4 + x5) / (1 if self.as_printed else 2))
        return np.asarray(self.gamma * (0.2 * x1 + 0.5 * x2 * (x1 + x2) + 2 * _steps(x3) + last))

    def effect(self, X: Floats) -> Floats:
        return 1.25 + 2 * self._log_odds(X) if self.heterogeneous else np.ones(len(X))

    def _log_odds(self, X: Floats) -> Floats:
        x1, x2, x3, x4, x5 = X.T[:5]
        return np.asarray(-0.4 + 0.1 * (x1 + x2 * (x1 + x2) + _steps(x3) + (x4 + x5) ** 2 / 5))

    def _population(self) -> Floats:
        return self.covariates(normal_grid(5))


class Thesis2(_Correlated):
    """Everything follows the cosine of one dense index, x1 + x2 / 2 + ... + xp / p.

    `gamma` scales the baseline. The effect is 1, or twice the propensity if `heterogeneous`.
    """

    gamma: float = 1.0
    heterogeneous: bool = False

    def propensity(self, X: Floats) -> Floats:
        return np.asarray(special.expit(-0.2 + _wave(X)))

    def baseline(self, X: Floats) -> Floats:
        return self.gamma * _wave(X)

    def effect(self, X: Floats) -> Floats:
        return 2 * self.propensity(X) if self.heterogeneous else np.ones(len(X))

    def _population(self) -> Floats:
        """One column that has the law of the index."""
        slopes, correlations = _slopes(self.p), linalg.toeplitz(CORRELATION ** np.arange(self.p))
        return normal_grid(1) * float(np.sqrt(slopes @ correlations @ slopes))


class ThesisExample3(_Correlated):
    """Quadratic confounding by two covariates, and an effect of 1. Any others are noise."""

    n: Annotated[int, Range(4)] = 10_000
    p: Annotated[int, Range(2)] = 2

    def propensity(self, X: Floats) -> Floats:
        x1, x2 = X.T[:2]
        return np.asarray(special.expit(0.2 * x1 + 0.1 * x2 * (x1 + x2)))

    def baseline(self, X: Floats) -> Floats:
        x1, x2 = X.T[:2]
        return np.asarray(0.2 * x1 + 0.5 * x2 * (x1 + x2))

    def effect(self, X: Floats) -> Floats:
        return np.ones(len(X))

    def _population(self) -> Floats:
        return self.covariates(normal_grid(2))


def thesis_scenarios() -> list[Thesis1 | Thesis2]:
    """The 48 scenarios of the thesis's tables 6.2 to 6.5, in their order."""
    designs: list[type[Thesis1 | Thesis2]] = [Thesis1, Thesis2]
    return [
        design(n=n, p=p, gamma=gamma, heterogeneous=heterogeneous)
        for design, heterogeneous, p, gamma, n in product(
            designs, (False, True), (5, 50), (0.5, 1), (500, 1000, 5000)
        )
    ]


def _steps(x: Floats) -> Floats:
    return (x > 0).astype(float) + (x > 1)


def _slopes(n_columns: int) -> Floats:
    return 1 / np.arange(1, n_columns + 1)


def _wave(X: Floats) -> Floats:
    return np.asarray(np.cos(X @ _slopes(X.shape[1])))
