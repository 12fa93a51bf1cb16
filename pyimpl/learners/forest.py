"""A random forest with ranger's defaults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.learners.base import FlexibleLearner, Predictor, Training
from pyimpl.options import Count, Range, Share
from pyimpl.runtime import Runtime
from pyimpl.trees.draws import bootstrap
from pyimpl.trees.features import rank_features
from pyimpl.trees.grow import UNLIMITED, Rules, Target, batches, grow, require_feasible
from pyimpl.trees.nodes import Trees, for_kernel, sum_predictions

STORED_BYTES = 2**30
PENDING_PREDICTIONS = 2**23


class Forest(FlexibleLearner):
    """Breiman's random forest, for a mean or a probability. Its twin in R is ranger.

    n_trees: how many trees.
    mtry: columns tried at each node. Default: the root of their number, rounded down.
    mtry_ratio: the same as a share of the columns, rounded up.
    min_node_size: a node with no more rows is not split. Default: 5, or 10 for a probability.
    min_bucket: the fewest rows in a leaf.
    max_depth: the most splits above a leaf.
    bootstrap: whether each tree draws its rows with replacement. Weights are chances to be drawn.
    sample_fraction: the share of rows drawn. Default: 1, or 0.632 without replacement.
    max_bins: cut each column between at most so many bins, which is faster on large data.
    """

    n_trees: Count = 500
    mtry: Count | None = None
    mtry_ratio: Share | None = None
    min_node_size: Count | None = None
    min_bucket: Count = 1
    max_depth: Count | None = None
    bootstrap: bool = True
    sample_fraction: Share | None = None
    max_bins: Annotated[int, Range(2)] | None = None

    def _validate(self) -> None:
        if self.mtry is not None and self.mtry_ratio is not None:
            raise InputError("Forest: mtry and mtry_ratio say the same thing. Give one of them.")
        if self.sample_fraction == 0:
            raise InputError("Forest: sample_fraction must be above 0, or a tree has no rows.")

    def check_columns(self, n_columns: int) -> None:
        """Refuse an `mtry` that the data cannot meet, as ranger does."""
        if self.mtry is not None and self.mtry > n_columns:
            raise InputError(
                f"Forest: mtry={self.mtry} is more than the {n_columns} column(s) to split on. "
                "Lower it, or give mtry_ratio."
            )

    def columns_tried(self, n_columns: int) -> int:
        """The `mtry` in force with so many columns."""
        if self.mtry_ratio is not None:
            return min(max(1, math.ceil(self.mtry_ratio * n_columns)), n_columns)
        return self.mtry or math.isqrt(n_columns)

    def node_size(self, binary: bool) -> int:
        """The `min_node_size` in force."""
        return self.min_node_size or (10 if binary else 5)

    def fraction(self) -> float:
        """The `sample_fraction` in force."""
        return self.sample_fraction or (1.0 if self.bootstrap else 0.632)

    def fit(self, training: Training) -> Predictor:
        plan = _Plan(self, training)
        first = plan.grow(plan.batches[0])
        if first.nodes.nbytes * len(plan.batches) > STORED_BYTES:
            return plan
        return _Grown([first, *plan.runtime.map(plan.grow, plan.batches[1:])], plan.runtime)

    def fit_predict(self, training: Training, X: Floats) -> Floats:
        return _Plan(self, training).predict(X)


class _Plan:
    """A forest that stores no trees: it grows the same ones for each prediction."""

    def __init__(self, forest: Forest, training: Training) -> None:
        n_rows, n_columns = training.X.shape
        forest.check_columns(n_columns)
        require_feasible(forest.n_trees, n_rows)
        self.forest, self.runtime = forest, training.runtime
        self.features = rank_features(training.X, training.runtime, forest.max_bins)
        self.target = Target(for_kernel(training.y))
        self.weights = training.weights
        self.rules = Rules(
            n_tried=forest.columns_tried(n_columns),
            min_split=forest.node_size(training.binary) + 1,
            min_child=forest.min_bucket,
            max_depth=forest.max_depth or UNLIMITED,
        )
        self.seed = training.stream.seed()
        self.batches = batches(forest.n_trees, n_rows)

    def grow(self, batch: range) -> Trees:
        random = np.random.default_rng([self.seed, batch.start])
        return grow(self.features, self.target, self.rules, self._draw(random, len(batch)), random)

    def predict(self, X: Floats) -> Floats:
        return _average(lambda k: self.grow(self.batches[k]), len(self.batches), X, self.runtime)

    def _draw(self, random: np.random.Generator, n_trees: int) -> Ints | Bools:
        """How often each tree draws each row."""
        n_rows = len(self.target.y)
        size = max(1, int(self.forest.fraction() * n_rows))
        if self.forest.bootstrap:
            return bootstrap(n_trees, n_rows, size, self.weights, random)
        # The first rows to arrive, when each comes at the rate of its weight.
        with np.errstate(divide="ignore"):
            times = random.standard_exponential((n_trees, n_rows))
            times /= 1 if self.weights is None else self.weights
        return np.isfinite(times) & (times <= np.partition(times, size - 1)[:, [size - 1]])


@dataclass(frozen=True)
class _Grown:
    batches: list[Trees]
    runtime: Runtime

    def predict(self, X: Floats) -> Floats:
        return _average(self.batches.__getitem__, len(self.batches), X, self.runtime)


def _average(batch: Callable[[int], Trees], n_batches: int, X: Floats, runtime: Runtime) -> Floats:
    """The mean prediction of all trees, summed in one order on any number of threads."""
    X = for_kernel(X)

    def predict(k: int) -> tuple[Floats, int]:
        trees = batch(k)
        return sum_predictions(trees, X), len(trees.roots)

    total, n_trees = np.zeros(len(X)), 0
    at_once = max(4 * runtime.n_jobs, PENDING_PREDICTIONS // max(len(X), 1))
    for start in range(0, n_batches, at_once):
        for part, size in runtime.map(predict, range(n_batches)[start : start + at_once]):
            total += part
            n_trees += size
    return total / n_trees
