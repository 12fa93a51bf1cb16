"""A k-d tree whose nodes have 32 slots: points in a leaf, and boxes of smaller nodes above."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import bare_kernel
from pyimpl.matching.lanes import SLOTS
from pyimpl.matching.sets import offsets
from pyimpl.runtime import Runtime

BITS = SLOTS.bit_length() - 1
TILE = 16  # leaves whose products with a part's queries stay in the cache


class Tree(NamedTuple):
    """Node i of level l is stored at `levels[l] + i`; the leaves are level 0 and come last."""

    lows: Floats  # node, column, slot: the metric's coordinates, then the caliper columns
    highs: Floats  # of the nodes above the leaves
    levels: Ints
    alive: Ints  # for each node, a mask of the slots that still hold a row
    mass: Floats  # the weight of each point's rows
    stretch: Floats  # what each coordinate's squared difference is multiplied by
    ruled_start: Ints  # point p's set distances are those to ruled[ruled_start[p] : ...[p + 1]]
    ruled: Ints
    ruled_distance: Floats
    tolerance: float


def plant(
    points: Floats, mass: Floats, n_metric: int, ruled: Ints, distances: Floats, tolerance: float
) -> Tree:
    """The tree over points that are already in its order."""
    lows = [_slotted(points)]
    highs: list[Floats] = []
    while len(lows[0]) > 1:
        highs.insert(0, _slotted((highs or lows)[0].max(axis=2)))
        lows.insert(0, _slotted(lows[0].min(axis=2)))
    starts, order = offsets(np.array([len(level) for level in lows])), np.argsort(ruled[0])
    return Tree(
        np.concatenate(lows),
        np.concatenate(highs) if highs else lows[0],
        starts[-2::-1].copy(),
        np.full(starts[-1], 2**SLOTS - 1),
        mass,
        np.ones(n_metric),
        offsets(np.bincount(ruled[0], minlength=len(points))),
        ruled[1, order],
        distances[order],
        tolerance,
    )


def tree_order(points: Floats, blocks: Ints, n_metric: int, runtime: Runtime) -> Ints:
    """Halve ever shorter runs of points, each within the block in which its middle falls."""
    n = len(points)
    order, keys = np.arange(n), np.empty(n)
    # A caliper of half a standard deviation prunes about as well as the metric does.
    priority = np.where(np.arange(points.shape[1]) < n_metric, 1, 0.25)

    def cut(low: Ints, middle: Ints, high: Ints) -> None:
        cuts = np.column_stack([low, middle, high])[high - low > 1]
        parts = np.array_split(cuts, runtime.n_jobs if n > 20_000 else 1)
        runtime.map(lambda part: split(points, priority, order, keys, part), parts)

    for level in reversed(range(((n - 1) // SLOTS).bit_length())):
        half = SLOTS << level
        middle = np.arange(half, n, 2 * half)
        block = np.searchsorted(blocks, middle, side="right") - 1
        low = np.maximum(middle - half, blocks[block])
        cut(low, middle, np.minimum(middle + half, blocks[block + 1]))
    edges = np.sort(np.r_[np.arange(0, n, SLOTS), blocks])
    cut(edges[:-1], edges[1:], edges[1:])
    return order


@dataclass(frozen=True, eq=False)
class Screen:
    """Bounds on distances from single-precision matrix products, where boxes prune too little."""

    points: Floats  # each with its length in a last column
    lengths: Floats  # squared, and shortened by more than rounding can add
    levels: Ints

    @classmethod
    def of(cls, tree: Tree) -> "Screen":
        width = len(tree.stretch)
        points = tree.lows[tree.levels[0] :, :width].transpose(0, 2, 1).reshape(-1, width)
        margin = 4 * (width + 4) * float(np.finfo(np.float32).eps)
        lengths = (1 - margin) * np.einsum("ij,ij->i", points, points)
        extended = np.hstack([points, lengths[:, None]], dtype=np.float32)
        return cls(extended, extended[:, -1].copy(), tree.levels)

    def remove(self, points: Ints) -> None:
        """Put points that have been used up out of reach."""
        self.points[points, -1] = 1e30

    def bounds(self, queries: Ints) -> Floats:
        """For each node and query, a number that no squared distance between them is below."""
        asking = np.ascontiguousarray(-2 * self.points[queries[:, 0]].T)
        asking[-1] = 1
        n_leaves = len(self.points) // SLOTS
        nodes = np.empty((self.levels[0] + n_leaves, len(queries)), dtype=np.float32)
        least, tile = nodes[self.levels[0] :], np.empty((TILE * SLOTS, len(queries)), np.float32)
        pools = queries[:, 1:][np.r_[True, np.diff(queries[:, 1:], axis=0).any(axis=1)]]
        searched = np.zeros(-(-n_leaves // TILE), dtype=bool)
        for low, high in pools:
            searched[low // len(tile) : -(-high // len(tile))] = True
        for first, is_searched in zip(range(0, n_leaves, TILE), searched, strict=True):
            part, smallest = self.points[first * SLOTS :][: len(tile)], least[first : first + TILE]
            if is_searched:
                products = np.matmul(part, asking, out=tile[: len(part)])
                products.reshape(len(smallest), SLOTS, -1).min(axis=1, out=smallest)
                smallest += self.lengths[queries[:, 0]]
            else:
                smallest[:] = np.inf
        for start in self.levels[1:]:
            children, least = least, nodes[start : start - (-len(least) // SLOTS)]
            for node, smallest in enumerate(least):
                children[node * SLOTS : (node + 1) * SLOTS].min(axis=0, out=smallest)
        return nodes


def _slotted(rows: Floats) -> Floats:
    """Rows by the node, as (node, column, slot). Copies of the last row fill the last node."""
    padded = rows.take(np.arange(-(-len(rows) // SLOTS) * SLOTS), axis=0, mode="clip")
    return np.ascontiguousarray(padded.reshape(-1, SLOTS, rows.shape[1]).transpose(0, 2, 1))


@bare_kernel
def select(keys: Floats, items: Ints, low: int, high: int, k: int) -> None:
    """Reorder `keys[low:high]`, and `items` with them, to put the k-th key in its sorted place."""
    while high - low > 1:
        quarter = (high - low) // 4
        a, b, c = keys[low + quarter], keys[(low + high) // 2], keys[high - 1 - quarter // 2]
        pivot = max(min(a, b), min(max(a, b), c))
        below = low
        for i in range(low, high):  # swapping every time is faster than a mispredicted branch
            key, item = keys[i], items[i]
            keys[i], items[i] = keys[below], items[below]
            keys[below], items[below] = key, item
            below += key < pivot
        if k < below:
            high = below
        elif below > low:
            low = below
        else:  # the pivot is the least key: set its copies aside
            for i in range(low, high):
                if keys[i] == pivot:
                    keys[i], keys[below] = keys[below], keys[i]
                    items[i], items[below] = items[below], items[i]
                    below += 1
            if k < below:
                return
            low = below


@bare_kernel
def split(points: Floats, priority: Floats, order: Ints, keys: Floats, cuts: Ints) -> None:
    """For each (low, middle, high), part `order[low:high]` at `middle` along its widest column.

    Where `middle` is `high`, sort instead: in a sorted leaf, tied points lie side by side.
    """
    for cut in range(len(cuts)):
        low, middle, high = cuts[cut, 0], cuts[cut, 1], cuts[cut, 2]
        widest, width = 0, -1.0
        for k in range(points.shape[1]):
            total = squares = count = 0.0
            i = low
            while i < high:
                gap = points[order[i], k] - points[order[low], k]
                total, squares, count = total + gap, squares + gap * gap, count + 1
                i += 1 + (high - low) // 48
            spread = priority[k] * (squares - total * total / count)
            if spread > width:
                widest, width = k, spread
        for i in range(low, high):
            keys[i] = points[order[i], widest]
        if middle < high:
            select(keys, order, low, high, middle)
            continue
        for i in range(low + 1, high):
            key, item, j = keys[i], order[i], i
            while j > low and keys[j - 1] > key:
                keys[j], order[j] = keys[j - 1], order[j - 1]
                j -= 1
            keys[j], order[j] = key, item
