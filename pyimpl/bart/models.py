"""The priors of BART and of the causal forest, calibrated to the data, and their sampling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from pyimpl.arrays import Bools, Floats
from pyimpl.bart.chains import NOISE_DF, BartState, BcfState, Schedule, advance_bart, advance_bcf
from pyimpl.bart.forest import Forest, Target
from pyimpl.bart.grid import Grid, cuts_of, level_cuts
from pyimpl.bart.masks import blank, padded
from pyimpl.bart.posterior import Posterior
from pyimpl.bart.prior import plant
from pyimpl.bart.terms import NO_TREE
from pyimpl.data import is_binary
from pyimpl.regression import least_squares

HALF_NORMAL_MEDIAN = 0.674


@dataclass(frozen=True)
class TreePrior:
    """So many trees, in which a node at depth d splits with probability base / (1 + d)^power."""

    n_trees: int
    base: float = 0.95
    power: float = 2.0

    def forest(self, grid: Grid, smallest_leaf: int = 1) -> Forest:
        return Forest.of(grid, self.n_trees, self.base, self.power, smallest_leaf)


def sample_bart(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    prior: TreePrior,
    schedule: Schedule,
    *,
    shrinkage: float | None = None,
    treated: Floats | None = None,
) -> Posterior:
    """dbarts's model: a probit if `y` is 0/1. Without `treated`, it is the propensity fit."""
    probit = is_binary(y)
    X = X if treated is None else np.c_[X, treated]
    cuts = cuts_of(X)
    grid = Grid.of(X, cuts)
    if probit:
        centre, scale, reach, noise = 0.0, 1.0, 3.0, 1.0
    else:
        centre, scale, reach = float(y.min() + np.ptp(y) / 2), float(np.ptp(y)), 0.5
        y = (y - centre) / scale
        noise = _linear_noise(X, y, weights)
    signs = (2 * y - 1 if probit else y[:0]).astype(np.float32)
    precisions = blank(0) if weights is None else padded(weights)

    def start(rng: np.random.Generator) -> BartState:
        # dbarts's start. It matters in a probit, whose k may never settle.
        forest, residual = prior.forest(grid), padded(signs if probit else y)
        plant(forest, Target(residual, precisions, 1.0, 1.0), rng)
        return BartState(
            forest=forest,
            residual=residual,
            weights=precisions,
            signs=signs,
            latent=padded(signs),
            scalars=np.array([noise, shrinkage or 2.0]),
            leaf_variance=reach**2 / prior.n_trees,
            noise_scale=_noise_scale(noise),
            random_shrinkage=probit and shrinkage is None,
            treatment=NO_TREE if treated is None else X.shape[1] - 1,
        )

    label = "Sampling the propensity" if treated is None else "Sampling the outcome"
    chains = schedule.run(start, advance_bart, len(y) * prior.n_trees, label)
    return Posterior(chains, cuts, centre, scale, probit)


def sample_bcf(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    priors: tuple[TreePrior, TreePrior],
    schedule: Schedule,
    *,
    treated: Floats,
    moderators: Bools,
) -> Posterior:
    """bcf's model. The effect may depend on the columns of `X` that `moderators` marks."""
    centre = float(np.average(y, weights=weights))
    scale = math.sqrt(np.average((y - centre) ** 2, weights=weights) * len(y) / (len(y) - 1))
    y = (y - centre) / scale
    noise_scale = _noise_scale(_linear_noise(np.c_[X, treated], y, weights))
    cuts = cuts_of(X, level_cuts)
    grid = Grid.of(X, cuts)
    effect_grid = grid._replace(n_cuts=grid.n_cuts * moderators)
    prognostic, moderating = priors
    precisions = blank(0) if weights is None else padded(weights)

    def start(_: np.random.Generator) -> BcfState:
        return BcfState(
            prognostic=prognostic.forest(grid, smallest_leaf=5),
            moderating=moderating.forest(effect_grid, smallest_leaf=5),
            y=y.astype(np.float32),
            arms=treated.astype(np.uint8),
            residual=padded(y),
            weights=precisions,
            tau=blank(1, len(y)),
            scratch=blank(2, len(y)),
            scalars=np.array([1.0, 1.0, -0.5, 0.5, 1.0]),
            # A priori, the median standard deviation is 2 for μ and 1 for the effect.
            prognostic_variance=2.0**2 / prognostic.n_trees,
            moderating_variance=HALF_NORMAL_MEDIAN**-2 / moderating.n_trees,
            noise_scale=noise_scale,
        )

    work = len(y) * (prognostic.n_trees + moderating.n_trees)
    chains = schedule.run(start, advance_bcf, work, "Sampling the outcome")
    return Posterior(chains, cuts, centre, scale, coded=True)


def _linear_noise(X: Floats, y: Floats, weights: Floats | None) -> float:
    """The residual variance of least squares, or that of `y` where no freedom is left."""
    model = least_squares(X, y, weights)
    freedom = len(y) - int(model.solution.kept.sum())
    if freedom < 1:
        return float(y.var(ddof=1))
    squares = np.average((y - model.predict(X)) ** 2, weights=weights) * len(y)
    return max(float(squares) / freedom, 1e-14)  # float32 resolves no less


def _noise_scale(guess: float) -> float:
    """The scale of σ²'s inverse χ² prior that puts 90% of it below `guess`."""
    return float(guess * special.chdtri(NOISE_DF, 0.9) / NOISE_DF)
