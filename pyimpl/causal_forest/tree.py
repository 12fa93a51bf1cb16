"""One honest causal tree (Athey and Imbens, 2016), whose leaves are subgroups to report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from pyimpl import inference
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.causal_forest import average, display
from pyimpl.causal_forest.forest import CausalForest
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.options import Clip, Count, Fraction, Range, Seed
from pyimpl.result import Text
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime
from pyimpl.trees.features import rank_features
from pyimpl.trees.grow import Rules, Target
from pyimpl.trees.single import SingleTree
from pyimpl.varying import VaryingResult, effect_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_FOLDS = 10
FEWEST_HONEST = 5  # units of each arm that a subgroup's interval rests on


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CausalTreeResult(VaryingResult):
    """`cate` is the average effect in the row's subgroup, estimated from the `honest` rows alone.

    `node_effects` has a row for each node of the tree, inner nodes too. `propensity` and
    `n_clipped` are those of the causal forest.
    """

    honest: Bools
    node_effects: pd.DataFrame
    propensity: Floats
    n_clipped: int

    def subgroups(self, level: float = 0.95) -> pd.DataFrame:
        """One row per leaf: its rule, size and average effect, with an interval."""
        rules = display.rules(self._model(), self.data)
        return self._nodes(level).loc[list(rules)].set_axis(pd.Index(rules.values(), name="rule"))

    def subgroup(self, frame: Any = None) -> "pd.Categorical":
        """The rule of each fitted row's subgroup, or of each row of `frame`."""
        rules = display.rules(self._model(), self.data)
        leaves = self._model().leaves(self.data.X if frame is None else self.data.encode(frame))
        return pd.Categorical.from_codes(
            pd.Index(rules).get_indexer(leaves), pd.Index(rules.values())
        )

    def text(self, level: float = 0.95) -> Text:
        """The tree as an outline."""
        return Text(display.outline(self._model(), self.data, self._nodes(level)))

    def plot(self, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """The tree as a diagram."""
        return display.diagram(self._model(), self.data, self._nodes(level), ax)

    def summary(self, level: float = 0.95) -> Text:
        heading = f"Average effects in subgroups, with {100 * level:g}% intervals:"
        return Text(f"{super().summary(level)}\n\n{heading}\n{self.text(level)}")

    def _nodes(self, level: float) -> pd.DataFrame:
        estimate, std_error = self.node_effects[["estimate", "std_error"]].to_numpy().T
        return self.node_effects[["n_obs", "n_honest"]].join(
            effect_table(estimate, std_error, level)
        )

    def _predict_with_error(self, X: Floats) -> tuple[Floats, Floats | None]:
        found = self.node_effects.iloc[self._model().leaves(X)]
        return found["estimate"].to_numpy(), found["std_error"].to_numpy()


class CausalTree(Estimator[CausalTreeResult]):
    """Subgroups chosen on one part of the rows, and their effects estimated on the other.

    A causal forest first removes the confounding, and gives the overall average effect.

    max_depth: the most splits above a subgroup.
    min_node_size: the fewest splitting rows of each arm in a subgroup.
    honesty_fraction: the share of rows, or of clusters, that choose the splits.
    prune: keep only the splits that cross-validation supports.
    n_trees, clip: those of the causal forest. As there, `fit` takes a known `propensity`.
    """

    max_depth: Annotated[int, Range(1, 10)] = 4
    min_node_size: Count = 25
    honesty_fraction: Fraction = 0.5
    prune: bool = True
    n_trees: Annotated[int, Range(50)] = 500
    clip: Clip = 0.01
    seed: Seed = 0

    def _forest(self) -> CausalForest:
        """For the ATE, which is what each subgroup reports and so decides what is clipped."""
        return CausalForest(n_trees=self.n_trees, clip=self.clip, seed=self.seed)

    def _honours(self) -> set[Feature]:
        return {"weights", "clusters"}

    def _check(self, data: Data, propensity: Any = None, outcome_mean: Any = None) -> None:
        self._forest().check(data, propensity=propensity, outcome_mean=outcome_mean)
        folds = self._folds(data)
        if folds.max() < 1 or _fewest_units(data, folds < 0) < FEWEST_HONEST:
            raise InputError(
                f"CausalTree needs 2 rows (or clusters) to choose splits, and {FEWEST_HONEST} "
                "of each arm among the others. Use more data or another honesty_fraction."
            )

    def _fit(
        self, data: Data, runtime: Runtime, propensity: Any = None, outcome_mean: Any = None
    ) -> CausalTreeResult:
        forest = self._forest()._fit(data, runtime, propensity, outcome_mean)
        folds, w = self._folds(data), data.row_weights / data.row_weights.mean()
        honest = folds < 0
        y, d = data.y - forest.outcome_mean, data.d - forest.propensity
        tree = self._choose(data, Target(y, d, w), folds, runtime)

        # Undo the splits that leave too few honest rows. This looks at no outcome.
        members = tree.members(data.X)
        keep = np.zeros(len(members), bool)
        for parent, *children in tree.splits():
            sides = (members[child][honest[members[child]]] for child in children)
            keep[parent] = min(_fewest_units(data, rows) for rows in sides) >= FEWEST_HONEST
        tree = tree.pruned(keep, np.zeros(len(keep)))

        scores, figures = average.scores(data, forest.out_of_bag, self.clip), []
        for everyone in tree.members(data.X):
            rows = everyone[honest[everyone]]
            effect, variance = average.mean(scores[rows], w[rows], data.clusters[rows])
            figures.append((len(everyone), len(rows), effect, np.sqrt(variance)))
        nodes = pd.DataFrame(figures, columns=["n_obs", "n_honest", "estimate", "std_error"])
        own = nodes.iloc[tree.leaves(data.X)]
        overall = average.average_effect(data, forest.out_of_bag, self.estimand, self.clip)
        return CausalTreeResult(
            estimator=self,
            data=data,
            estimate=overall[0],
            std_error=overall[1],
            cautions=forest.cautions,
            cate=own["estimate"].to_numpy(),
            cate_std_error=own["std_error"].to_numpy(),
            model=tree.predicting(nodes["estimate"].to_numpy()),
            honest=honest,
            node_effects=nodes,
            propensity=forest.propensity,
            n_clipped=forest.n_clipped,
        )

    def _folds(self, data: Data) -> Ints:
        """Each splitting row's fold of the cross-validation, and -1 for an honest row."""
        place = RStream.seeded(self.seed).permutation(data.units.max() + 1)
        folds = np.where(place < round(self.honesty_fraction * len(place)), place % N_FOLDS, -1)
        return folds[data.units]

    def _choose(self, data: Data, target: Target, folds: Ints, runtime: Runtime) -> SingleTree:
        """Grow a tree on the splitting rows, and prune it by the held-out loss (y - τ d)²."""
        y, d, w = target
        features = rank_features(data.X, runtime)
        size = self.min_node_size
        rules = Rules(0, 4 * size, size, max_depth=self.max_depth)

        def grow(rows: Bools) -> tuple[SingleTree, Floats, Floats]:
            """A tree, the complexity of each branch, and the effect in each node."""
            tree = SingleTree.grown(features, target, rules, rows)
            dy, dd = tree.totals(tree.leaves(data.X[rows]), (w * d * y)[rows], (w * d * d)[rows])
            return tree, tree.complexity(tree.gains(dy**2 / dd)) / w[rows].sum(), dy / dd

        tree, complexity, effects = grow(folds >= 0)
        if not self.prune or not complexity.any():
            return tree
        # One penalty for each subtree, from the root alone to the whole tree.
        steps = np.unique(complexity)[::-1]
        penalties = np.append(np.inf, np.sqrt(steps[:-1] * steps[1:]))
        trials = []
        for fold in np.unique(folds[folds >= 0]):
            held = np.flatnonzero(folds == fold)
            trials.append((held, data.X[held], *grow((folds >= 0) & (folds != fold))))

        def losses(penalty: float) -> Floats:
            by_row = np.zeros(data.n_obs)
            for held, X, trial, worth, values in trials:
                tau = trial.pruned(worth > penalty, values).predict(X)
                by_row[held] = w[held] * (y[held] - tau * d[held]) ** 2
            return by_row

        # The smallest subtree whose loss is within a standard error of the least.
        least = min(map(losses, penalties), key=np.sum)
        for penalty in penalties:
            excess = losses(penalty) - least
            if excess.sum() <= np.sqrt(inference.variance(excess, data.clusters)):
                break
        return tree.pruned(complexity > penalty, effects)


def _fewest_units(data: Data, rows: Bools | Ints) -> int:
    """The number of units in the arm that has fewer among these rows."""
    unit, treated = data.units[rows], data.d[rows] == 1
    return min(len(np.unique(unit[treated])), len(np.unique(unit[~treated])))
