"""Inference on several effects at once: multiplier bootstraps and adjusted p-values."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.rstream import RStream

Multiplier: TypeAlias = Literal["normal", "wild", "bayes"]
Adjustment: TypeAlias = Literal["bonferroni", "holm", "hochberg", "hommel", "BH", "BY"]

DRAWS_AT_ONCE = 2**18


def multiplier_bootstrap(
    contributions: Floats, multiplier: Multiplier, n_draws: int, stream: RStream
) -> Floats:
    """`n_draws` rows of Σᵢ ξᵢ contributionsᵢ, for independent ξ of mean 0 and variance 1."""
    n = len(contributions)
    step = max(1, DRAWS_AT_ONCE // n)

    def sums(draw: Callable[[int], Floats]) -> Floats:
        sizes = (min(step, n_draws - start) for start in range(0, n_draws, step))
        return np.vstack([draw(size * n).reshape(size, n) @ contributions for size in sizes])

    if multiplier == "bayes":
        return sums(lambda size: stream.exponentials(size) - 1)
    if multiplier == "wild":  # Mammen's (1993), with a third moment of 1
        first = sums(stream.normals) / 2**0.5
        return first + sums(lambda size: stream.normals(size) ** 2 - 1) / 2
    return sums(stream.normals)


def romano_wolf(statistics: Floats, draws: Floats) -> Floats:
    """Step-down p-values from t statistics and rows of their bootstrap draws."""
    order = np.argsort(-np.abs(statistics), kind="stable")
    maxima = np.maximum.accumulate(np.abs(draws[:, order[::-1]]), axis=1)[:, ::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate((maxima > np.abs(statistics[order])).mean(axis=0))
    return adjusted


def adjust(p_values: Floats, method: Adjustment) -> Floats:
    """p-values adjusted as by R's `p.adjust`."""
    order = np.argsort(p_values, kind="stable")
    p, m = p_values[order], len(order)
    rank = np.arange(1, m + 1)

    def step_up(values: Floats) -> Floats:
        return np.minimum.accumulate(values[::-1])[::-1]

    match method:
        case "bonferroni":
            p = m * p
        case "holm":
            p = np.maximum.accumulate((m + 1 - rank) * p)
        case "hochberg":
            p = step_up((m + 1 - rank) * p)
        case "BH" | "BY":
            p = step_up(m * p / rank) * (np.sum(1 / rank) if method == "BY" else 1)
        case "hommel":
            p = _closed_simes(p)
    adjusted = np.empty(m)
    adjusted[order] = np.minimum(p, 1)
    return adjusted


def _closed_simes(p: Floats) -> Floats:
    """Each sorted p-value's largest Simes p-value over the sets that hold it.

    Among sets of k, the largest is that of the hypothesis and the k − 1 weakest others.
    """
    largest = p.copy()
    for k in range(2, len(p) + 1):
        weakest = np.min(k * p[-k + 1 :] / np.arange(2, k + 1))
        largest = np.maximum(largest, np.minimum(k * np.minimum(p, p[-k]), weakest))
    return largest
