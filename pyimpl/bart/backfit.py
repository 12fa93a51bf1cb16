"""One sweep of Bayesian backfitting (Chipman, George and McCulloch, 2010) over a forest.

The model is residual + tree ~ N(tree, noise / weight), with N(0, leaf variance) leaves.
"""

import math
from typing import Any

import numpy as np

from pyimpl.bart.forest import (
    Forest,
    Target,
    Tree,
    add_steps,
    partial_total,
    place_rows,
    take_out,
    weigh,
)
from pyimpl.bart.prior import count_choices, draw_rule, leaf_chance, sprout
from pyimpl.machine import inner_kernel

GROW_OR_PRUNE, CHANGE = 0.5, 0.4  # dbarts's shares of the moves; the rest are swaps
LEAF, TWIG, BRANCH = 0, 1, 2  # a twig's children are both leaves


@inner_kernel
def sweep(forest: Forest, target: Target, rng: np.random.Generator) -> tuple[int, float]:
    """Redraw each tree given the others. Returns the count and the sum of squares of the leaves."""
    weight, total = weigh(forest.masks[0], forest.grid.n_rows, target)
    n_leaves, squares = 0, 0.0
    for index in range(len(forest.trees)):
        tree, size, masks = forest.trees[index], forest.sizes[index], forest.masks
        tree[0]["weight"], tree[0]["total"] = weight, total
        place_rows(forest, tree, size, masks, target)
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
                value = (partial_total(node) + spread * rng.standard_normal()) / precision
                node["step"], node["value"] = node["value"] - value, value
                n_leaves, squares = n_leaves + 1, squares + value**2
        total = tree[0]["total"] + add_steps(tree, size, masks, target.residual)
    return n_leaves, squares


@inner_kernel
def _grow(forest: Forest, tree: Tree, size: int, target: Target, rng: np.random.Generator) -> int:
    """Propose to split a leaf. Returns the tree's new size."""
    at = _pick(tree, size, LEAF, rng)
    is_valid = sprout(forest, tree, size, at, target, rng)
    if is_valid and rng.random() < _odds_of_split(forest, tree, size + 2, at, target):
        return size + 2
    tree[at]["left"] = 0
    return size


@inner_kernel
def _prune(forest: Forest, tree: Tree, size: int, target: Target, rng: np.random.Generator) -> int:
    """Propose to merge two leaves. Returns the tree's new size."""
    at = _pick(tree, size, TWIG, rng)
    if not rng.random() * _odds_of_split(forest, tree, size, at, target) < 1:
        return size
    take_out(tree, size, forest.masks, target)
    gap = tree[at]["left"]
    tree[at]["left"], tree[at]["value"] = 0, 0.0
    for k in range(size - 2):
        if k >= gap:
            tree[k] = tree[k + 2]
        tree[k]["left"] -= 2 * (tree[k]["left"] > gap)
        tree[k]["parent"] -= 2 * (tree[k]["parent"] > gap)
    place_rows(forest, tree, size - 2, forest.masks, target)
    return size - 2


@inner_kernel
def _odds_of_split(forest: Forest, tree: Tree, size: int, at: int, target: Target) -> float:
    """The Metropolis-Hastings ratio of `tree` to the same tree without the children of `at`.

    The rule is proposed from its prior, so its probability cancels.
    """
    node = tree[at]
    left, right = tree[node["left"]], tree[node["left"] + 1]
    stay = leaf_chance(forest, node)
    prior = (1 - stay) / stay * leaf_chance(forest, left) * leaf_chance(forest, right)
    growing = (1.0 if size == 3 else 0.5) / (size // 2)
    pruning = 0.5 / _count(tree, size, TWIG)
    left_total, right_total = partial_total(left), partial_total(right)
    left_cost, left_gain = _evidence(left["weight"], left_total, target)
    right_cost, right_gain = _evidence(right["weight"], right_total, target)
    cost, gain = _evidence(node["weight"], left_total + right_total, target)
    likelihood = math.sqrt(left_cost * right_cost / cost) * math.exp(left_gain + right_gain - gain)
    return float(likelihood * prior * pruning / growing)


@inner_kernel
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
        draw_rule(forest.grid, proposal, at, rng)
    take_out(tree, size, forest.masks, target)
    proposal[0]["total"] = tree[0]["total"]
    if not place_rows(forest, proposal, size, forest.proposal_masks, target):
        return False

    prior, costs, gains = 1.0, 1.0, 0.0
    for k in range(size):
        old, new = tree[k], proposal[k]
        if new["left"] == 0:
            new["value"] = 0.0
            old_cost, old_gain = _evidence(old["weight"], old["total"], target)
            new_cost, new_gain = _evidence(new["weight"], new["total"], target)
            costs, gains = costs * new_cost / old_cost, gains + new_gain - old_gain
            prior *= leaf_chance(forest, new) / leaf_chance(forest, old)
        else:
            count_choices(forest.grid, proposal, k)
            if swap or k != at:  # a changed rule came from its prior, which cancels
                prior *= old["open_columns"] / new["open_columns"]
                prior *= old["open_cuts"] / new["open_cuts"]
    if not rng.random() < prior * math.sqrt(costs) * math.exp(gains):
        return False
    for k in range(size):
        tree[k] = proposal[k]
    return True


@inner_kernel
def _swap_rules(tree: Tree, proposal: Tree, at: int) -> None:
    """Exchange the rules of `at` and its parent. A sibling with the same rule goes along."""
    child, up = tree[at], tree[at]["parent"]
    for k in range(tree[up]["left"], tree[up]["left"] + 2):
        other = tree[k]
        if other["left"] and other["column"] == child["column"] and other["cut"] == child["cut"]:
            proposal[k]["column"], proposal[k]["cut"] = tree[up]["column"], tree[up]["cut"]
    proposal[up]["column"], proposal[up]["cut"] = child["column"], child["cut"]


@inner_kernel
def _evidence(weight: float, total: float, target: Target) -> tuple[float, float]:
    """A leaf multiplies the likelihood by sqrt(cost) × exp(gain), its value integrated out."""
    ridge = target.noise_variance / target.leaf_variance
    inverse = 1 / (weight + ridge)
    return ridge * inverse, total**2 * inverse / (2 * target.noise_variance)


@inner_kernel
def _is(tree: Tree, at: int, kind: int) -> Any:
    left = tree[at]["left"]
    if kind == TWIG:
        return (left != 0) & (tree[left]["left"] == 0) & (tree[left + 1]["left"] == 0)
    return (left == 0) == (kind == LEAF)


@inner_kernel
def _count(tree: Tree, size: int, kind: int) -> int:
    count = 0
    for k in range(size):
        count += _is(tree, k, kind)
    return count


@inner_kernel
def _pick(tree: Tree, size: int, kind: int, rng: np.random.Generator) -> int:
    """A node of this kind, uniformly."""
    rank, at = int(rng.random() * _count(tree, size, kind)), 0
    for k in range(size):
        rank -= _is(tree, k, kind)
        at += rank >= 0
    return at
