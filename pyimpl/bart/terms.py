"""Posterior draws of a forest, kept as sums of terms, and their values at any rows.

A term adds an amount to the rows of one left child. A tree with L leaves has L - 1 of them, and
each draw has one more for its constant.
"""

from bisect import bisect_left
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyimpl.arrays import Floats, Ints
from pyimpl.bart.forest import MAX_NODES, Forest
from pyimpl.bart.grid import CONSTANT, EVERY_ROW, Grid
from pyimpl.bart.masks import blank, masked_add, split_mask
from pyimpl.machine import inner_kernel
from pyimpl.runtime import kernel

TERM = np.dtype(
    [
        ("draw", "i4"),
        ("amount", "f4"),
        ("column", "i4"),
        ("cut", "u1"),
        ("node", "u1"),
        ("left", "u1"),
        ("varies", "?"),  # whether the term's tree depends on treatment
    ]
)
Terms: TypeAlias = NDArray[Any]
NO_TREE, EVERY_TREE = -1, -2  # in place of the treatment's column


@kernel
def with_room(terms: Terms, used: int, sizes: Ints) -> Terms:
    """`terms`, or a longer copy if one more draw of trees of these sizes might not fit."""
    needed = used + 1
    for size in sizes:
        needed += size // 2
    if needed <= len(terms):
        return terms
    longer = np.empty(2 * needed, TERM)
    for k in range(used):
        longer[k] = terms[k]
    return longer


@inner_kernel
def record(forest: Forest, draw: int, treatment: int, terms: Terms, used: int) -> int:
    """Append the forest's terms. Returns how many are now in use."""
    constant = 0.0
    for index in range(len(forest.trees)):
        tree, size = forest.trees[index], forest.sizes[index]
        varies = treatment == EVERY_TREE
        for k in range(size - 1, -1, -1):  # a node's step is the value of its rightmost leaf
            node = tree[k]
            node["step"] = tree[node["left"] + 1]["step"] if node["left"] else node["value"]
            varies |= (node["left"] != 0) & (node["column"] == treatment)
        constant += tree[0]["step"]
        for k in range(size):
            node, term = tree[k], terms[used]
            term["draw"], term["amount"] = draw, tree[node["left"]]["step"] - node["step"]
            term["column"], term["cut"], term["varies"] = node["column"], node["cut"], varies
            term["node"], term["left"] = k, node["left"]
            used += node["left"] != 0
    term = terms[used]
    term["draw"], term["amount"], term["varies"] = draw, constant, treatment == EVERY_TREE
    term["column"], term["cut"], term["node"], term["left"] = CONSTANT, 0, 0, 1
    return used + 1


@inner_kernel
def add_terms(terms: Terms, grid: Grid, masks: Ints, first: int, fits: Floats) -> None:
    """Add each term to its draw's row of `fits`, which starts at draw `first`."""
    for k in range(len(terms)):
        term = terms[k]
        left = term["left"]
        rule = grid.masks[grid.rules[term["column"], term["cut"]]]
        split_mask(masks[term["node"]], rule, masks[left], masks[left + 1])
        masked_add(masks[left], fits[term["draw"] - first], term["amount"], 0.0)


@kernel
def _add_draws(terms: Terms, grid: Grid, masks: Ints, first: int, fits: Floats) -> None:
    add_terms(terms, grid, masks, first, fits)


def evaluate(terms: Terms, grid: Grid, draws: range) -> Floats:
    """The sum of the terms, for each of `draws` (rows) at each row of the grid (columns)."""
    start, stop = (bisect_left(terms["draw"], draw) for draw in (draws.start, draws.stop))
    masks = np.empty((MAX_NODES, grid.masks.shape[1]), np.uint64)
    masks[0] = grid.masks[EVERY_ROW]
    fits = blank(len(draws), grid.n_rows)
    _add_draws(terms[start:stop], grid, masks, draws.start, fits)
    return fits
