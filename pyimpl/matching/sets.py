"""Matched sets, and sums over them that never list the pairs: ties can make billions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.runtime import kernel

MAX_PAIRS = 100_000_000


class Moments(NamedTuple):
    """Of each set: its total weight, weighted mean, and weighted sum of squares about that mean."""

    weight: Floats
    mean: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class MatchSets:
    """The matches of each `focal` row. Rows are positions in the data.

    Rows that the search cannot tell apart are one point, and focal rows with equal queries share
    one set. Set s holds the rows of the points in `runs[starts[s] : starts[s + 1]]`.
    """

    focal: Ints
    set_of: Ints
    starts: Ints
    runs: Ints  # (first point, end)
    point_of: Ints
    weights: Floats

    @classmethod
    def from_pairs(cls, focal: Ints, matches: Ints, weights: Floats) -> Self:
        """The sets of a list of pairs."""
        order = np.argsort(focal, kind="stable")
        rows, counts = np.unique(focal, return_counts=True)
        runs = np.column_stack([matches[order], matches[order] + 1]).astype(np.int32)
        points = np.arange(len(weights))
        return cls(rows, np.arange(len(rows)), offsets(counts), runs, points, weights)

    def moments(self, values: Floats) -> Moments:
        """The moments of `values` over the matches of each focal row."""
        nodes = np.empty((2 * len(self._mass), 3))
        weight, mean, squares = nodes[len(self._mass) :].T
        weight[:] = self._mass
        mean[:] = np.bincount(self.point_of, self.weights * values) / self._mass
        squares[:] = np.bincount(self.point_of, self.weights * (values - mean[self.point_of]) ** 2)
        pooled = np.empty((3, len(self.starts) - 1))
        _pool(nodes, self.starts, self.runs, pooled)
        return Moments(*pooled.take(self.set_of, axis=1))

    def spread(self, amounts: Floats) -> Floats:
        """For each row, the sum of `amounts` over the focal rows that it is a match of."""
        nodes = np.zeros(2 * len(self._mass))
        _spread(nodes, self.starts, self.runs, np.bincount(self.set_of, amounts) * 1.0)
        return nodes[len(self._mass) :][self.point_of]

    @cached_property
    def totals(self) -> Floats:
        """The weight of the matches of each focal row."""
        return self.sizes * 1.0 if (self.weights == 1).all() else self.moments(self.weights).weight

    @cached_property
    def reuse(self) -> Floats:
        """For each row, its share of the weight of every focal row that it is a match of."""
        return self.weights * self.spread(self.weights[self.focal] / self.totals)

    @cached_property
    def sizes(self) -> Ints:
        """The number of matches of each focal row."""
        before = offsets(np.bincount(self.point_of))
        total = offsets(before[self.runs[:, 1]] - before[self.runs[:, 0]])
        return np.diff(total[self.starts])[self.set_of]

    def pairs(self) -> tuple[Ints, Ints, Floats]:
        """Each pair's focal row, match and weight, in order of focal row and then of match."""
        if (count := self.sizes.sum()) > MAX_PAIRS:
            raise InputError(
                f"Ties make {count:,} pairs, above the limit of {MAX_PAIRS:,} for a list. Use "
                'matched_frame(), which has one row per unit, or match with ties="random".'
            )
        runs = self.runs[ranges(self.starts[self.set_of], self.starts[self.set_of + 1])]
        before = offsets(np.bincount(self.point_of))
        matches = np.argsort(self.point_of)[ranges(before[runs[:, 0]], before[runs[:, 1]])]
        n, unit = len(self.weights), np.repeat(np.arange(len(self.focal)), self.sizes)
        matches = np.sort(unit * n + matches) - unit * n
        shares = self.weights[matches] / np.bincount(unit, self.weights[matches])[unit]
        return self.focal[unit], matches, self.weights[self.focal[unit]] * shares

    def pairs_by_arm(self, treated: Bools) -> tuple[Ints, Ints, Floats]:
        """The same pairs, as their treated row, control row and weight."""
        focal, matches, weights = self.pairs()
        by_arm = np.where(treated[focal], [focal, matches], [matches, focal])
        return by_arm[0], by_arm[1], weights

    @cached_property
    def _mass(self) -> Floats:
        return np.bincount(self.point_of, self.weights).astype(float, copy=False)


def offsets(counts: Ints) -> Ints:
    """0 and the running totals of `counts`."""
    totals = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def ranges(starts: Ints, ends: Ints) -> Ints:
    """`range(start, end)` for each pair, joined."""
    before = offsets(ends - starts)
    return np.asarray(np.arange(before[-1]) + np.repeat(starts - before[:-1], ends - starts))


# Both kernels walk a segment tree, in which node k covers nodes 2k and 2k + 1 and the second half
# are the points. Differences of running totals would be simpler, but lose digits to any outlier.


@kernel
def _pool(nodes: Floats, starts: Ints, runs: Ints, pooled: Floats) -> None:
    n = len(nodes) // 2
    for k in range(n - 1, 0, -1):
        weight = nodes[2 * k, 0] + nodes[2 * k + 1, 0]
        gap, share = nodes[2 * k + 1, 1] - nodes[2 * k, 1], nodes[2 * k + 1, 0] / weight
        between = nodes[2 * k, 0] * share * gap * gap
        nodes[k, 0], nodes[k, 1] = weight, nodes[2 * k, 1] + share * gap
        nodes[k, 2] = nodes[2 * k, 2] + nodes[2 * k + 1, 2] + between
    for s in range(len(starts) - 1):
        origin = nodes[n + runs[starts[s], 0], 1]
        weight = total = squares = 0.0
        for run in range(starts[s], starts[s + 1]):
            left, right = n + runs[run, 0], n + runs[run, 1]
            while left < right:
                for k, odd in ((left, left & 1), (right - 1, right & 1)):
                    gap, mass = nodes[k, 1] - origin, nodes[k, 0] * odd
                    weight, total = weight + mass, total + mass * gap
                    squares += nodes[k, 2] * odd + mass * gap * gap
                left, right = (left + 1) // 2, right // 2
        pooled[0, s], pooled[1, s] = weight, origin + total / weight
        pooled[2, s] = max(squares - total * total / weight, 0.0)


@kernel
def _spread(nodes: Floats, starts: Ints, runs: Ints, amounts: Floats) -> None:
    n = len(nodes) // 2
    for s in range(len(starts) - 1):
        for run in range(starts[s], starts[s + 1]):
            left, right = n + runs[run, 0], n + runs[run, 1]
            while left < right:
                nodes[left] += amounts[s] * (left & 1)
                nodes[right - 1] += amounts[s] * (right & 1)
                left, right = (left + 1) // 2, right // 2
    for k in range(2, 2 * n):
        nodes[k] += nodes[k // 2]
