"""Honest forests (Athey, Tibshirani and Wager, 2019): some rows split, and others fill the leaves.

A leaf holds the means of each row's `terms`. An estimate at x is a function of those means,
averaged over the trees. Trees come in little bags that share a half-sample, so that the spread
between bags measures sampling variance.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import inner_kernel
from pyimpl.runtime import Runtime, kernel
from pyimpl.trees.draws import draw_next, new_state
from pyimpl.trees.features import Features
from pyimpl.trees.grow import Rules, Target, batches, grow
from pyimpl.trees.nodes import LEAF, ROWS_AT_ONCE, Nodes, descend, for_kernel

BLOCK_ROWS = 2**15
SPLITS, FILLS = 1, 2


class Sampling(NamedTuple):
    """How trees draw units: rows, or whole clusters. `units` numbers each row's unit from 0."""

    units: Ints
    n_trees: int
    bag_size: int
    sample_fraction: float
    honesty_fraction: float

    def draw(self, n_bags: int, random: np.random.Generator) -> Ints:
        """For each tree of these bags, each row's role: SPLITS, FILLS, or 0 if it is not drawn."""
        n_units = int(self.units.max()) + 1
        size = int(n_units * self.sample_fraction)
        n_splitting = min(math.ceil(size * self.honesty_fraction), size - 1)
        roles = np.zeros((n_bags, self.bag_size, n_units), np.uint8)
        pool = n_units if self.bag_size == 1 else n_units // 2
        _deal(roles, pool, size, n_splitting, new_state(random))
        return roles.reshape(-1, n_units).take(self.units, axis=1)


class Bags(NamedTuple):
    """A leaf's `child` is its row of `means`. `drawn` has a bit for each tree and row."""

    nodes: Nodes
    roots: Ints
    means: Floats
    drawn: Ints


@dataclass(frozen=True)
class HonestForest:
    """The grown trees. With `out_of_bag`, `X` holds the training rows, and each is predicted only
    by the trees that did not draw it."""

    batches: list[Bags]
    bag_size: int

    @classmethod
    def grown(
        cls,
        X: Floats,
        features: Features,
        target: Target,
        terms: Floats,
        rules: Rules,
        sampling: Sampling,
        seed: int,
        runtime: Runtime,
        label: str,
    ) -> "HonestForest":
        """Grow the trees on `target`, and fill their leaves with `terms`."""

        def grow_bags(batch: range) -> Bags:
            random = np.random.default_rng([seed, batch.start])
            roles = sampling.draw(len(batch), random)
            nodes, roots = grow(features, target, rules, roles == SPLITS, random)
            means = _fill(nodes, roots, X, terms, roles)
            return Bags(nodes, roots, means, np.packbits(roles, axis=1, bitorder="little"))

        n_bags = math.ceil(sampling.n_trees / sampling.bag_size)
        return cls(runtime.map(grow_bags, batches(n_bags, len(X)), label), sampling.bag_size)

    def means(self, X: Floats, out_of_bag: bool, runtime: Runtime) -> Floats:
        """The leaves' means at each row, averaged over trees; NaN for a row that all trees drew."""
        sums = self._visit(X, np.empty((len(X), 0)), 1, out_of_bag, runtime)
        with np.errstate(invalid="ignore"):
            return sums[:, :-1] / sums[:, -1:]

    def spread(
        self, X: Floats, coefficients: Floats, out_of_bag: bool, runtime: Runtime
    ) -> tuple[Floats, Floats, Floats]:
        """For each row's score `coefficients @ means`, which averages zero over the trees:
        its variance between bags, the part of that due to noise within bags, and the bags used.
        """
        sums = self._visit(X, for_kernel(coefficients), self.bag_size, out_of_bag, runtime)
        n_bags = sums[:, -1]
        with np.errstate(invalid="ignore"):
            between, total = sums[:, 0] / n_bags, sums[:, 1] / (n_bags * self.bag_size)
        return between, (total - between) / (self.bag_size - 1), n_bags

    def split_counts(self, n_columns: int, max_depth: int) -> Floats:
        """How often each column splits at each depth."""
        counts = np.zeros((max_depth, n_columns))
        for bags in self.batches:
            level = bags.nodes[bags.roots]
            for count in counts:
                inner = level[level["column"] != LEAF]
                count += np.bincount(inner["column"], minlength=n_columns)
                level = bags.nodes[np.concatenate([inner["child"], inner["child"] + 1])]
        return counts

    def _visit(
        self, X: Floats, coefficients: Floats, bag_size: int, out_of_bag: bool, runtime: Runtime
    ) -> Floats:
        """Sums over the bags, for each row; the last is the number of bags."""
        sums = np.zeros((len(X), self.batches[0].means.shape[1] + 1))
        size = min(BLOCK_ROWS, max(ROWS_AT_ONCE, math.ceil(len(X) / runtime.n_jobs)))

        def visit(start: int) -> None:
            stop = min(start + size, len(X))
            for bags in self.batches:
                _add_bags(*bags, bag_size, X, start, stop, out_of_bag, coefficients, sums)

        runtime.map(visit, range(0, len(X), size), "Predicting")
        return sums


@kernel
def _deal(roles: Ints, pool: int, size: int, n_splitting: int, state: Ints) -> None:
    """Each bag draws a `pool` of units, and each of its trees `size` of those."""
    n_bags, bag_size, n_units = roles.shape
    order = np.empty(n_units, np.uint32)
    for unit in range(n_units):
        order[unit] = unit
    for bag in range(n_bags):
        for k in range(pool if pool < n_units else 0):
            draw_next(order, k, state)
        for tree in range(bag_size):
            for k in range(size):
                unit = draw_next(order[:pool], k, state)
                roles[bag, tree, unit] = SPLITS if k < n_splitting else FILLS


def _fill(nodes: Nodes, roots: Ints, X: Floats, terms: Floats, roles: Ints) -> Floats:
    """Average each tree's filling rows in its leaves, and remove the leaves that stay empty."""
    is_leaf = nodes["column"] == LEAF
    nodes["child"][is_leaf] = np.arange(n_leaves := is_leaf.sum())
    sums, counts = np.zeros((n_leaves, terms.shape[1])), np.zeros(n_leaves)
    _add_rows(nodes, roots, X, terms, roles, sums, counts)
    return sums / np.maximum(counts, 1)[:, None]


@kernel
def _add_rows(
    nodes: Nodes, roots: Ints, X: Floats, terms: Floats, roles: Ints, sums: Floats, counts: Floats
) -> None:
    rows, leaves = np.empty(len(X), np.uint32), np.empty(len(X), np.uint32)
    moving = np.empty(ROWS_AT_ONCE, np.uint32)
    for tree in range(len(roots)):
        size = 0
        for row in range(len(X)):
            rows[size] = row
            size += roles[tree, row] == FILLS
        descend(nodes, roots[tree], X, rows[:size], leaves, moving)
        for i in range(size):
            leaf = nodes[leaves[i]]["child"]
            counts[leaf] += 1
            for k in range(terms.shape[1]):
                sums[leaf, k] += terms[rows[i], k]
    for parent in range(len(nodes) - 1, -1, -1):  # the sibling of an empty leaf takes their place
        if nodes[parent]["column"] != LEAF:
            left = nodes[parent]["child"]
            if _is_empty(nodes, left, counts):
                nodes[parent] = nodes[left + 1]
            elif _is_empty(nodes, left + 1, counts):
                nodes[parent] = nodes[left]


@inner_kernel
def _is_empty(nodes: Nodes, node: int, counts: Floats) -> bool:
    return bool(nodes[node]["column"] == LEAF and counts[nodes[node]["child"]] == 0)


@kernel
def _add_bags(
    nodes: Nodes,
    roots: Ints,
    means: Floats,
    drawn: Ints,
    bag_size: int,
    X: Floats,
    start: int,
    stop: int,
    out_of_bag: bool,
    coefficients: Floats,
    sums: Floats,
) -> None:
    """Add each row's leaf means; or, given coefficients, its bags' and trees' squared scores."""
    rows, moving = np.empty(stop - start, np.uint32), np.empty(ROWS_AT_ONCE, np.uint32)
    leaves = np.empty((bag_size, stop - start), np.uint32)
    for first in range(0, len(roots), bag_size):
        size = 0
        for row in range(start, stop):
            taken = 0
            for tree in range(first, first + bag_size * out_of_bag):
                taken |= drawn[tree, row >> 3]
            rows[size] = row
            size += 1 - (taken >> (row & 7) & 1)
        for tree in range(bag_size):
            descend(nodes, roots[first + tree], X, rows[:size], leaves[tree], moving)
        for i in range(size):
            at, bag_score = rows[i], 0.0
            for tree in range(bag_size):
                leaf = nodes[leaves[tree, i]]["child"]
                if coefficients.shape[1] == 0:
                    for k in range(means.shape[1]):
                        sums[at, k] += means[leaf, k]
                else:
                    score = 0.0
                    for k in range(means.shape[1]):
                        score += coefficients[at, k] * means[leaf, k]
                    bag_score += score
                    sums[at, 1] += score**2
            sums[at, 0] += (bag_score / bag_size) ** 2
            sums[at, -1] += 1
