"""One pruned tree with rpart's defaults."""

from typing import Annotated

import numpy as np

from pyimpl.learners.base import FlexibleLearner, Predictor, Training
from pyimpl.options import Count, Range, Share
from pyimpl.trees.criteria import TIE
from pyimpl.trees.features import rank_features
from pyimpl.trees.grow import NOTHING, Rules, Target
from pyimpl.trees.nodes import for_kernel
from pyimpl.trees.single import SingleTree

ROUNDING = 1e-14


class Tree(FlexibleLearner):
    """A classification or regression tree (Breiman et al., 1984). Its twin in R is rpart.

    cp: a split must mend this share of the root's error: its sum of squares, or the weight that
        it misclassifies.
    min_split: the fewest rows in a node that splits. Default: 20, or three times `min_bucket`.
    min_bucket: the fewest rows in a leaf. Default: a third of `min_split`.
    max_depth: the most splits above a leaf.
    """

    cp: Share = 0.01
    min_split: Count | None = None
    min_bucket: Count | None = None
    max_depth: Annotated[int, Range(1, 30)] = 30

    def sizes(self) -> tuple[int, int]:
        """The `min_split` and `min_bucket` in force."""
        min_split = self.min_split or (3 * self.min_bucket if self.min_bucket else 20)
        return min_split, self.min_bucket or max(1, round(min_split / 3))

    def fit(self, training: Training) -> Predictor:
        X, y = for_kernel(training.X), for_kernel(training.y)
        w = np.ones(len(y)) if training.weights is None else training.weights
        mean = np.average(y, weights=w)
        squares = w @ (y - mean) ** 2
        error = min(w @ y, w @ (1 - y)) if training.binary else squares
        penalty = TIE * max(self.cp, ROUNDING) * float(error)

        # No branch can mend more than its node's error, which is at most twice its sum of squares.
        hopeless = penalty / 2 if training.binary else penalty
        min_split, min_bucket = self.sizes()
        rules = Rules(0, min_split, min_bucket, max_depth=self.max_depth, min_squares=hopeless)
        target = Target(y, weights=NOTHING if training.weights is None else for_kernel(w))
        features = rank_features(training.X, training.runtime)
        tree = SingleTree.grown(features, target, rules, np.ones(len(y), bool))

        weight, total, centred = tree.totals(tree.leaves(X), w, w * y, w * (y - mean))
        explained = tree.gains(centred**2 / weight)
        gains = tree.gains(np.maximum(total, weight - total)) if training.binary else explained
        gains[explained <= ROUNDING * squares] = -np.inf  # rpart does not look past such a split
        tree = tree.pruned(tree.complexity(gains, penalty) > 0, total / weight)

        # rpart sends a row that lies on a cut to the right.
        cuts = tree.nodes["value"]
        np.nextafter(cuts, -np.inf, out=cuts, where=~tree.is_leaf)
        return tree
