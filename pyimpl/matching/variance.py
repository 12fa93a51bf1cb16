"""The variance of a matching estimate (Abadie and Imbens 2006, 2016)."""

from collections.abc import Iterator

import numpy as np

from pyimpl import regression
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.matching.effects import Effects
from pyimpl.matching.search import Index
from pyimpl.matching.sets import MatchSets


def conditional(index: Index, sets: MatchSets, effects: Effects, y: Floats) -> float:
    """The variance given the matching columns, with the weights taken as sampling weights.

    The estimate is a sum of outcomes, each with the factor own weight + reuse. For the population,
    the spread of the unit effects adds the heterogeneity, and brings some of that noise with it.
    """
    spec, own = index.space.spec, np.zeros(len(y))
    own[sets.focal] = effects.weights
    factors, heterogeneity = (own + sets.reuse) ** 2, 0.0
    if spec.population:
        heterogeneity = effects.weights**2 @ (effects.unit - effects.estimate) ** 2
        counted = own**2 + sets.weights**2 * sets.spread((effects.weights / sets.totals) ** 2)
        factors = np.where(factors > counted * (1 + 1e-14), factors - counted, 0.0)
    if spec.variance_matches:
        noise = outcome_variances(index, np.flatnonzero(factors), y)
    else:
        noise = np.full(len(y), np.average(effects.squares, weights=effects.weights) / 2)
    return float((heterogeneity + factors @ noise) / own.sum() ** 2)


def own_arm_neighbours(index: Index, rows: Ints) -> MatchSets:
    """Each row together with its `variance_matches` nearest neighbours in its own arm."""
    space = index.space
    totals, group, treated = (
        space.arm_totals(space.weights),
        space.groups[rows],
        space.treated[rows],
    )
    size = np.minimum(space.spec.variance_matches, totals.min(axis=1))[group]
    need = np.minimum(size + space.weights[rows], totals[group, treated * 1] * (1 - 1e-12))
    is_alone = (space.arm_totals()[group, treated * 1] < 2) | (size == 0)
    return index.search(rows, treated, np.where(is_alone, np.inf, need))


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


def score_correction(
    index: Index,
    sets: MatchSets,
    effects: Effects,
    outcomes: Floats,
    model: regression.LogitModel,
) -> float:
    """What estimating the logit adds to the variance; for the ATE it is never positive.

    It is g'I⁻¹g − c'I⁻¹c, where I is the logit's information, c the covariance of the estimate
    with the logit's score, and g the gradient of the estimand in the logit's coefficients.
    Each of c and g is the design's columns summed with a weight for each row.
    """
    X, estimand, rows = index.space.data.X, index.space.spec.estimand, sets.focal
    p = model.predict(X)
    if estimand == "ATE":
        covariance = _local_covariance(index, rows, True, outcomes[1], 1 - p)
        covariance += _local_covariance(index, rows, False, outcomes[0], p)
        gradient = np.zeros(len(p))
    else:
        pool = estimand == "ATC"  # the ATC is the ATT with the arms' names swapped
        own, sign = (1 - p, -1) if pool else (p, 1)
        shared = np.zeros(len(p))
        shared[rows] = sign * (1 - own[rows]) * (effects.unit - effects.estimate)
        covariance = shared + _local_covariance(index, rows, pool, outcomes[int(pool)], own)
        gradient = shared - _local_covariance(index, rows, pool, outcomes[int(pool)], 1 - own)
    design = regression.with_intercept(X, model.centre)
    g, c = np.array([gradient, covariance]) @ design @ model.solution.whitener / len(rows)
    return float(g @ g - c @ c)


def _local_covariance(index: Index, rows: Ints, arm: bool, y: Floats, factor: Floats) -> Floats:
    """Row weights v such that v'x = Σ factor × cov(x, y | score) in `arm`, over `rows`."""
    weights, size = np.zeros(len(y)), max(index.space.spec.variance_matches, 1) + 1
    size = min(size, int((index.space.supported & (index.space.treated == arm)).sum()))
    for searched in _widening(index):
        in_treated: Bools = np.full(len(rows), arm)
        sets = searched.search(rows, in_treated, np.full(len(rows), size))
        near = sets.moments(y)
        amounts = factor[sets.focal] / (near.weight - 1)
        weights += y * sets.spread(amounts) - sets.spread(amounts * near.mean)
        if not len(rows := np.setdiff1d(rows, sets.focal, assume_unique=True)):
            break
    return weights


def _widening(index: Index) -> Iterator[Index]:
    yield index
    yield index.unconstrained
