"""The causal forest of Athey, Tibshirani and Wager (2019), with grf's defaults."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from pyimpl import balancing
from pyimpl.arrays import Floats
from pyimpl.causal_forest import average
from pyimpl.causal_forest.average import Predictions
from pyimpl.causal_forest.model import Grower
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature, require_per_row
from pyimpl.options import Clip, Count, Fraction, Range, Seed
from pyimpl.result import figure
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime
from pyimpl.trees.grow import Rules, require_feasible
from pyimpl.trees.honest import Sampling
from pyimpl.varying import VaryingResult


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CausalForestResult(VaryingResult):
    """`outcome_mean` and `propensity` centred the forest; like `cate`, they are out of bag.

    `importance` is each covariate's share of the splits near the roots.
    """

    outcome_mean: Floats
    propensity: Floats
    importance: "pd.Series[float]"
    n_clipped: int

    @classmethod
    def build(
        cls,
        estimator: "CausalForest",
        data: Data,
        propensity: Floats,
        importance: Floats,
        **rest: Any,
    ) -> Self:
        """Label a fit, and say what there is to doubt."""
        low, high = estimator.propensity_bounds()
        n_clipped = int(np.count_nonzero((propensity < low) | (propensity > high)))
        cautions = []
        if n_clipped:
            cautions.append(
                f"The propensity of {n_clipped:,} row(s) was clipped to [{low:g}, {high:g}]: "
                "the arms overlap poorly there, and the average effect may be biased."
            )
        if not importance.any():
            cautions.append(
                "No tree found a split, so the effects cannot vary. The data have too few rows "
                "for min_node_size, or a constant outcome or covariates."
            )
        return cls(
            estimator=estimator,
            data=data,
            propensity=propensity,
            importance=pd.Series(importance, index=list(data.names)),
            n_clipped=n_clipped,
            cautions=tuple(cautions),
            **rest,
        )

    @property
    def out_of_bag(self) -> Predictions:
        """All that the average effect is computed from."""
        return Predictions(self.outcome_mean, self.propensity, self.cate)

    def _predict_with_error(self, X: Floats) -> tuple[Floats, Floats | None]:
        effect, std_error = self._model().predict_with_error(X)
        return effect, std_error

    def _facts(self) -> dict[str, str]:
        quartiles = ", ".join(figure(q, 4) for q in np.quantile(self.cate, [0.25, 0.5, 0.75]))
        leading = self.importance.nlargest(5)
        return super()._facts() | {
            "Quartiles of the row effects": quartiles,
            "Most split on": ", ".join(f"{name} ({share:.0%})" for name, share in leading.items()),
        }


class CausalForest(Estimator[CausalForestResult]):
    """An honest, locally centred forest of treatment effects. Its twin in R is grf.

    n_trees: how many trees. Each of the two centring forests has a quarter as many, at least 50.
    sample_fraction: the share of rows, or of clusters, that a tree draws; at most a half.
    honesty_fraction: the share of those that choose its splits. The others fill its leaves.
    mtry: the mean number of columns tried at a node. Default: the root of their number, plus 20.
    min_node_size: the fewest splitting rows of each arm in a child.
    alpha: a child's least share of its parent's variation in the treatment.
    bag_size: trees that share a half-sample, to estimate variances.
    clip: the average effect keeps propensities this far from a 0 or 1 that it would divide by.

    `fit` also takes `propensity` and `outcome_mean`, one number or one per row, in place of the
    centring forests: for one, the known chance of treatment in an experiment.
    """

    n_trees: Annotated[int, Range(50)] = 2000
    sample_fraction: Fraction = 0.5
    honesty_fraction: Fraction = 0.5
    mtry: Count | None = None
    min_node_size: Count = 5
    alpha: Annotated[float, Range(0, 0.25)] = 0.05
    bag_size: Annotated[int, Range(2)] = 2
    clip: Clip = 0.01
    seed: Seed = 0

    def columns_tried(self, n_columns: int) -> int:
        """The `mtry` in force with so many columns."""
        return min(self.mtry or math.ceil(math.sqrt(n_columns) + 20), n_columns)

    def propensity_bounds(self) -> tuple[float, float]:
        """The range to which the average effect clips propensities."""
        return balancing.propensity_bounds(self.estimand, self.clip)

    def average_effect(self, data: Data, predictions: Predictions) -> tuple[float, float]:
        """The estimate and standard error that any forest's predictions imply."""
        return average.average_effect(data, predictions, self.estimand, self.clip)

    def _validate(self) -> None:
        if self.sample_fraction > 0.5:
            raise InputError(
                "CausalForest: sample_fraction must be at most 0.5, since variances come from "
                f"half-samples; got {self.sample_fraction}."
            )
        if 2 * self.bag_size > self.n_trees:
            raise InputError("CausalForest: variances need several bags. Lower bag_size.")

    def _honours(self) -> set[Feature]:
        return {"weights", "clusters"}

    def _check(self, data: Data, propensity: Any = None, outcome_mean: Any = None) -> None:
        if not data.names:
            raise InputError("Trees need a covariate to split on. Give Data some covariates.")
        require_feasible(self.n_trees, data.n_obs)
        n_units = data.units.max() + 1
        drawn = int(n_units * self.sample_fraction)
        if math.ceil(drawn * self.honesty_fraction) >= drawn:
            raise InputError(
                f"{n_units} {'clusters' if data.cluster_names else 'rows'} are too few: a tree "
                f"draws {drawn}, and needs some to split and others to fill its leaves."
            )
        require_per_row(data, outcome_mean, "outcome_mean")

    def _fit(
        self, data: Data, runtime: Runtime, propensity: Any = None, outcome_mean: Any = None
    ) -> CausalForestResult:
        sampling = Sampling(
            data.units, self.n_trees, self.bag_size, self.sample_fraction, self.honesty_fraction
        )
        rules = Rules(
            n_tried=self.columns_tried(len(data.names)),
            min_split=4 * self.min_node_size,
            min_child=self.min_node_size,
            min_share=self.alpha,
            poisson=True,
            midpoint=False,
        )
        grower, stream = Grower(data, sampling, rules, runtime), RStream.seeded(self.seed)
        seeds = [stream.seed() for _ in range(3)]
        if (m := require_per_row(data, outcome_mean, "outcome_mean")) is None:
            m = grower.centre(data.y, seeds[0], "Centring the outcome")
        if (e := propensity) is None:
            e = grower.centre(data.d, seeds[1], "Centring the treatment")
        model = grower.causal_forest(data.y - m, data.d - e, seeds[2])
        cate, cate_std_error = model.predict_with_error(grower.X, out_of_bag=True)

        estimate, std_error = self.average_effect(data, Predictions(m, e, cate))
        return CausalForestResult.build(
            self,
            data,
            cate=cate,
            outcome_mean=m,
            propensity=e,
            importance=model.importance(len(data.names)),
            estimate=estimate,
            std_error=std_error,
            cate_std_error=cate_std_error,
            model=model,
        )
