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
from pyimpl.runtime import Runtime, kernel
from pyimpl.trees.features import Features
from pyimpl.trees.grow import Rules, Target, batches, grow
from pyimpl.trees.nodes import LEAF, ROWS_AT_ONCE, Nodes, descend, for_kernel
from pyimpl.trees.slots import inner_kernel

BLOCK_ROWS = 2**15


class Sampling(NamedTuple):
    """How trees draw units: rows, or whole clusters. `units` numbers each row's unit from 0."""

    units: Ints
    n_trees: int
    bag_size: int
    sample_fraction: float
    honesty_fraction: float

    def draw_bag(self, random: np.random.Generator) -> tuple[Ints, list[Ints], list[Ints]]:
        """A bit for each row of the bag, and each tree's rows that split and rows that fill."""
        n_units = int(self.units.max()) + 1
        size = int(n_units * self.sample_fraction)
        n_splitting = min(math.ceil(size * self.honesty_fraction), size - 1)
        bag = random.choice(n_units, size if self.bag_size == 1 else n_units // 2, replace=False)
        splitting, filling = [], []
        for tree in range(self.bag_size):
            drawn = random.permutation(bag) if tree else bag
            splitting.append(np.flatnonzero(self._holds(drawn[:n_splitting])))
            filling.append(np.flatnonzero(self._holds(drawn[n_splitting:size])))
        return np.packbits(self._holds(bag), bitorder="little"), splitting, filling

    def _holds(self, chosen: Ints) -> Ints:
        member = np.zeros(len(self.units), bool)
        member[chosen] = True
        return member[self.units]


class Bags(NamedTuple):
    """A few bags. `roots` and `drawn` have a row for each; a leaf's `child` is its row of `means`."""

    nodes: Nodes
    roots: Ints
    means: Floats
    drawn: Ints


@dataclass(frozen=True)
class HonestForest:
    """The grown trees. With `out_of_bag`, `X` holds the training rows, and each is predicted only
    by the bags that did not draw it."""

    batches: list[Bags]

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
            drawn, splitting, filling = zip(
                *(sampling.draw_bag(random) for _ in batch), strict=True
            )
            samples = [rows for bag in splitting for rows in bag]
            nodes, roots = grow(features, target, rules, samples, random)
            means = _fill(nodes, roots, X, terms, [rows for bag in filling for rows in bag])
            return Bags(nodes, roots.reshape(len(batch), -1), means, np.array(drawn))

        n_bags = math.ceil(sampling.n_trees / sampling.bag_size)
        return cls(runtime.map(grow_bags, batches(n_bags, len(X)), label))

    def means(self, X: Floats, out_of_bag: bool, runtime: Runtime) -> Floats:
        """The leaves' means at each row, averaged over trees; NaN for a row that all bags drew."""
        width = self.batches[0].means.shape[1]
        sums = self._visit(X, np.empty((len(X), 0)), width, out_of_bag, runtime)
        with np.errstate(invalid="ignore"):
            return sums[:, :width] / (sums[:, width:] * self.bag_size)

    def spread(
        self, X: Floats, coefficients: Floats, out_of_bag: bool, runtime: Runtime
    ) -> tuple[Floats, Floats, Floats]:
        """For each row's score `coefficients @ means`, which averages zero over the trees:
        its variance between bags, the part of that due to noise within bags, and the bags used.
        """
        between, total, n_bags = self._visit(X, for_kernel(coefficients), 2, out_of_bag, runtime).T
        between, total = between / n_bags, total / (n_bags * self.bag_size)
        return between, (total - between) / (self.bag_size - 1), n_bags

    def split_counts(self, n_columns: int, max_depth: int) -> Floats:
        """How often each column splits at each depth."""
        counts = np.zeros((max_depth, n_columns))
        for bags in self.batches:
            level = bags.nodes[bags.roots.ravel()]
            for count in counts:
                inner = level[level["column"] != LEAF]
                count += np.bincount(inner["column"], minlength=n_columns)
                level = bags.nodes[np.concatenate([inner["child"], inner["child"] + 1])]
        return counts

    @property
    def bag_size(self) -> int:
        return int(self.batches[0].roots.shape[1])

    def _visit(
        self, X: Floats, coefficients: Floats, width: int, out_of_bag: bool, runtime: Runtime
    ) -> Floats:
        """Sums over the bags, for each row: `width` of them, and then the number of bags."""
        sums = np.zeros((len(X), width + 1))
        size = min(BLOCK_ROWS, max(ROWS_AT_ONCE, math.ceil(len(X) / runtime.n_jobs)))

        def visit(start: int) -> None:
            stop = min(start + size, len(X))
            for bags in self.batches:
                _add_bags(*bags, X, start, stop, out_of_bag, coefficients, sums)

        runtime.map(visit, range(0, len(X), size), "Predicting")
        return sums


def _fill(nodes: Nodes, roots: Ints, X: Floats, terms: Floats, samples: list[Ints]) -> Floats:
    """Average each tree's `samples` in its leaves, and remove the leaves that stay empty."""
    is_leaf = nodes["column"] == LEAF
    nodes["child"][is_leaf] = np.arange(n_leaves := is_leaf.sum())
    sums, counts = np.zeros((n_leaves, terms.shape[1])), np.zeros(n_leaves)
    rows = np.concatenate(samples, dtype=np.uint32, casting="unsafe")
    _add_rows(nodes, roots, X, terms, rows, np.cumsum([0, *map(len, samples)]), sums, counts)
    return sums / np.maximum(counts, 1)[:, None]


@kernel
def _add_rows(
    nodes: Nodes,
    roots: Ints,
    X: Floats,
    terms: Floats,
    rows: Ints,
    bounds: Ints,
    sums: Floats,
    counts: Floats,
) -> None:
    leaves, moving = np.empty(len(rows), np.uint32), np.empty(ROWS_AT_ONCE, np.uint32)
    for tree in range(len(roots)):
        sample = rows[bounds[tree] : bounds[tree + 1]]
        descend(nodes, roots[tree], X, sample, leaves, moving)
        for i in range(len(sample)):
            leaf = nodes[leaves[i]]["child"]
            counts[leaf] += 1
            for k in range(terms.shape[1]):
                sums[leaf, k] += terms[sample[i], k]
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
    X: Floats,
    start: int,
    stop: int,
    out_of_bag: bool,
    coefficients: Floats,
    sums: Floats,
) -> None:
    """Add each row's leaf means; or, given coefficients, its bags' and trees' squared scores."""
    n_bags, bag_size = roots.shape
    rows, moving = np.empty(stop - start, np.uint32), np.empty(ROWS_AT_ONCE, np.uint32)
    leaves = np.empty((bag_size, stop - start), np.uint32)
    for bag in range(n_bags):
        size = 0
        for row in range(start, stop):
            rows[size] = row
            size += 1 - (drawn[bag, row >> 3] >> (row & 7) & 1) if out_of_bag else 1
        for tree in range(bag_size):
            descend(nodes, roots[bag, tree], X, rows[:size], leaves[tree], moving)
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
