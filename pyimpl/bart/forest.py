"""The trees of one chain, and how rows and residuals pass through them.

Nothing is kept per tree and row: on each visit the nodes' rows are rebuilt as bit masks. A tree is
an array of nodes in which the root is first and children are neighbours that follow their parent.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyimpl.arrays import Floats, Ints
from pyimpl.bart.grid import EVERY_ROW, Grid
from pyimpl.bart.masks import masked_add, masked_dot, masked_sum, split_mask
from pyimpl.machine import inner_kernel

MAX_NODES = 255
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


@inner_kernel
def weigh(mask: Ints, count: int, target: Target) -> tuple[float, float]:
    """The weight and the weighted residual of some rows."""
    if len(target.weights) == 0:
        return float(count), masked_sum(mask, target.residual)
    return masked_sum(mask, target.weights), masked_dot(mask, target.residual, target.weights)


@inner_kernel
def partial_total(leaf: Any) -> float:
    """The leaf's weighted sum of what the other trees leave unexplained."""
    return float(leaf["total"] + leaf["value"] * leaf["weight"])


@inner_kernel
def split_rows(forest: Forest, tree: Tree, at: int, masks: Ints, target: Target) -> bool:
    """Share a node's rows between its children, unless one would get too few."""
    node, k = tree[at], tree[at]["left"]
    left, right = tree[k], tree[k + 1]
    rule = forest.grid.masks[forest.grid.rules[node["column"], node["cut"]]]
    count = split_mask(masks[at], rule, masks[k], masks[k + 1])
    if min(count, node["count"] - count) < forest.smallest_leaf:
        return False
    weight, total = weigh(masks[k], count, target)
    left["count"], right["count"] = count, node["count"] - count
    left["weight"], right["weight"] = weight, max(node["weight"] - weight, 0.0)
    left["total"], right["total"] = total, node["total"] - total
    return True


@inner_kernel
def place_rows(forest: Forest, tree: Tree, size: int, masks: Ints, target: Target) -> bool:
    """Send the rows down from the root, unless a leaf would get too few."""
    for k in range(size):
        if tree[k]["left"] and not split_rows(forest, tree, k, masks, target):
            return False
    return True


@inner_kernel
def add_steps(tree: Tree, size: int, masks: Ints, residual: Floats) -> float:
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


@inner_kernel
def take_out(tree: Tree, size: int, masks: Ints, target: Target) -> None:
    """Return the fit of a tree with splits to the residual, leaving zeros in its leaves."""
    for k in range(size):
        node = tree[k]
        if node["left"] == 0:
            node["total"], node["step"], node["value"] = partial_total(node), node["value"], 0.0
    tree[0]["total"] += add_steps(tree, size, masks, target.residual)
