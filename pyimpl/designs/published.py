"""Designs from the literature on effects that vary."""

from typing import Annotated, Literal

import numpy as np
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.designs.base import Design, normal_grid
from pyimpl.options import Range


class NieWager(Design):
    """Nie and Wager (2021), Quasi-oracle estimation of heterogeneous treatment effects.

    A: hard nuisances and an easy effect. B: a randomised trial. C: an easy propensity, a hard
    baseline and a constant effect. D: unrelated arms.
    """

    setup: Literal["A", "B", "C", "D"] = "A"
    p: Annotated[int, Range(5)] = 6

    @property
    def n_covariates(self) -> int:
        return self.p

    def covariates(self, normals: Floats) -> Floats:
        return special.ndtr(normals) if self.setup == "A" else normals

    def propensity(self, X: Floats) -> Floats:
        x1, x2, x3 = X.T[:3]
        match self.setup:
            case "A":
                e = np.clip(np.sin(np.pi * x1 * x2), 0.1, 0.9)
            case "B":
                e = np.full(len(X), 0.5)
            case "C":
                e = special.expit(-x2 - x3)
            case "D":
                e = 1 / (1 + np.exp(-x1) + np.exp(-x2))
        return np.asarray(e)

    def baseline(self, X: Floats) -> Floats:
        x1, x2, x3, x4, x5 = X.T[:5]
        match self.setup:
            case "A":
                midway = np.sin(np.pi * x1 * x2) + 2 * (x3 - 0.5) ** 2 + x4 + 0.5 * x5
            case "B":
                midway = np.maximum(x1 + x2, x3).clip(0) + (x4 + x5).clip(0)
            case "C":
                midway = 2 * np.logaddexp(0, x1 + x2 + x3)
            case "D":
                midway = ((x1 + x2 + x3).clip(0) + (x4 + x5).clip(0)) / 2
        return np.asarray(midway - self.effect(X) / 2)

    def effect(self, X: Floats) -> Floats:
        x1, x2, x3, x4, x5 = X.T[:5]
        match self.setup:
            case "A":
                effect = (x1 + x2) / 2
            case "B":
                effect = x1 + np.logaddexp(0, x2)
            case "C":
                effect = np.ones(len(X))
            case "D":
                effect = (x1 + x2 + x3).clip(0) - (x4 + x5).clip(0)
        return np.asarray(effect)

    def _population(self) -> Floats:
        return self.covariates(normal_grid(5))


class WagerAthey(Design):
    """Wager and Athey (2018), Estimation and inference of heterogeneous treatment effects using
    random forests. The covariates are uniform.

    One of its designs is `confounded` and has no effect. Another is an experiment with a
    `heterogeneous` effect, which rises steeply in x1 and x2. The default has both features.
    """

    p: Annotated[int, Range(2)] = 10
    confounded: bool = True
    heterogeneous: bool = True

    @property
    def n_covariates(self) -> int:
        return self.p

    def covariates(self, normals: Floats) -> Floats:
        return np.asarray(special.ndtr(normals))

    def propensity(self, X: Floats) -> Floats:
        beta_density = 20 * X[:, 0] * (1 - X[:, 0]) ** 3
        return (1 + beta_density) / 4 if self.confounded else np.full(len(X), 0.5)

    def baseline(self, X: Floats) -> Floats:
        return self.confounded * (2 * X[:, 0] - 1) - self.effect(X) / 2

    def effect(self, X: Floats) -> Floats:
        ramps = 1 + special.expit(20 * (X[:, :2] - 1 / 3))
        return np.asarray(self.heterogeneous * ramps.prod(axis=1))

    def _population(self) -> Floats:
        return self.covariates(normal_grid(2))


class PoorOverlap(Design):
    """Surya Tokdar's example, from Fan Li's lectures on causal inference (Duke, STA 640).

    Half the rows are treated. The one covariate is gamma with a standard deviation of 8, and a
    mean of 35 among the treated and 60 among the controls. The effect is 5 everywhere.
    """

    n: Annotated[int, Range(4)] = 500

    def propensity(self, X: Floats) -> Floats:
        shape, scale = _gamma(np.array([0.0, 1.0]))
        log_density = special.xlogy(shape, X / scale) - X / scale - special.gammaln(shape)
        return np.asarray(special.expit(log_density[:, 1] - log_density[:, 0]))

    def baseline(self, X: Floats) -> Floats:
        return 10 - 0.3 * X[:, 0]

    def effect(self, X: Floats) -> Floats:
        return np.full(len(X), 5.0)

    def _assign(self, random: np.random.Generator) -> tuple[Floats, Floats]:
        d = np.arange(self.n) % 2.0
        return random.gamma(*_gamma(d))[:, None], d

    def _population(self) -> Floats:
        shape, scale = _gamma(np.array([0.0, 1.0]))
        quantiles = special.gammaincinv(shape, (np.arange(1000)[:, None] + 0.5) / 1000) * scale
        return np.asarray(quantiles).reshape(-1, 1)


def _gamma(d: Floats) -> tuple[Floats, Floats]:
    """The shape and scale of the covariate in each arm."""
    mean = np.where(d, 35.0, 60.0)
    return (mean / 8) ** 2, 8**2 / mean
