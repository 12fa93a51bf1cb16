"""A causal tree in words and as a diagram."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyimpl import plotting
from pyimpl.data import Data
from pyimpl.result import figure
from pyimpl.trees.single import SingleTree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROOT = "all rows"


def rules(tree: SingleTree, data: Data) -> dict[int, str]:
    """Each leaf's conditions, from left to right. A tighter bound replaces an earlier one."""
    conditions = _conditions(tree, data)
    paths: dict[int, dict[tuple[int, int], str]] = {0: {}}
    for parent, *children in tree.splits():
        for side, child in enumerate(children):
            paths[child] = paths[parent] | {(tree.nodes[parent]["column"], side): conditions[child]}
    leaves = [node for node, _ in _walk(tree) if tree.is_leaf[node]]
    return {leaf: " and ".join(paths[leaf].values()) or ROOT for leaf in leaves}


def outline(tree: SingleTree, data: Data, effects: pd.DataFrame) -> str:
    """A line for each node, indented by its depth."""
    conditions = _conditions(tree, data)
    return "\n".join(
        f"{'    ' * depth}{conditions[node]}: {_describe(effects, node, ' ')}"
        for node, depth in _walk(tree)
    )


def diagram(tree: SingleTree, data: Data, effects: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """A box for each node: the root on the left, and the subgroups below one another."""
    conditions, depths = _conditions(tree, data), dict(_walk(tree))
    heights = {leaf: -float(k) for k, leaf in enumerate(rules(tree, data))}
    n_leaves, n_levels = len(heights), max(depths.values()) + 1
    ax = plotting.axes(ax, size=(2.8 * n_levels, 0.9 * n_leaves + 0.5))
    for parent, left, right in reversed(tree.splits()):
        heights[parent] = (heights[left] + heights[right]) / 2
        across = depths[parent] + np.array([0, 0.5, 0.5, 1])
        for child in (left, right):
            ax.plot(across, np.repeat([heights[parent], heights[child]], 2), color="0.6", lw=1)
    for node, depth in depths.items():
        label = plotting.literal(conditions[node]) + "\n" + _describe(effects, node, "\n")
        fill = "#dce9f5" if tree.is_leaf[node] else "white"
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": "0.4"}
        ax.text(depth, heights[node], label, ha="center", va="center", fontsize=9, bbox=box)
    ax.set(xlim=(-0.5, n_levels - 0.5), ylim=(0.5 - n_leaves, 0.5))
    ax.set_axis_off()
    return ax


def _walk(tree: SingleTree, node: int = 0, depth: int = 0) -> list[tuple[int, int]]:
    """Each node with its depth, in the order of an outline."""
    left = int(tree.nodes[node]["child"])
    children = () if tree.is_leaf[node] else (left, left + 1)
    return [(node, depth), *(step for child in children for step in _walk(tree, child, depth + 1))]


def _conditions(tree: SingleTree, data: Data) -> dict[int, str]:
    """What sends a row from its parent to each node."""
    conditions = {0: ROOT}
    for parent, left, right in tree.splits():
        column, cut = tree.nodes[parent]["column"], float(tree.nodes[parent]["value"])
        name, values = data.names[column], data.X[:, column]
        if np.isin(values, (0, 1)).all():
            conditions[left], conditions[right] = f"{name} = 0", f"{name} = 1"
            continue
        # The fewest digits with which the printed rule still sorts the rows as the tree does.
        spellings = (
            np.format_float_positional(cut, digits, fractional=False, trim="-")
            for digits in range(3, 18)
        )
        shown = next(s for s in spellings if np.array_equal(values <= float(s), values <= cut))
        conditions[left], conditions[right] = f"{name} <= {shown}", f"{name} > {shown}"
    return conditions


def _describe(effects: pd.DataFrame, node: int, separator: str) -> str:
    row = effects.iloc[node]
    estimate, low, high = (_rounded(row[name]) for name in ("estimate", "conf_low", "conf_high"))
    return f"{estimate} [{low}, {high}]{separator}({int(row['n_obs']):,} rows)"


def _rounded(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else figure(value, 3)
