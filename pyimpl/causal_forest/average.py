"""The doubly robust average of a forest's row effects."""

from dataclasses import dataclass

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats, Ints
from pyimpl.balancing import clipped
from pyimpl.data import Data
from pyimpl.options import Estimand


@dataclass(frozen=True)
class Predictions:
    """Out-of-bag estimates of E[y | x], P(d = 1 | x) and the effect at x."""

    outcome: Floats
    propensity: Floats
    effect: Floats


def scores(data: Data, given: Predictions, clip: float) -> Floats:
    """Each row's augmented inverse-propensity score, whose mean at x is the effect at x."""
    e = clipped(given.propensity, "ATE", clip)
    return given.effect + np.where(data.d, 1 / e, -1 / (1 - e)) * _residuals(data, given, e)


def mean(values: Floats, weights: Floats, clusters: Ints) -> tuple[float, float]:
    """A weighted mean and its variance, with the divisor of a sample variance."""
    estimate, contributions = inference.solve_linear_score(-np.ones(len(values)), values, weights)
    return estimate, _corrected_variance(contributions, clusters)


def average_effect(
    data: Data, given: Predictions, estimand: Estimand, clip: float
) -> tuple[float, float]:
    """The estimate and its standard error."""
    w, d = data.row_weights, data.d
    if estimand == "ATE":
        estimate, variance = mean(scores(data, given, clip), w, data.clusters)
        return estimate, float(np.sqrt(variance))

    # The target arm's mean effect, corrected by residuals weighted to resemble that arm.
    e = clipped(given.propensity, estimand, clip)
    target = data.target(estimand)
    plug_in, spread = inference.solve_linear_score(-np.ones(len(d)), given.effect, w * target)
    odds = e / (1 - e) if estimand == "ATT" else (1 - e) / e
    balance = w * np.where(target, 1, odds)
    balance /= np.where(d, balance @ d, -balance @ (1 - d))
    corrections = balance * _residuals(data, given, e)
    variance = inference.variance(spread, data.clusters)
    variance += _corrected_variance(corrections, data.clusters)
    return plug_in + float(corrections.sum()), float(np.sqrt(variance))


def _residuals(data: Data, given: Predictions, propensity: Floats) -> Floats:
    return data.y - given.outcome - (data.d - propensity) * given.effect


def _corrected_variance(contributions: Floats, clusters: Ints) -> float:
    n_units = len(np.unique(clusters)) if clusters.shape[1] else len(contributions)
    return inference.variance(contributions, clusters) * n_units / (n_units - 1)
