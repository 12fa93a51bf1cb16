"""One tree at a time: its rows, its totals and its pruning. The root is node 0."""

from dataclasses import dataclass

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.trees.features import Features
from pyimpl.trees.grow import Rules, Target, grow
from pyimpl.trees.nodes import LEAF, Nodes, Trees, for_kernel, sum_predictions


@dataclass(frozen=True)
class SingleTree:
    """A tree, which predicts the value of a row's leaf."""

    nodes: Nodes

    @classmethod
    def grown(cls, features: Features, target: Target, rules: Rules, rows: Bools) -> "SingleTree":
        """The tree of these rows. It draws nothing, so `rules` must try every column."""
        return cls(grow(features, target, rules, rows[None], np.random.default_rng(0)).nodes)

    @property
    def is_leaf(self) -> Bools:
        return np.asarray(self.nodes["column"] == LEAF)

    def splits(self) -> list[tuple[int, int, int]]:
        """Each inner node with its left and right child, parents first."""
        parents = np.flatnonzero(~self.is_leaf)
        left = self.nodes["child"][parents]
        return list(zip(parents.tolist(), left.tolist(), (left + 1).tolist(), strict=True))

    def predict(self, X: Floats) -> Floats:
        return sum_predictions(Trees(self.nodes, np.zeros(1, np.int64)), for_kernel(X))

    def leaves(self, X: Floats) -> Ints:
        """The node in which each row ends."""
        return self.predicting(np.arange(len(self.nodes), dtype=float)).predict(X).astype(np.intp)

    def members(self, X: Floats) -> list[Ints]:
        """The rows that pass through each node."""
        leaves = self.leaves(X)
        members: list[Ints] = [np.flatnonzero(leaves == node) for node in range(len(self.nodes))]
        for parent, left, right in reversed(self.splits()):
            members[parent] = np.concatenate([members[left], members[right]])
        return members

    def predicting(self, values: Floats) -> "SingleTree":
        """The same splits, with `values[node]` in each leaf."""
        nodes = self.nodes.copy()
        nodes["value"][self.is_leaf] = values[self.is_leaf]
        return SingleTree(nodes)

    def totals(self, leaves: Ints, *terms: Floats) -> Floats:
        """For each of `terms`, its sum over the rows that pass through each node."""
        sums = np.column_stack([np.bincount(leaves, term, len(self.nodes)) for term in terms])
        for parent, left, right in reversed(self.splits()):
            sums[parent] = sums[left] + sums[right]
        return np.asarray(sums.T, dtype=float)

    def gains(self, fit: Floats) -> Floats:
        """By how much the `fit` of each node's children exceeds its own; 0 for a leaf."""
        gains, inner = np.zeros(len(self.nodes)), ~self.is_leaf
        left = self.nodes["child"][inner]
        gains[inner] = fit[left] + fit[left + 1] - fit[inner]
        return gains

    def complexity(self, gains: Floats, penalty: float = 0.0) -> Floats:
        """The gain per split that each node's branch is worth, to prune by cost and complexity.

        As in rpart, a branch counts its children's branches whole, or leaves out those that are
        worth less per split. Branches worth no more than `penalty` count for nothing.
        """
        worth, total, size = np.zeros((3, len(self.nodes))).tolist()
        for parent, *children in reversed(self.splits()):
            gain = gains[parent] + sum(total[child] for child in children)
            n_splits = 1 + sum(size[child] for child in children)
            for child in sorted(children, key=worth.__getitem__):
                if gain / n_splits > worth[child]:
                    gain, n_splits = gain - total[child], n_splits - size[child]
            if gain / n_splits > penalty:
                worth[parent], total[parent], size[parent] = gain / n_splits, gain, n_splits
        return np.array(worth)

    def pruned(self, keep: Bools, values: Floats) -> "SingleTree":
        """Only the splits to `keep` whose ancestors are all kept, with `values[node]` in leaves."""
        keep, reached = keep & ~self.is_leaf, np.arange(len(self.nodes)) == 0
        for parent, left, right in self.splits():
            reached[left] = reached[right] = reached[parent] and keep[parent]
        nodes = self.nodes.copy()
        nodes["child"] = (np.cumsum(reached) - 1)[nodes["child"]]
        nodes["column"][~keep], nodes["value"][~keep] = LEAF, values[~keep]
        return SingleTree(nodes[reached])
