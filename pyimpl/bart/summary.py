"""From draws of each row's two outcomes to average effects, by bartCause's formulas."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import special

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.bart.posterior import Tile
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.runtime import Runtime

Target: TypeAlias = Literal["population", "sample", "conditional"]
SupportRule: TypeAlias = Literal["sd", "chisq"]
# One chain's tiles; the argument says whether the untreated mean is needed.
ChainTiles: TypeAlias = Callable[[bool], Iterable[Tile]]
# How many of a row's two outcomes the target leaves to chance.
UNSEEN_OUTCOMES = {"population": 2, "sample": 1, "conditional": 0}
MAX_CELLS = 200_000_000  # of an array with a number for each row and each draw, or group


def require_room(n_rows: int, n_draws: int, holder: str) -> None:
    """Refuse to hold every draw of so many rows."""
    if n_rows * n_draws > MAX_CELLS:
        raise InputError(
            f"{holder} holds every draw of every row, at most {MAX_CELLS:,} in all; got "
            f"{n_draws:,} draws of {n_rows:,} rows. Use fewer rows, chains or draws."
        )


@dataclass(frozen=True)
class Draws:
    """Posterior draws from any sampler, to be summarised in place of a fit.

    `untreated` and `treated` are the means of each row's outcomes, by chain, draw and row.
    `sigma`, by chain and draw, is None for a probit.
    """

    untreated: Floats
    treated: Floats
    sigma: Floats | None = None

    @classmethod
    def gather(cls, chains: Sequence[ChainTiles], sigma: Floats | None) -> Self:
        """All draws at once, which takes 16 bytes for each draw and row."""
        stacked = [np.concatenate([np.asarray(t) for t in tiles(True)], axis=1) for tiles in chains]
        effect, untreated = np.stack(stacked, axis=1)
        return cls(untreated, untreated + effect, sigma)

    def check(self, n_rows: int, is_probit: bool) -> None:
        """Refuse draws that cannot be of these data."""
        shape, other = np.shape(self.untreated), np.shape(self.treated)
        if shape != other or shape[2:] != (n_rows,) or shape[1] < 4:
            raise InputError(
                f"draws must have one shape, (chains, at least 4 draws, {n_rows} rows); "
                f"got {shape} and {other}."
            )
        if (None if self.sigma is None else self.sigma.shape) != (None if is_probit else shape[:2]):
            wanted = "None for a probit" if is_probit else f"an array of shape {shape[:2]}"
            raise InputError(f"draws.sigma must be {wanted}.")

    def chains(self) -> list[ChainTiles]:
        def tiles(tile: Tile) -> ChainTiles:
            return lambda _: [tile]

        pairs = zip(self.untreated, self.treated, strict=True)
        return [tiles(Tile(treated - untreated, untreated)) for untreated, treated in pairs]


class Average(NamedTuple):
    """The draws of one average effect, by chain, and the variance that unseen outcomes add."""

    chains: Floats
    noise_variance: float

    @property
    def estimate(self) -> float:
        return float(self.chains.mean())

    @property
    def std_error(self) -> float:
        return float(np.sqrt(self.chains.var(ddof=1) + self.noise_variance))


class Moments:
    """The mean and standard deviation of each column, over tiles that pass by."""

    def __init__(self, n_rows: int) -> None:
        self.count, self.sums = 0, np.zeros((2, n_rows))

    def add(self, tile: Floats) -> None:
        self.count += len(tile)
        self.sums[0] += tile.sum(axis=0)
        self.sums[1] += np.einsum("ij,ij->j", tile, tile)

    @staticmethod
    def pool(parts: "Sequence[Moments]") -> tuple[Floats, Floats]:
        count = sum(part.count for part in parts)
        mean, square = np.sum([part.sums for part in parts], axis=0) / count
        return mean, np.sqrt(np.maximum(square - mean**2, 0) * count / (count - 1))


def observed_and_counterfactual(tile: Tile, treated: Floats) -> tuple[Floats, Floats]:
    assert tile.untreated is not None
    return tile.untreated + treated * tile.effect, tile.untreated + (1 - treated) * tile.effect


def common_support(
    chains: Sequence[ChainTiles], data: Data, rule: SupportRule, cut: float, runtime: Runtime
) -> Bools:
    """The rows whose counterfactual is not much less certain than their fit (Hill and Su, 2013)."""

    def scan(tiles: ChainTiles) -> list[Moments]:
        moments = [Moments(data.n_obs), Moments(data.n_obs)]
        for tile in tiles(True):
            for part, fits in zip(moments, observed_and_counterfactual(tile, data.d), strict=True):
                part.add(fits - data.y)  # the same spread, without a large mean
        return moments

    scans = zip(*runtime.map(scan, chains), strict=True)
    observed, counterfactual = (Moments.pool(parts)[1] for parts in scans)
    if rule == "chisq":
        return np.asarray(counterfactual**2 <= special.chdtri(1, cut) * observed**2)
    largest = np.where(data.d, observed[data.d == 1].max(), observed[data.d == 0].max())
    return np.asarray(counterfactual <= largest + cut * observed.std(ddof=1))


def summarise(
    chains: Sequence[ChainTiles],
    sigma: Floats | None,
    data: Data,
    target: Target,
    row_sets: Sequence[Ints],
    runtime: Runtime,
) -> tuple[list[Average], Floats, Floats]:
    """The average effect in each set of rows, and the mean and spread of each row's effect."""
    weights = np.ones(data.n_obs) if data.weights is None else data.weights
    shares = [weights[rows] / weights[rows].sum() for rows in row_sets]
    unseen, sign = UNSEEN_OUTCOMES[target], 2 * data.d - 1
    with_untreated = target == "sample" or (sigma is None and unseen > 0)

    def averages(values: Floats) -> Floats:
        parts = (values if len(rows) == data.n_obs else values.take(rows, 1) for rows in row_sets)
        return np.array([part @ share for part, share in zip(parts, shares, strict=True)])

    def scan(tiles: ChainTiles) -> tuple[Floats, Floats, Moments]:
        effects, row_noise, moments = [], np.zeros(data.n_obs), Moments(data.n_obs)
        for tile in tiles(with_untreated):
            moments.add(effect := tile.effect)
            if with_untreated:
                observed, counterfactual = observed_and_counterfactual(tile, data.d)
                if target == "sample":
                    effect = sign * (data.y - counterfactual)
                if sigma is None:
                    for p in (counterfactual, observed)[:unseen]:
                        row_noise += np.einsum("ij,ij->j", p, 1 - p)
            effects.append(averages(effect))
        return np.concatenate(effects, axis=1), row_noise / moments.count, moments

    effects, row_noise, moments = zip(*runtime.map(scan, chains), strict=True)
    if sigma is None:
        noise = averages(np.mean(row_noise, axis=0, keepdims=True))[:, 0]
    else:
        noise = np.full(len(row_sets), unseen * np.mean(sigma**2))
    by_set = zip(np.stack(effects, axis=1), noise, row_sets, strict=True)
    return [Average(x, float(v / len(rows))) for x, v, rows in by_set], *Moments.pool(moments)
