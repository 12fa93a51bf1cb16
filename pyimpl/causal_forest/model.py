"""Growing a causal forest and the forests that centre it, and reading effects off it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.runtime import Runtime
from pyimpl.trees.features import rank_features
from pyimpl.trees.grow import NOTHING, Rules, Target
from pyimpl.trees.honest import HonestForest, Sampling
from pyimpl.trees.nodes import for_kernel

CENTRING_NODE_SIZE = 5
IMPORTANCE_DEPTH = 4
NO_VARIATION = 1e-10
WORTH_THREADS = 500_000  # cells of data times trees; threads slow a smaller forest down


@dataclass(frozen=True)
class ForestModel:
    """The effect at x is the slope of centred y on centred d, among the rows in x's leaves."""

    forest: HonestForest
    runtime: Runtime

    def predict(self, X: Floats) -> Floats:
        return self._solve(for_kernel(X), out_of_bag=False)[0]

    def predict_with_error(self, X: Floats, out_of_bag: bool = False) -> tuple[Floats, Floats]:
        """Effects, and their standard errors from the bootstrap of little bags."""
        X = for_kernel(X)
        effect, influence = self._solve(X, out_of_bag)
        between, noise, n_bags = self.forest.spread(X, influence, out_of_bag, self.runtime)
        return effect, np.sqrt(_positive_difference(_require_bags(between), noise, n_bags))

    def importance(self, n_columns: int) -> Floats:
        """Each column's share of the splits near the root, at a weight of 1 / depth²."""
        counts = self.forest.split_counts(n_columns, IMPORTANCE_DEPTH)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return np.average(shares, axis=0, weights=1 / np.arange(1, IMPORTANCE_DEPTH + 1) ** 2)

    def _solve(self, X: Floats, out_of_bag: bool) -> tuple[Floats, Floats]:
        """The slope, and the coefficients that give a leaf's influence on it from its means."""
        means = _require_bags(self.forest.means(X, out_of_bag, self.runtime))
        weight = means[:, 0]
        y, d, dy, dd = means[:, 1:].T / weight
        variation = dd - d**2
        if n_flat := np.count_nonzero(variation <= NO_VARIATION):
            raise InputError(
                f"The covariates determine the treatment around {n_flat:,} row(s), so the effect "
                "there is not identified. Keep to rows where the arms overlap, or leave out the "
                "covariates that give the treatment away."
            )
        effect = (dy - d * y) / variation
        intercept = y - effect * d
        # The score (D - d)(Y - intercept - effect D), multiplied out in 1, Y, D, DY and D².
        score = [d * intercept, -d, d * effect - intercept, np.ones(len(X)), -effect]
        return effect, np.column_stack(score) / (weight * variation)[:, None]


class Grower:
    """Grows honest forests on one data set, whose columns it ranks once."""

    def __init__(self, data: Data, sampling: Sampling, rules: Rules, runtime: Runtime) -> None:
        self.X, self.w = for_kernel(data.X), data.row_weights / data.row_weights.mean()
        self.weights = NOTHING if data.weights is None else self.w
        is_small = data.X.size * sampling.n_trees < WORTH_THREADS
        self.runtime = replace(runtime, n_jobs=1) if is_small else runtime
        self.features = rank_features(data.X, self.runtime)
        self.sampling, self.rules = sampling, rules

    def centre(self, values: Floats, seed: int, label: str) -> Floats:
        """Out-of-bag estimates of the mean of `values`, from an honest regression forest."""
        level = values.mean()
        n_trees = max(50, math.ceil(self.sampling.n_trees / 4))
        forest = self._grow(
            Target(for_kernel(values), weights=self.weights),
            [values - level],
            # As in grf, a pure node splits on: its leaves get smaller, and so more local.
            self.rules._replace(min_split=CENTRING_NODE_SIZE + 1, min_child=1, splits_pure=True),
            self.sampling._replace(n_trees=n_trees, bag_size=1, honesty_fraction=0.5),
            seed,
            label,
        )
        weight, total = _require_bags(forest.means(self.X, True, self.runtime)).T
        return np.asarray(np.clip(level + total / weight, values.min(), values.max()))

    def causal_forest(self, y: Floats, d: Floats, seed: int) -> ForestModel:
        """The forest of the centred outcome and treatment."""
        y = y - y.mean()
        target, terms = Target(y, d, self.weights), [y, d, d * y, d * d]
        forest = self._grow(target, terms, self.rules, self.sampling, seed, "Causal forest")
        return ForestModel(forest, replace(self.runtime, client=None))  # a client has no pickle

    def _grow(
        self,
        target: Target,
        terms: list[Floats],
        rules: Rules,
        sampling: Sampling,
        seed: int,
        label: str,
    ) -> HonestForest:
        weighted = np.column_stack([self.w, *(self.w * term for term in terms)])
        return HonestForest.grown(
            self.X, self.features, target, weighted, rules, sampling, seed, self.runtime, label
        )


def _require_bags(means: Floats) -> Floats:
    if n_rows := np.count_nonzero(np.isnan(means if means.ndim == 1 else means[:, 0])):
        raise InputError(
            f"{n_rows:,} row(s) were drawn by every bag of trees, so none can predict them. "
            "Raise n_trees."
        )
    return means


def _positive_difference(between: Floats, noise: Floats, n_bags: Floats) -> Floats:
    """`between - noise`, kept positive: its posterior mean under a flat prior above zero."""
    error = np.maximum(between, noise) * np.sqrt(2 / n_bags)
    z = np.divide(between - noise, error, out=np.zeros(len(error)), where=error > 0)
    hazard = math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))  # φ(z) / Φ(z)
    return np.asarray(error * (z + hazard))
