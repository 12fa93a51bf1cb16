"""A fitted model: the draws of its forests, evaluated at any rows a tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.bart.chains import CONTROL_CODE, NOISE, TREATED_CODE, Chain
from pyimpl.bart.grid import Cuts, Grid
from pyimpl.bart.probit import to_probability
from pyimpl.bart.terms import evaluate
from pyimpl.runtime import Runtime

TILE_CELLS = 2**16


class Tile(NamedTuple):
    """Some draws (rows) of the effect and of the untreated mean, for each unit (columns)."""

    effect: Floats
    untreated: Floats | None


@dataclass(frozen=True)
class Posterior:
    """Draws of E[y | z, x] = centre + scale × f(z, x), or of Φ(f(z, x)) in a probit.

    In BART z is the last column, and in a causal forest (`coded`) it picks the multiple of τ(x).
    """

    chains: Sequence[Chain]
    cuts: Cuts
    centre: float = 0.0
    scale: float = 1.0
    probit: bool = False
    coded: bool = False

    @property
    def sigma(self) -> Floats | None:
        """The standard deviation of the noise, by chain and draw."""
        variances = np.array([chain.trace[:, NOISE] for chain in self.chains])
        return None if self.probit else self.scale * np.sqrt(variances)

    def grid(self, X: Floats) -> Grid:
        """The grid of some rows. `X` has no treatment column."""
        return Grid.of(X if len(self.cuts) == X.shape[1] else np.c_[X, np.zeros(len(X))], self.cuts)

    def tiles(self, grid: Grid, chain: Chain, with_untreated: bool) -> Iterator[Tile]:
        """All draws of one chain. The untreated mean costs more than the effect."""
        rows = slice(grid.n_rows)
        arms = [grid.with_indicator(len(self.cuts) - 1, z) for z in (0, 1)]
        for draws in _batches(chain, grid):
            fits: list[Floats]
            if self.coded:
                tau = evaluate(chain.varying, grid, draws)
                codes = chain.trace[draws, CONTROL_CODE : TREATED_CODE + 1].astype(np.float32)
                fits = [code[:, None] * tau for code in codes.T]
            else:
                fits = [evaluate(chain.varying, arm, draws) for arm in arms]
            if self.probit:
                common = evaluate(chain.common, grid, draws)
                for fit in fits:
                    fit += common
                    to_probability(fit.ravel())
            effect = np.multiply((fits[1] - fits[0])[:, rows], self.scale, dtype=float)
            if not with_untreated:
                yield Tile(effect, None)
                continue
            untreated = fits[0] if self.probit else fits[0] + evaluate(chain.common, grid, draws)
            yield Tile(effect, self.centre + self.scale * untreated[:, rows].astype(float))

    def predict(self, X: Floats, runtime: Runtime | None = None) -> Floats:
        """The posterior mean of a probit that has no treatment: a propensity score."""
        grid = self.grid(X)

        def total(chain: Chain) -> Floats:
            sums = np.zeros(len(X))
            for draws in _batches(chain, grid):
                fits = evaluate(chain.common, grid, draws)
                to_probability(fits.ravel())
                sums += fits.sum(axis=0, dtype=float)[: len(X)]
            return sums / len(chain.trace)

        return np.asarray(np.mean((runtime or Runtime.of(None)).map(total, self.chains), axis=0))


def _batches(chain: Chain, grid: Grid) -> list[range]:
    size, n_draws = max(TILE_CELLS // max(grid.n_rows, 1), 1), len(chain.trace)
    return [range(start, min(start + size, n_draws)) for start in range(0, n_draws, size)]


@dataclass(frozen=True)
class EffectModel:
    """The effect function. `propensity` predicts the score, unless it is given or not used."""

    posterior: Posterior
    propensity: Any = None

    def with_score(self, X: Floats) -> Floats:
        return X if self.propensity is None else np.c_[X, self.propensity.predict(X)]

    def predict(self, X: Floats) -> Floats:
        """The posterior mean of the effect at each row."""
        grid = self.posterior.grid(self.with_score(X))

        def total(chain: Chain) -> Any:
            tiles = self.posterior.tiles(grid, chain, with_untreated=False)
            return sum(tile.effect.sum(axis=0) for tile in tiles) / len(chain.trace)

        return np.asarray(np.mean(Runtime.of(None).map(total, self.posterior.chains), axis=0))

    def draws(self, X: Floats) -> Floats:
        """Every draw (rows, chain after chain) of the effect at each row of `X` (columns)."""
        posterior = self.posterior
        grid = posterior.grid(self.with_score(X))
        tiles = (tile for chain in posterior.chains for tile in posterior.tiles(grid, chain, False))
        return np.concatenate([tile.effect for tile in tiles])
