"""The prior of a tree: whether a node splits, and by which rule."""

from typing import Any

import numpy as np

from pyimpl.bart.forest import MAX_NODES, Forest, Target, Tree, split_rows
from pyimpl.bart.grid import Grid
from pyimpl.machine import inner_kernel, variable
from pyimpl.runtime import kernel


@kernel
def plant(forest: Forest, target: Target, rng: np.random.Generator) -> None:
    """Grow each bare root by the prior, leaving out the splits that the rows do not allow."""
    for index in range(len(forest.trees)):
        tree, size, at = forest.trees[index], variable(1), variable(0)
        while at < size:
            if rng.random() >= leaf_chance(forest, tree[at]):
                size += 2 * sprout(forest, tree, size, at, target, rng)
            at += 1
        forest.sizes[index] = size


@inner_kernel
def leaf_chance(forest: Forest, node: Any) -> float:
    return float(1 - forest.split_chance[node["depth"]]) if node["open_columns"] else 1.0


@inner_kernel
def sprout(forest: Forest, tree: Tree, size: int, at: int, target: Target, rng: Any) -> bool:
    """Split a leaf by a rule from the prior, if that gives a valid tree."""
    node = tree[at]
    if node["open_columns"] == 0 or size == MAX_NODES:
        return False
    draw_rule(forest.grid, tree, at, rng)
    node["left"] = size
    for k in (size, size + 1):
        child = tree[k]
        child["parent"], child["left"] = at, 0
        child["depth"], child["value"] = node["depth"] + 1, node["value"]
    count_choices(forest.grid, tree, at)
    if not split_rows(forest, tree, at, forest.masks, target):
        node["left"] = 0
    return bool(node["left"])


@inner_kernel
def draw_rule(grid: Grid, tree: Tree, at: int, rng: np.random.Generator) -> None:
    """From the prior: a column that has cuts left, then one of those cuts."""
    start = stop = column = 0
    while start >= stop:
        column = int(rng.random() * len(grid.n_cuts))
        start, stop = _open_cuts(grid, tree, at, column)
    tree[at]["column"], tree[at]["cut"] = column, start + int(rng.random() * (stop - start))


@inner_kernel
def count_choices(grid: Grid, tree: Tree, at: int) -> None:
    """Note how many cuts this node could have taken, and how many columns its children can."""
    node = tree[at]
    start, stop = _open_cuts(grid, tree, at, node["column"])
    node["open_cuts"] = stop - start
    tree[node["left"]]["open_columns"] = node["open_columns"] - (node["cut"] == start)
    tree[node["left"] + 1]["open_columns"] = node["open_columns"] - (node["cut"] == stop - 1)


@inner_kernel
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
