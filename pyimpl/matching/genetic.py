"""Search for the weights of the matching columns that balance best (Diamond and Sekhon 2013).

A metric is judged by the p-values of a paired t test and a KS test on each balance column: by the
smallest, then by the next, and so on. SciPy's differential evolution proposes the metrics.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.diagnostics.distributions import Column
from pyimpl.matching.draws import draw
from pyimpl.matching.result import require_matches
from pyimpl.matching.search import SLACK, Index, require_feasible
from pyimpl.rstream import RStream
from pyimpl.runtime import kernel

POPULATION = 32
STAGE = 10  # generations between steps of the progress bar
DECADES = (-1.0, 3.0)  # the weights are searched on a log scale, from 0.1 to 1,000


class Points(NamedTuple):
    """The balance columns, summed up over the rows of each point."""

    mass: Floats
    size: Floats
    sign: Floats  # 1 for the treated and -1 for controls
    mean: Floats  # point, column
    variance: Floats
    ascending: Ints  # for each column with a KS test, the rows' points in order of their values
    is_last: Bools  # of its equal values


class Judge:
    """The p-values of any metric, on an index whose own metric is the inverse variances."""

    def __init__(self, index: Index) -> None:
        space, self.index = index.space, index
        named, (rows, sizes) = space.spec.balance_covariates, index.demand
        values = space.columns if named is None else space.data.design(named).X.T
        self.keeps_ties = space.spec.keeps_ties
        point_of = index.point_of if self.keeps_ties else np.arange(len(index.point_of))
        self.points = _summarise(
            [Column(x) for x in values], point_of, space.weights, space.treated
        )
        first = np.unique(index.point_of[rows], return_index=True)[1]
        self.queries = index.queries(rows[first], ~space.treated[rows[first]])
        self.need, self.focal = sizes[first] - SLACK, self.queries[:, 0].copy()

    def __call__(self, stretches: Floats) -> Floats:
        """For each row of weights, its p-values from the smallest."""
        runtime = self.index.runtime
        shares = np.array_split(stretches, min(runtime.n_jobs, len(stretches)))
        t, ks, df = map(np.concatenate, zip(*runtime.map(self._statistics, shares), strict=True))
        p_values = [2 * special.stdtr(np.maximum(df, 1)[:, None], -t), special.kolmogorov(ks)]
        return np.sort(np.hstack(p_values), axis=1)

    def _statistics(self, stretches: Floats) -> tuple[Floats, Floats, Floats]:
        index, points = self.index, self.points
        t = np.empty((len(stretches), points.mean.shape[1]))
        ks, df = np.empty((len(stretches), len(points.ascending))), np.empty(len(stretches))
        for k, stretch in enumerate(stretches):
            if self.keeps_ties:
                tree, focal = index.tree._replace(stretch=stretch), self.focal
                counts, runs, _ = index.in_tree(tree, self.queries, self.need)
            else:
                sets = draw(index, *index.demand, stretch)
                focal, counts, runs = sets.focal, np.diff(sets.starts), sets.runs
            df[k] = _test(points, focal, counts, runs, t[k], ks[k]) - 1
        return t, ks, df


def search(index: Index) -> tuple[Floats, Floats]:
    """The best diagonal metric that was tried, and its p-values."""
    spec, judge, free = index.space.spec, Judge(index), ~index.space.layout.exact
    width, tried = len(index.space.coordinates), []
    n_steps = POPULATION * spec.n_generations * index.work(judge.queries, judge.need)[0]
    require_feasible(n_steps, "Lower n_generations, or use a fit to fewer rows: metric=fit.matrix.")
    require_matches(spec, len(index.match().focal))  # SciPy would hide an error of the loss

    def loss(exponents: Floats) -> Floats:
        stretches = np.ascontiguousarray(10**exponents.T)
        p_values = judge(stretches)
        tried.append((stretches, p_values))
        # A smooth stand-in for that order, which rewards progress on the next worst columns too.
        return np.asarray(-np.log(p_values + 1e-300) @ 0.6 ** np.arange(p_values.shape[1]))

    rng = np.random.default_rng(RStream.seeded(spec.seed).seed())
    population = rng.uniform(*DECADES, size=(POPULATION, width))
    population[0] = 0  # so that the result is never worse than inverse variances

    def evolve(done: int) -> None:
        population[:] = optimize.differential_evolution(
            loss,
            [DECADES] * width,
            maxiter=min(STAGE, spec.n_generations - done),
            init=population,
            tol=0,
            polish=False,
            rng=rng,
            updating="deferred",
            vectorized=True,
        ).population

    stages = range(0, spec.n_generations, STAGE)
    index.runtime.collect(map(evolve, stages), len(stages), "Searching for a metric")
    stretches, p_values = map(np.concatenate, zip(*tried, strict=True))
    best = np.lexsort(-p_values.round(12).T[::-1])[0]
    weights = np.ones(len(free))
    weights[free] = stretches[best, : free.sum()]
    return np.diag(weights), p_values[best]


def _summarise(columns: list[Column], point_of: Ints, weights: Floats, treated: Bools) -> Points:
    mass, size = np.bincount(point_of, weights) * 1.0, np.bincount(point_of) * 1.0
    mean, variance = np.empty((2, len(mass), len(columns)))
    for k, column in enumerate(columns):
        values = column.centred / (np.abs(column.centred).max() or 1)
        mean[:, k] = np.bincount(point_of, weights * values) / mass
        variance[:, k] = np.bincount(point_of, weights * (values - mean[point_of, k]) ** 2) / mass
    tested, n = [column for column in columns if len(column.distinct) > 2], len(point_of)
    return Points(
        mass,
        size,
        2 * np.bincount(point_of, treated) / size - 1,
        mean,
        variance,
        np.array([point_of[column.order] for column in tested], dtype=np.uint32).reshape(-1, n),
        np.array([column.is_last for column in tested], dtype=bool).reshape(-1, n),
    )


@kernel
def _test(points: Points, focal: Ints, counts: Ints, runs: Ints, t: Floats, ks: Floats) -> float:
    """Write the balance table's statistics for these matches; return the weight matched."""
    mass, size, sign, mean, variance, ascending, is_last = points
    sums, squares, steps = np.zeros(len(t)), np.zeros(len(t)), np.zeros(len(mass))
    end, total, n_pairs = 0, 0.0, 0.0
    for q in range(len(focal)):
        i, start, end = focal[q], end, end + counts[q]
        matched = 0.0
        for run in range(start, end):
            for j in range(runs[run, 0], runs[run, 1]):
                matched += mass[j]
        total += mass[i] * (matched > 0)
        for run in range(start, end):
            for j in range(runs[run, 0], runs[run, 1]):
                weight = mass[i] * mass[j] / matched
                for k in range(len(t)):
                    gap = sign[i] * (mean[i, k] - mean[j, k])
                    sums[k] += weight * gap
                    squares[k] += weight * (gap * gap + variance[i, k] + variance[j, k])
                steps[i] += sign[i] * size[j]
                steps[j] -= sign[i] * size[i]
                n_pairs += size[i] * size[j]
    for k in range(len(t)):
        spread = np.sqrt(max(squares[k] - sums[k] ** 2 / total, 0.0))
        t[k] = abs(sums[k]) / spread if abs(sums[k]) > 1e-12 * total else 0.0
    for k in range(len(ks)):
        gap = widest = 0.0
        for i in range(ascending.shape[1]):
            gap += steps[ascending[k, i]]
            widest = max(widest, abs(gap) * is_last[k, i])
        ks[k] = widest / np.sqrt(2 * n_pairs)
    return total
