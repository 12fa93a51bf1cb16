"""The Gibbs samplers of BART and of the Bayesian causal forest, and the running of chains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.bart.backfit import sweep
from pyimpl.bart.forest import Forest, Target
from pyimpl.bart.masks import masked_dot
from pyimpl.bart.probit import redraw_latents
from pyimpl.bart.terms import EVERY_TREE, NO_TREE, TERM, Terms, add_terms, record, with_room
from pyimpl.machine import inner_kernel, variable
from pyimpl.runtime import Runtime, kernel

NOISE_DF = 3.0
# k has an improper prior, so without a signal it drifts upwards for ever.
MAX_SHRINKAGE = 1e6
# Stretching μ stretches the residual's rounding error too, so every so many sweeps it is renewed.
REFRESH = 16
# Rows × trees × sweeps between two looks at the progress bar and at Ctrl-C: about 0.1 s.
ROUND_WORK = 2**29
# Where a chain keeps its scalars, and the columns of its trace.
NOISE, SHRINKAGE, CONTROL_CODE, TREATED_CODE, SCALE = range(5)


class BartState(NamedTuple):
    """One chain of y = f(x) + N(0, σ²/w), or of a probit when `signs` (±1) is not empty."""

    forest: Forest
    residual: Floats
    weights: Floats
    signs: Floats
    latent: Floats
    scalars: Floats  # σ², and the k in: leaves ~ N(0, leaf_variance / k²)
    leaf_variance: float
    noise_scale: float  # σ² ~ NOISE_DF × noise_scale / χ²
    random_shrinkage: bool
    treatment: int  # its column, or NO_TREE


@kernel
def advance_bart(
    state: BartState, rng: np.random.Generator, first: int, last: int, trace: Floats
) -> Terms:
    """Run the sweeps from `first` to `last`, and keep those that are not negative."""
    forest, scalars = state.forest, state.scalars
    terms, used = np.empty(0, TERM), variable(0)
    for draw in range(first, last):
        leaf_variance = state.leaf_variance / scalars[SHRINKAGE] ** 2
        target = Target(state.residual, state.weights, scalars[NOISE], leaf_variance)
        n_leaves, squares = sweep(forest, target, rng)
        if len(state.signs):
            redraw_latents(state.signs, state.latent, state.residual, rng)
        else:
            scalars[NOISE] = _draw_noise(forest, target, state.noise_scale, rng)
        if state.random_shrinkage:
            k_squared = rng.standard_gamma((n_leaves + 1.5) / 2) * 2 * state.leaf_variance / squares
            scalars[SHRINKAGE] = min(math.sqrt(k_squared), MAX_SHRINKAGE)
        if draw >= 0:
            terms = with_room(terms, used, forest.sizes)
            used = record(forest, draw, state.treatment, terms, used)
            _note(scalars, trace[draw])
    return terms[:used]


class BcfState(NamedTuple):
    """One chain of y = μ(x) + b(z) τ(x) + N(0, σ²/w) (Hahn, Murray and Carvalho, 2020).

    The leaves of μ are N(0, prognostic_variance × m² / δ) with m ~ N(0, 1) and δ ~ χ²(1), so
    their scale is half-Cauchy. b(0) and b(1) are N(0, 1/2), so that of the effect is half-normal.
    """

    prognostic: Forest
    moderating: Forest
    y: Floats
    arms: Ints
    residual: Floats
    weights: Floats
    tau: Floats  # one row
    scratch: Floats  # two rows
    scalars: Floats  # σ², δ, b(0), b(1), m
    prognostic_variance: float
    moderating_variance: float
    noise_scale: float


@kernel
def advance_bcf(
    state: BcfState, rng: np.random.Generator, first: int, last: int, trace: Floats
) -> Terms:
    """Run the sweeps from `first` to `last`, and keep those that are not negative."""
    scalars, moderating = state.scalars, state.moderating
    terms, used = np.empty(0, TERM), variable(0)
    for draw in range(first, last):
        leaf_variance = state.prognostic_variance * scalars[SCALE] ** 2
        target = Target(
            state.residual, state.weights, scalars[NOISE], leaf_variance / scalars[SHRINKAGE]
        )
        n_leaves, squares = sweep(state.prognostic, target, rng)
        rate = (1 + squares / leaf_variance) / 2
        scalars[SHRINKAGE] = rng.standard_gamma((1 + n_leaves) / 2) / rate

        _set_up_moderating(state)
        coded = Target(
            state.scratch[0], state.scratch[1], scalars[NOISE], state.moderating_variance
        )
        sweep(moderating, coded, rng)
        # Dividing by a b near zero cost the residual its digits, so τ is read from the trees.
        terms = with_room(terms, used, moderating.sizes)
        end = record(moderating, draw, variable(EVERY_TREE), terms, used)
        add_terms(terms[used:end], moderating.grid, moderating.masks, draw, state.tau)
        if draw % REFRESH == 0:
            terms = with_room(terms, end, state.prognostic.sizes)
            _refresh(state, terms[end:])
        _redraw_codes(state, rng)
        _redraw_scale(state, rng)
        scalars[NOISE] = _draw_noise(moderating, target, state.noise_scale, rng)
        if draw >= 0:
            terms = with_room(terms, end, state.prognostic.sizes)
            used = record(state.prognostic, draw, variable(NO_TREE), terms, end)
            _note(scalars, trace[draw])
    return terms[:used]


@inner_kernel
def _weight(state: BcfState, row: int) -> Any:
    return state.weights[row] if len(state.weights) else np.float32(1)


@inner_kernel
def _set_up_moderating(state: BcfState) -> None:
    """Put residual / b and its weights w b² in the scratch rows, then add b τ to the residual."""
    residual, weights, tau = state.scratch[0], state.scratch[1], state.tau[0]
    control, treated = state.scalars[CONTROL_CODE], state.scalars[TREATED_CODE]
    for row in range(len(state.y)):
        code = treated if state.arms[row] else control
        residual[row], weights[row] = state.residual[row] / code, _weight(state, row) * code**2
        state.residual[row] += code * tau[row]
        tau[row] = 0


@inner_kernel
def _refresh(state: BcfState, room: Terms) -> None:
    """Read y - μ afresh from the trees."""
    forest, mu, zero = state.prognostic, state.scratch, variable(0)
    for row in range(len(state.y)):
        mu[0, row] = 0
    terms = room[: record(forest, zero, variable(NO_TREE), room, zero)]
    add_terms(terms, forest.grid, forest.masks, zero, mu)
    for row in range(len(state.y)):
        state.residual[row] = state.y[row] - mu[0, row]


@inner_kernel
def _draw_slope(xx: float, xy: float, noise: float, prior_variance: float, rng: Any) -> float:
    precision = xx / noise + 1 / prior_variance
    return float(xy / noise / precision + rng.standard_normal() / math.sqrt(precision))


@inner_kernel
def _redraw_codes(state: BcfState, rng: np.random.Generator) -> None:
    """Regress y - μ, which the residual holds, on τ within each arm."""
    tau, scalars = state.tau[0], state.scalars
    for arm in range(2):
        xx = xy = 0.0
        for row in range(len(state.y)):
            x = _weight(state, row) * tau[row] * (state.arms[row] == arm)
            xx, xy = xx + x * tau[row], xy + x * state.residual[row]
        scalars[CONTROL_CODE + arm] = _draw_slope(xx, xy, scalars[NOISE], 0.5, rng)


@inner_kernel
def _redraw_scale(state: BcfState, rng: np.random.Generator) -> None:
    """Regress y - b τ on μ, stretch μ by the slope, and make the residual whole again."""
    scalars, mu, rest = state.scalars, state.scratch[0], state.scratch[1]
    xx = xy = 0.0
    for row in range(len(state.y)):
        mu[row] = state.y[row] - state.residual[row]
        rest[row] = state.y[row] - scalars[CONTROL_CODE + state.arms[row]] * state.tau[0, row]
        x = _weight(state, row) * mu[row]
        xx, xy = xx + x * mu[row], xy + x * rest[row]
    stretch = _draw_slope(xx, xy, scalars[NOISE], 1 / scalars[SCALE] ** 2, rng)
    scalars[SCALE] *= stretch
    for row in range(len(state.y)):
        state.residual[row] = rest[row] - stretch * mu[row]
    for index in range(len(state.prognostic.trees)):
        for k in range(state.prognostic.sizes[index]):
            state.prognostic.trees[index, k]["value"] *= stretch


@inner_kernel
def _draw_noise(forest: Forest, target: Target, scale: float, rng: np.random.Generator) -> float:
    """σ² given the residuals."""
    n_rows, squares = forest.grid.n_rows, 0.0
    if len(target.weights):
        for row in range(n_rows):
            squares += target.weights[row] * target.residual[row] ** 2
    else:
        squares = masked_dot(forest.masks[0], target.residual, target.residual)
    return (NOISE_DF * scale + squares) / (2 * rng.standard_gamma((NOISE_DF + n_rows) / 2))


@inner_kernel
def _note(scalars: Floats, row: Floats) -> None:
    for k in range(len(scalars)):
        row[k] = scalars[k]


@dataclass(frozen=True)
class Chain:
    """The kept draws of one chain: its terms, split by `varies`, and its scalars by draw."""

    common: Terms
    varying: Terms
    trace: Floats


@dataclass(frozen=True)
class Schedule:
    """How long each chain runs, from which seeds, and on which threads."""

    n_burn: int
    n_draws: int
    seeds: Sequence[np.random.SeedSequence]
    runtime: Runtime = field(default_factory=Runtime)

    def run(
        self,
        start: Callable[[Any], Any],
        advance: Callable[..., Terms],
        sweep_work: int,
        label: str,
    ) -> list[Chain]:
        """Advance all chains in short rounds, so that Ctrl-C leaves none of them running."""
        rngs = [np.random.Generator(np.random.SFC64(seed)) for seed in self.seeds]
        states = [start(rng) for rng in rngs]
        traces = np.empty((len(states), self.n_draws, len(states[0].scalars)))
        step = max(ROUND_WORK // sweep_work, 1)

        def run_round(first: int) -> list[tuple[Terms, Terms]]:
            def run_chain(k: int) -> tuple[Terms, Terms]:
                last = min(first + step, self.n_draws)
                terms = advance(states[k], rngs[k], first, last, traces[k])
                return terms.compress(~terms["varies"]), terms.compress(terms["varies"])

            return self.runtime.map(run_chain, range(len(states)))

        starts = range(-self.n_burn, self.n_draws, step)
        rounds = self.runtime.collect(map(run_round, starts), len(starts), label)
        chains = []
        for trace in traces:
            common, varying = zip(*(pieces.pop(0) for pieces in rounds), strict=True)
            chains.append(Chain(np.concatenate(common), np.concatenate(varying), trace))
        return chains
