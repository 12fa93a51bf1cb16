"""Grow trees: the one recursion behind `Forest`, `Tree`, `CausalForest` and `CausalTree`."""

import math
from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.machine import aligned_zeros, bare_kernel, inner_kernel
from pyimpl.trees import criteria
from pyimpl.trees.criteria import NARROW, WIDE
from pyimpl.trees.draws import draw_next, new_state, poisson
from pyimpl.trees.features import Features
from pyimpl.trees.lanes import BLOCK
from pyimpl.trees.nodes import LEAF, NODE, Nodes, Trees
from pyimpl.trees.slots import PADDING, SLOTS_PER_ROW, assign_slots

BATCH_ROWS = 2**17
MAX_ROW_TREES = 10**10  # hours of one core, and 11 GB where honest trees are kept
UNLIMITED = 2**31
NOTHING = np.empty(0)


class Target(NamedTuple):
    """What trees learn: the mean of `y`, or its slope on a treatment `d`.

    With `weights`, a tree must draw no row twice.
    """

    y: Floats
    d: Floats = NOTHING
    weights: Floats = NOTHING


class Rules(NamedTuple):
    """When and where a node may split."""

    n_tried: int  # columns drawn at each node; 0 tries them all, from first to last
    min_split: int  # rows that a node needs
    min_child: int = 1  # rows that a child needs; in causal trees, of high and of low treatment
    min_share: float = 0.0  # a child's least share of the rows; in causal trees, of d's variation
    max_depth: int = UNLIMITED
    min_squares: float = 0.0  # a node with no larger sum of squares is a leaf
    splits_pure: bool = False  # but split on while its outcomes are all one number other than 0
    poisson: bool = False  # draw the number of columns too, with mean `n_tried`
    midpoint: bool = True  # cut halfway between two values, not at the lower one


class _Scratch(NamedTuple):
    weights: Floats
    rows: Ints
    keys: Ints
    slots: Ints
    bitmap: Ints
    terms: Floats
    sums: Floats
    columns: Ints
    stack: Ints
    random: Ints


def require_feasible(n_trees: int, n_rows: int) -> None:
    """Refuse a forest past the limit."""
    if n_trees * n_rows > MAX_ROW_TREES:
        raise InputError(
            f"A forest takes at most {MAX_ROW_TREES:,} rows × trees. "
            f"With {n_rows:,} rows, lower n_trees to {MAX_ROW_TREES // n_rows:,}."
        )


def batches(n_trees: int, n_rows: int) -> list[range]:
    """The trees to grow in one call: enough to outweigh it, and the same on any threads."""
    size = max(1, min(BATCH_ROWS // n_rows, math.ceil(n_trees / 16)))
    return [range(n_trees)[start : start + size] for start in range(0, n_trees, size)]


def grow(
    features: Features,
    target: Target,
    rules: Rules,
    counts: Ints | Bools,
    random: np.random.Generator,
) -> Trees:
    """Grow a tree for each row of `counts`, which says how often it drew each row of the data."""
    n_columns, n_rows = features.codes.shape
    size = int(max(map(np.count_nonzero, counts)))
    width = WIDE if len(target.d) or len(target.weights) else NARROW
    scratch = _Scratch(
        weights=np.empty(n_rows),
        rows=np.empty(size + 1, np.uint32),
        keys=np.empty(size + BLOCK, np.uint32),
        slots=np.empty((2, size + BLOCK), np.uint32),
        bitmap=np.empty((2, n_rows // 64 + 2), np.uint64),
        terms=aligned_zeros(width * size),
        sums=aligned_zeros(width * size * SLOTS_PER_ROW),
        columns=np.empty(n_columns, np.uint32),
        stack=np.empty((size + 1, 5), np.int64),
        random=np.empty(1, np.uint64),
    )
    nodes = np.empty(2 * size * len(counts), NODE)
    roots = np.zeros(len(counts) + 1, np.int64)
    counts, states = counts.astype(np.uint32, copy=False), new_state(random, len(counts))
    _grow_trees(features, target, rules, width, counts, states, scratch, nodes, roots)
    return Trees(nodes[: roots[-1]].copy(), roots[:-1])


@bare_kernel
def _grow_trees(
    features: Features,
    target: Target,
    rules: Rules,
    width: int,
    counts: Ints,
    states: Ints,
    scratch: _Scratch,
    nodes: Nodes,
    roots: Ints,
) -> None:
    stack = scratch.stack
    for tree in range(len(counts)):
        # A fresh start, so that no tree depends on the rows that an earlier one drew.
        scratch.random[0] = states[tree]
        for k in range(len(scratch.columns)):
            scratch.columns[k] = k
        size = _plant(counts[tree], target.weights, scratch)
        _push(stack[0], roots[tree], 0, size, 0, 0)
        n_nodes, pending = roots[tree] + 1, 1
        while pending:
            pending -= 1
            task = stack[pending]
            node, start, stop, depth, constant = nodes[task[0]], task[1], task[2], task[3], task[4]
            rows = scratch.rows[start:stop]
            if len(target.d):
                summary = criteria.effect_terms(
                    rows, target.y, target.d, scratch.weights, scratch.terms
                )
            else:
                summary = criteria.outcome_terms(
                    rows, target.y, scratch.weights, scratch.terms, width
                )
            node["column"], node["value"], node["child"] = LEAF, summary.value, 0
            varies = summary.squares > rules.min_squares or (
                rules.splits_pure and summary.value != 0
            )
            if not varies or summary.size < rules.min_split or depth >= rules.max_depth:
                continue
            column, cut, slots, constant = _search(
                features.codes, rows, summary, rules, width, constant, scratch
            )
            if column == LEAF:
                continue
            n_left, below, above = _partition(
                rows, features.codes[column], slots, cut, scratch.keys
            )
            low = features.highest[features.offsets[column] + below]
            high = features.lowest[features.offsets[column] + above]
            middle = low / 2 + high / 2  # of neighbouring floats, this may round up to `high`
            node["value"] = middle if rules.midpoint and low <= middle < high else low
            node["column"], node["child"] = column, n_nodes
            _push(stack[pending], n_nodes + 1, start + n_left, stop, depth + 1, constant)
            _push(stack[pending + 1], n_nodes, start, start + n_left, depth + 1, constant)
            n_nodes += 2
            pending += 2
        roots[tree + 1] = n_nodes


@inner_kernel
def _push(task: Ints, node: int, start: int, stop: int, depth: int, constant: int) -> None:
    task[0], task[1], task[2], task[3], task[4] = node, start, stop, depth, constant


@inner_kernel
def _plant(counts: Ints, weights: Floats, scratch: _Scratch) -> int:
    """List the drawn rows in order, each with its weight, and count them."""
    size = 0
    for row in range(len(counts)):
        scratch.weights[row] = counts[row] * (weights[row] if len(weights) else 1.0)
        scratch.rows[size] = row
        size += scratch.weights[row] > 0
    return size


@inner_kernel
def _search(
    codes: Ints,
    rows: Ints,
    node: criteria.Summary,
    rules: Rules,
    width: int,
    constant: int,
    scratch: _Scratch,
) -> tuple[int, int, Ints, int]:
    """The best column (or LEAF), its cut and slots, and the bits of the columns found constant."""
    columns, n_columns = scratch.columns, len(codes)
    min_child = float(rules.min_child)
    if node.dose_squares == 0:
        min_child = max(min_child, np.ceil(rules.min_share * node.size))
    n_tried = rules.n_tried or n_columns
    if rules.poisson:
        n_tried = max(1, poisson(scratch.random, n_tried, n_columns))
    best, best_column, best_cut, spare = -1.0, LEAF, -1, 0
    for k in range(n_tried):
        column = draw_next(columns, k, scratch.random) if rules.n_tried else k
        bit = 1 << column if column < 63 else 0
        if constant & bit:
            continue
        slots = scratch.slots[spare]
        n_slots = assign_slots(codes[column], rows, slots, scratch.keys, scratch.bitmap)
        if n_slots == 1:
            constant |= bit
            continue
        slots, terms, sums = slots[: len(rows)], scratch.terms, scratch.sums
        if width == NARROW:
            best, cut = criteria.best_narrow_cut(slots, n_slots, terms, sums, node, min_child, best)
        else:
            best, cut = criteria.best_wide_cut(
                slots, n_slots, terms, sums, node, min_child, rules.min_share, best
            )
        if cut >= 0:
            best_column, best_cut, spare = column, cut, 1 - spare
    return best_column, best_cut, scratch.slots[1 - spare], constant


@inner_kernel
def _partition(rows: Ints, codes: Ints, slots: Ints, cut: int, spare: Ints) -> tuple[int, int, int]:
    """Move the left child's rows to the front, in order and without a branch.

    Returns their number, and the levels next below and above the cut.
    """
    n_left = n_right = np.uint64(0)
    below, above = 0, PADDING
    for i in range(len(rows)):
        row, left = rows[i], slots[i] <= cut
        rows[n_left] = spare[n_right] = row
        n_left += np.uint64(left)
        n_right += np.uint64(not left)
    for i in range(n_left):
        below = max(below, codes[rows[i]])
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
        above = min(above, codes[spare[i]])
    return len(rows) - len(right), below, above
