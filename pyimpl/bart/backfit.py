"""One sweep of Bayesian backfitting (Chipman, George and McCulloch, 2010) over a forest.

The model is residual + tree ~ N(tree, noise / weight), with N(0, leaf variance) leaves. Nothing
is kept per tree and row: on each visit the nodes' rows are rebuilt as bit masks. A tree is an
array of nodes in which the root is first and children are neighbours that follow their parent.
"""

import math
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyimpl.arrays import Floats, Ints
from pyimpl.bart.grid import EVERY_ROW, Grid
from pyimpl.bart.masks import inner, masked_add, masked_dot, masked_sum, split_mask, variable
from pyimpl.runtime import kernel

MAX_NODES = 255
GROW_OR_PRUNE, CHANGE = 0.5, 0.4  # dbarts's shares of the moves; the rest are swaps
LEAF, TWIG, BRANCH = 0, 1, 2  # a twig's children are both leaves

NODE = np.dtype(
    [
        ("parent", "i2"),
        ("left", "i2"),  # 0 in a leaf; the right child is next to it
        ("depth", "i2"),
        ("cut", "i2"),
        ("column", "i4"),
        ("open_columns", "i4"),  # how many still have a cut here
        ("open_cuts", "i4"),  # of this node's own column
        ("count", "i4"),
        ("weight", "f8"),
        ("total", "f8"),  # of weight × residual
        ("value", "f8"),
        ("step", "f8"),  # scratch for `add_steps`
    ]
)
Tree: TypeAlias = NDArray[Any]


class Forest(NamedTuple):
    """The trees of one chain, their prior, and room to work in."""

    trees: NDArray[Any]
    sizes: Ints
    split_chance: Floats  # by depth
    smallest_leaf: int
    grid: Grid
    masks: Ints
    proposal: Tree
    proposal_masks: Ints

    @classmethod
    def of(cls, grid: Grid, n_trees: int, base: float, power: float, smallest_leaf: int) -> Self:
        """Bare roots, where a node at depth d splits with probability base / (1 + d)^power."""
        trees = np.zeros((n_trees + 1, MAX_NODES), NODE)
        trees["open_columns"][:, 0] = np.count_nonzero(grid.n_cuts)
        trees["count"][:, 0] = grid.n_rows
        masks = np.empty((2, MAX_NODES, grid.masks.shape[1]), np.uint64)
        masks[:, 0] = grid.masks[EVERY_ROW]
        chance = base * np.arange(1.0, MAX_NODES) ** -power
        sizes = np.ones(n_trees, np.int64)
        return cls(trees[1:], sizes, chance, smallest_leaf, grid, masks[0], trees[0], masks[1])


class Target(NamedTuple):
    """What a forest is fitted to. `weights` is empty when all are 1."""

    residual: Floats
    weights: Floats
    noise_variance: float
    leaf_variance: float


@inner
def sweep(forest: Forest, target: Target, rng: np.random.Generator) -> tuple[int, float]:
    """Redraw each tree given the others. Returns the count and the sum of squares of the leaves."""
    weight, total = _weigh(forest.masks[0], forest.grid.n_rows, target)
    n_leaves, squares = 0, 0.0
    for index in range(len(forest.trees)):
        tree, size, masks = forest.trees[index], forest.sizes[index], forest.masks
        tree[0]["weight"], tree[0]["total"] = weight, total
        _place_rows(forest, tree, size, masks, target)
        move = rng.random()
        if move >= GROW_OR_PRUNE:
            if _rearrange(forest, tree, size, target, rng, move >= GROW_OR_PRUNE + CHANGE):
                masks = forest.proposal_masks
        elif size == 1 or move < GROW_OR_PRUNE / 2:
            size = _grow(forest, tree, size, target, rng)
        else:
            size = _prune(forest, tree, size, target, rng)
        forest.sizes[index] = size

        for k in range(size):
            node = tree[k]
            if node["left"] == 0:
                precision = node["weight"] + target.noise_variance / target.leaf_variance
                spread = math.sqrt(target.noise_variance * precision)
                value = (_partial_total(node) + spread * rng.standard_normal()) / precision
                node["step"], node["value"] = node["value"] - value, value
                n_leaves, squares = n_leaves + 1, squares + value**2
        total = tree[0]["total"] + _add_steps(tree, size, masks, target.residual)
    return n_leaves, squares


@kernel
def plant(forest: Forest, target: Target, rng: np.random.Generator) -> None:
    """Grow each bare root by the prior, leaving out the splits that the rows do not allow."""
    for index in range(len(forest.trees)):
        tree, size, at = forest.trees[index], variable(1), variable(0)
        while at < size:
            if rng.random() >= _leaf_chance(forest, tree[at]):
                size += 2 * _sprout(forest, tree, size, at, target, rng)
            at += 1
        forest.sizes[index] = size


@inner
def _sprout(forest: Forest, tree: Tree, size: int, at: int, target: Target, rng: Any) -> bool:
    """Split a leaf by a rule from the prior, if that gives a valid tree."""
    node = tree[at]
    if node["open_columns"] == 0 or size == MAX_NODES:
        return False
    _draw_rule(forest.grid, tree, at, rng)
    node["left"] = size
    for k in (size, size + 1):
        child = tree[k]
        child["parent"], child["left"] = at, 0
        child["depth"], child["value"] = node["depth"] + 1, node["value"]
    _count_choices(forest.grid, tree, at)
    if not _split_rows(forest, tree, at, forest.masks, target):
        node["left"] = 0
    return bool(node["left"])


@inner
def _grow(forest: Forest, tree: Tree, size: int, target: Target, rng: np.random.Generator) -> int:
    """Propose to split a leaf. Returns the tree's new size."""
    at = _pick(tree, size, LEAF, rng)
    is_valid = _sprout(forest, tree, size, at, target, rng)
    if is_valid and rng.random() < _odds_of_split(forest, tree, size + 2, at, target):
        return size + 2
    tree[at]["left"] = 0
    return size


@inner
def _prune(forest: Forest, tree: Tree, size: int, target: Target, rng: np.random.Generator) -> int:
    """Propose to merge two leaves. Returns the tree's new size."""
    at = _pick(tree, size, TWIG, rng)
    if not rng.random() * _odds_of_split(forest, tree, size, at, target) < 1:
        return size
    _take_out(tree, size, forest.masks, target)
    gap = tree[at]["left"]
    tree[at]["left"], tree[at]["value"] = 0, 0.0
    for k in range(size - 2):
        if k >= gap:
            tree[k] = tree[k + 2]
        tree[k]["left"] -= 2 * (tree[k]["left"] > gap)
        tree[k]["parent"] -= 2 * (tree[k]["parent"] > gap)
    _place_rows(forest, tree, size - 2, forest.masks, target)
    return size - 2


@inner
def _odds_of_split(forest: Forest, tree: Tree, size: int, at: int, target: Target) -> float:
    """The Metropolis-Hastings ratio of `tree` to the same tree without the children of `at`.

    The rule is proposed from its prior, so its probability cancels.
    """
    node = tree[at]
    left, right = tree[node["left"]], tree[node["left"] + 1]
    stay = _leaf_chance(forest, node)
    prior = (1 - stay) / stay * _leaf_chance(forest, left) * _leaf_chance(forest, right)
    growing = (1.0 if size == 3 else 0.5) / (size // 2)
    pruning = 0.5 / _count(tree, size, TWIG)
    left_total, right_total = _partial_total(left), _partial_total(right)
    left_cost, left_gain = _evidence(left["weight"], left_total, target)
    right_cost, right_gain = _evidence(right["weight"], right_total, target)
    cost, gain = _evidence(node["weight"], left_total + right_total, target)
    likelihood = math.sqrt(left_cost * right_cost / cost) * math.exp(left_gain + right_gain - gain)
    return float(likelihood * prior * pruning / growing)


@inner
def _rearrange(
    forest: Forest, tree: Tree, size: int, target: Target, rng: np.random.Generator, swap: bool
) -> bool:
    """Propose a new rule for one node, or to swap a node's rule with its parent's."""
    if size < (5 if swap else 3):
        return False
    proposal = forest.proposal
    for k in range(size):
        proposal[k] = tree[k]
    at = _pick(tree, size, BRANCH, rng)
    while swap and at == 0:
        at = _pick(tree, size, BRANCH, rng)
    if swap:
        _swap_rules(tree, proposal, at)
    else:
        _draw_rule(forest.grid, proposal, at, rng)
    _take_out(tree, size, forest.masks, target)
    proposal[0]["total"] = tree[0]["total"]
    if not _place_rows(forest, proposal, size, forest.proposal_masks, target):
        return False

    prior, costs, gains = 1.0, 1.0, 0.0
    for k in range(size):
        old, new = tree[k], proposal[k]
        if new["left"] == 0:
            new["value"] = 0.0
            old_cost, old_gain = _evidence(old["weight"], old["total"], target)
            new_cost, new_gain = _evidence(new["weight"], new["total"], target)
            costs, gains = costs * new_cost / old_cost, gains + new_gain - old_gain
            prior *= _leaf_chance(forest, new) / _leaf_chance(forest, old)
        else:
            _count_choices(forest.grid, proposal, k)
            if swap or k != at:  # a changed rule came from its prior, which cancels
                prior *= old["open_columns"] / new["open_columns"]
                prior *= old["open_cuts"] / new["open_cuts"]
    if not rng.random() < prior * math.sqrt(costs) * math.exp(gains):
        return False
    for k in range(size):
        tree[k] = proposal[k]
    return True


@inner
def _swap_rules(tree: Tree, proposal: Tree, at: int) -> None:
    """Exchange the rules of `at` and its parent. A sibling with the same rule goes along."""
    child, up = tree[at], tree[at]["parent"]
    for k in range(tree[up]["left"], tree[up]["left"] + 2):
        other = tree[k]
        if other["left"] and other["column"] == child["column"] and other["cut"] == child["cut"]:
            proposal[k]["column"], proposal[k]["cut"] = tree[up]["column"], tree[up]["cut"]
    proposal[up]["column"], proposal[up]["cut"] = child["column"], child["cut"]


@inner
def _evidence(weight: float, total: float, target: Target) -> tuple[float, float]:
    """A leaf multiplies the likelihood by sqrt(cost) × exp(gain), its value integrated out."""
    ridge = target.noise_variance / target.leaf_variance
    inverse = 1 / (weight + ridge)
    return ridge * inverse, total**2 * inverse / (2 * target.noise_variance)


@inner
def _partial_total(leaf: Any) -> float:
    """The leaf's weighted sum of what the other trees leave unexplained."""
    return float(leaf["total"] + leaf["value"] * leaf["weight"])


@inner
def _leaf_chance(forest: Forest, node: Any) -> float:
    return float(1 - forest.split_chance[node["depth"]]) if node["open_columns"] else 1.0


@inner
def _is(tree: Tree, at: int, kind: int) -> Any:
    left = tree[at]["left"]
    if kind == TWIG:
        return (left != 0) & (tree[left]["left"] == 0) & (tree[left + 1]["left"] == 0)
    return (left == 0) == (kind == LEAF)


@inner
def _count(tree: Tree, size: int, kind: int) -> int:
    count = 0
    for k in range(size):
        count += _is(tree, k, kind)
    return count


@inner
def _pick(tree: Tree, size: int, kind: int, rng: np.random.Generator) -> int:
    """A node of this kind, uniformly."""
    rank, at = int(rng.random() * _count(tree, size, kind)), 0
    for k in range(size):
        rank -= _is(tree, k, kind)
        at += rank >= 0
    return at


@inner
def _open_cuts(grid: Grid, tree: Tree, at: int, column: int) -> tuple[int, int]:
    """The range of a column's cuts that the ancestors of a node leave to it."""
    start, stop = 0, int(grid.n_cuts[column])
    while at:
        parent = tree[tree[at]["parent"]]
        if parent["column"] == column:
            if at == parent["left"]:
                stop = min(stop, parent["cut"])
            else:
                start = max(start, parent["cut"] + 1)
        at = tree[at]["parent"]
    return start, stop


@inner
def _draw_rule(grid: Grid, tree: Tree, at: int, rng: np.random.Generator) -> None:
    """From the prior: a column that has cuts left, then one of those cuts."""
    start = stop = column = 0
    while start >= stop:
        column = int(rng.random() * len(grid.n_cuts))
        start, stop = _open_cuts(grid, tree, at, column)
    tree[at]["column"], tree[at]["cut"] = column, start + int(rng.random() * (stop - start))


@inner
def _count_choices(grid: Grid, tree: Tree, at: int) -> None:
    """Note how many cuts this node could have taken, and how many columns its children can."""
    node = tree[at]
    start, stop = _open_cuts(grid, tree, at, node["column"])
    node["open_cuts"] = stop - start
    tree[node["left"]]["open_columns"] = node["open_columns"] - (node["cut"] == start)
    tree[node["left"] + 1]["open_columns"] = node["open_columns"] - (node["cut"] == stop - 1)


@inner
def _weigh(mask: Ints, count: int, target: Target) -> tuple[float, float]:
    """The weight and the weighted residual of some rows."""
    if len(target.weights) == 0:
        return float(count), masked_sum(mask, target.residual)
    return masked_sum(mask, target.weights), masked_dot(mask, target.residual, target.weights)


@inner
def _split_rows(forest: Forest, tree: Tree, at: int, masks: Ints, target: Target) -> bool:
    """Share a node's rows between its children, unless one would get too few."""
    node, k = tree[at], tree[at]["left"]
    left, right = tree[k], tree[k + 1]
    rule = forest.grid.masks[forest.grid.rules[node["column"], node["cut"]]]
    count = split_mask(masks[at], rule, masks[k], masks[k + 1])
    if min(count, node["count"] - count) < forest.smallest_leaf:
        return False
    weight, total = _weigh(masks[k], count, target)
    left["count"], right["count"] = count, node["count"] - count
    left["weight"], right["weight"] = weight, max(node["weight"] - weight, 0.0)
    left["total"], right["total"] = total, node["total"] - total
    return True


@inner
def _place_rows(forest: Forest, tree: Tree, size: int, masks: Ints, target: Target) -> bool:
    """Send the rows down from the root, unless a leaf would get too few."""
    for k in range(size):
        if tree[k]["left"] and not _split_rows(forest, tree, k, masks, target):
            return False
    return True


@inner
def _add_steps(tree: Tree, size: int, masks: Ints, residual: Floats) -> float:
    """Add each leaf's step to its rows, in one pass per split. Returns the weighted sum added.

    A left child gets the difference from its sibling, whose step is passed up to the parent.
    """
    added = 0.0
    for k in range(size - 1, -1, -1):
        node, left = tree[k], tree[k]["left"]
        if left == 0:
            added += node["step"] * node["weight"]
        elif k > 0:
            node["step"] = tree[left + 1]["step"]
            masked_add(masks[left], residual, tree[left]["step"] - node["step"], 0.0)
    first, second = (0, 0) if size == 1 else (1, 2)
    masked_add(masks[first], residual, tree[first]["step"], tree[second]["step"])
    return added


@inner
def _take_out(tree: Tree, size: int, masks: Ints, target: Target) -> None:
    """Return the fit of a tree with splits to the residual, leaving zeros in its leaves."""
    for k in range(size):
        node = tree[k]
        if node["left"] == 0:
            node["total"], node["step"], node["value"] = _partial_total(node), node["value"], 0.0
    tree[0]["total"] += _add_steps(tree, size, masks, target.residual)
