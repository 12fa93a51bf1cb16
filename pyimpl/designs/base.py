"""What a design is: y = baseline(x) + d effect(x) + noise, with d drawn by propensity(x)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeAlias

import numpy as np
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.options import Estimand, NonNegative, Options, Range, conform

Entropy: TypeAlias = Annotated[int, Range(0)]
INTEGRATION_POINTS = 2**17


@dataclass(frozen=True, eq=False)
class Draw:
    """One sample, with each row's true effect, propensity and mean outcome without treatment.

    `truth` is the population's effect, by estimand.
    """

    data: Data
    cate: Floats
    propensity: Floats
    baseline: Floats
    truth: Mapping[Estimand, float]


class Design(Options):
    """A population, and the size `n` of a sample from it. Subclasses write its four functions."""

    n: Annotated[int, Range(4)] = 1000
    noise: NonNegative = 1.0  # the standard deviation of the normal errors

    def draw(self, seed: int | Sequence[int] = 0) -> Draw:
        """A sample with the columns y, d, x1, x2, ... Each seed, or list of seeds, has its own."""
        random = np.random.default_rng(conform(seed, Entropy | tuple[Entropy, ...], "seed"))
        X, d = self._assign(random)
        baseline, cate = self.baseline(X), self.effect(X)
        y = baseline + d * cate + self.noise * random.standard_normal(self.n)
        return Draw(Data.from_arrays(y, d, X), cate, self.propensity(X), baseline, self.truth)

    @cached_property
    def truth(self) -> Mapping[Estimand, float]:
        """The population's ATE, ATT and ATC, by numerical integration."""
        X = self._population()
        effect, e = self.effect(X), self.propensity(X)
        weights: dict[Estimand, Floats] = {"ATE": np.ones(len(X)), "ATT": e, "ATC": 1 - e}
        level = effect[0]  # so that a constant effect comes back without rounding
        return {
            name: float(level + np.average(effect - level, weights=w))
            for name, w in weights.items()
        }

    @property
    def n_covariates(self) -> int:
        raise NotImplementedError

    def covariates(self, normals: Floats) -> Floats:
        """Independent standard normal columns, turned into as many leading covariates."""
        raise NotImplementedError

    def propensity(self, X: Floats) -> Floats:
        """The chance of treatment."""
        raise NotImplementedError

    def baseline(self, X: Floats) -> Floats:
        """The mean outcome without treatment."""
        raise NotImplementedError

    def effect(self, X: Floats) -> Floats:
        """The effect of treatment."""
        raise NotImplementedError

    def _assign(self, random: np.random.Generator) -> tuple[Floats, Floats]:
        X = self.covariates(random.standard_normal((self.n_covariates, self.n)).T)
        return X, (random.random(self.n) < self.propensity(X)).astype(float)

    def _population(self) -> Floats:
        """Equally likely rows that stand for the population."""
        return self.covariates(normal_grid(self.n_covariates))


def normal_grid(n_columns: int) -> Floats:
    """Sobol's points, moved to the middles of their cells, as standard normal columns."""
    from scipy.stats import qmc

    points = qmc.Sobol(n_columns, scramble=False).random(INTEGRATION_POINTS)
    return np.asarray(special.ndtri(points + 0.5 / INTEGRATION_POINTS))
