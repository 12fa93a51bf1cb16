"""The variance of a matching estimate (Abadie and Imbens 2006, 2016)."""

from collections.abc import Iterator

import numpy as np

from pyimpl import logistic, regression
from pyimpl.arrays import Floats, Ints
from pyimpl.matching.effects import Effects
from pyimpl.matching.search import SLACK, Index
from pyimpl.matching.sets import MatchSets
from pyimpl.matching.space import Space, distinct

MOST_NEIGHBOURS = 64


def conditional(index: Index, sets: MatchSets, effects: Effects, y: Floats) -> float:
    """The variance given the matching columns, with the weights taken as sampling weights.

    The estimate is a sum of outcomes, each with the factor own weight + reuse. For the population,
    the spread of the unit effects adds the heterogeneity, and brings some of that noise with it.
    """
    spec, own = index.space.spec, np.zeros(len(y))
    own[sets.focal] = effects.weights
    factors, heterogeneity = (own + sets.reuse) ** 2, 0.0
    if spec.population:
        heterogeneity = float(effects.weights**2 @ (effects.unit - effects.estimate) ** 2)
        counted = own**2 + sets.weights**2 * sets.spread((effects.weights / sets.totals) ** 2)
        factors = np.where(factors > counted * (1 + 1e-14), factors - counted, 0.0)
    if spec.variance_matches:
        noise = outcome_variances(index, np.flatnonzero(factors), y)
    else:
        noise = np.full(len(y), np.average(effects.squares, weights=effects.weights) / 2)
    return float((heterogeneity + factors @ noise) / own.sum() ** 2)


def neighbours_needed(space: Space) -> Floats:
    """For each row `variance_matches`, or as in R the whole weight of its group's smaller arm."""
    smaller = space.arm_totals(space.weights).min(axis=1)
    whole = np.where(smaller < 1, smaller, np.floor(smaller + SLACK))
    return np.asarray(np.minimum(space.spec.variance_matches, whole)[space.groups])


def own_arm_neighbours(index: Index, rows: Ints) -> MatchSets:
    """Each row together with its `variance_matches` nearest neighbours in its own arm."""
    space = index.space
    treated, size = space.treated[rows], neighbours_needed(space)[rows]
    arm = space.groups[rows], treated * 1
    on_offer = space.arm_totals(space.weights)[arm] * (1 - 1e-12)
    need = np.minimum(size + space.weights[rows], on_offer)
    has_others = (space.arm_totals()[arm] > 1) & (size > 0)
    return index.search(rows[has_others], treated[has_others], need[has_others])


def outcome_variances(index: Index, rows: Ints, y: Floats) -> Floats:
    """var(y | x) at these rows. One with no neighbours within its constraints looks past them."""
    variances = np.zeros(len(y))
    for searched in _widening(index):
        sets = own_arm_neighbours(searched, rows)
        near = sets.moments(y)
        mean_weight = 1.0 if index.space.data.weights is None else sets.moments(sets.weights).mean
        variances[sets.focal] = near.squares / (near.weight - mean_weight)
        if not len(rows := np.setdiff1d(rows, sets.focal, assume_unique=True)):
            break
    return variances


def with_estimated_score(
    known: float,
    index: Index,
    sets: MatchSets,
    effects: Effects,
    outcomes: Floats,
    model: logistic.LogitModel,
) -> float:
    """The variance once the logit's estimation is allowed for: `known` − c'I⁻¹c + g'I⁻¹g.

    I is the logit's information, c the estimate's covariance with the logit's score, and g the
    gradient of the estimand in the logit's coefficients, which is 0 for the ATE. Estimated apart,
    the first two terms can cancel to noise, or below zero. Their difference is the part of the
    estimate's influence that the logit's score does not explain, so a regression gives its share.
    """
    data, estimand = index.space.data, index.space.spec.estimand
    influence, p = _influence(index, sets, effects, outcomes), model.predict(data.X)
    if not influence.any():
        return known
    design = regression.with_intercept(data.X, model.centre)
    slope = {"ATE": 0 * p, "ATT": 1 - p, "ATC": -p}[estimand]  # of the log chance to be a target
    g = (slope * influence) @ design @ model.solution.whitener / len(sets.focal)
    surprise = data.d - p  # times the design, this is the logit's score
    fit = regression.solve(
        lambda rows: design[rows] * surprise[rows, None], influence, runtime=index.runtime
    )
    left, n = influence - surprise * (design @ fit.coefficients), np.count_nonzero(influence)
    unexplained = (left @ left) / (influence @ influence) * n / max(int(n - fit.kept.sum()), 1)
    return float(known * min(float(unexplained), 1) + g @ g)


def _influence(index: Index, sets: MatchSets, effects: Effects, outcomes: Floats) -> Floats:
    """Each row's term in the estimate's error."""
    space, own = index.space, np.zeros(len(sets.weights))
    own[sets.focal] = 1
    y = space.data.y - space.data.y.mean()
    means = np.array([y, y])  # an arm that gives no matches cancels from the sum, whatever its mean
    for arm in space.spec.pools:
        rows = np.flatnonzero(own + sets.reuse * (space.treated == arm))
        means[arm] += _smooth(index, rows, arm == 1, outcomes[arm]) - outcomes[arm]
    residuals = np.where(space.treated, y - means[1], means[0] - y)
    heterogeneity = own * (means[1] - means[0] - effects.estimate)
    return np.asarray(heterogeneity + (own + sets.reuse) * residuals)


def _smooth(index: Index, rows: Ints, arm: bool, y: Floats) -> Floats:
    """E(y | score) in an arm at these rows, from √n neighbours or `MOST_NEIGHBOURS`.

    Rows with equal covariates match each other, whatever the logit, so they use only each other.
    """
    space = index.space
    in_arm, twins = (
        space.supported & (space.treated == arm),
        distinct([*space.data.X.T, space.cells]),
    )
    n_twins = np.bincount(twins, in_arm)[twins]
    means = np.bincount(twins, y * in_arm)[twins] / np.maximum(n_twins, 1)
    rows = rows[((n_twins == 0) | (np.bincount(twins)[twins] == 1))[rows]]
    size = min(np.ceil(np.sqrt(in_arm.sum())), MOST_NEIGHBOURS)
    for searched in _widening(index):
        near = searched.search(rows, np.full(len(rows), arm), np.full(len(rows), size))
        means[near.focal] = near.moments(y).mean
        if not len(rows := np.setdiff1d(rows, near.focal, assume_unique=True)):
            break
    return np.asarray(means)


def _widening(index: Index) -> Iterator[Index]:
    yield index
    yield index.unconstrained
