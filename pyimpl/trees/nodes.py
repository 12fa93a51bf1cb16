"""Grown trees, and sending rows down them."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import inner_kernel
from pyimpl.runtime import kernel

# A row goes to node `child` if x[column] <= value, and else to the node after that one.
# A leaf has the column LEAF, and its prediction as its value. Children follow their parents.
NODE = np.dtype([("value", np.float64), ("column", np.int32), ("child", np.uint32)])
Nodes: TypeAlias = NDArray[np.void]
LEAF = -1
ROWS_AT_ONCE = 256


class Trees(NamedTuple):
    """A few trees in one array of nodes."""

    nodes: Nodes
    roots: Ints


def for_kernel(values: Floats) -> Floats:
    """The one layout for which the kernels are compiled."""
    return np.require(values, np.float64, ["C", "W", "A"])


@inner_kernel
def descend(nodes: Nodes, root: int, X: Floats, rows: Ints, leaves: Ints, moving: Ints) -> None:
    """Set `leaves[i]` to the leaf of `X[rows[i]]`. `moving` is room for ROWS_AT_ONCE numbers.

    Many rows step down together, so that the processor neither waits for one nor guesses its way.
    """
    for start in range(0, len(rows), ROWS_AT_ONCE):
        size = min(ROWS_AT_ONCE, len(rows) - start)
        for k in range(size):
            moving[k], leaves[start + k] = start + k, root
        n_moving = np.uint64(0 if nodes[root]["column"] == LEAF else size)
        while n_moving:
            still = np.uint64(0)
            for k in range(n_moving):
                i = moving[k]
                node = nodes[leaves[i]]
                right = X[rows[i], np.uint32(node["column"])] > node["value"]
                leaves[i] = child = node["child"] + np.uint32(right)
                moving[still] = i
                still += np.uint64(nodes[child]["column"] != LEAF)
            n_moving = still


def sum_predictions(trees: Trees, X: Floats) -> Floats:
    """The sum of the trees' predictions for each row."""
    total = np.zeros(len(X))
    rows = np.arange(len(X), dtype=np.uint32)
    _add_predictions(*trees, X, rows, np.empty_like(rows), np.empty(ROWS_AT_ONCE, np.uint32), total)
    return total


@kernel
def _add_predictions(
    nodes: Nodes, roots: Ints, X: Floats, rows: Ints, leaves: Ints, moving: Ints, total: Floats
) -> None:
    for root in roots:
        descend(nodes, root, X, rows, leaves, moving)
        for i in range(len(rows)):
            total[i] += nodes[leaves[i]]["value"]
