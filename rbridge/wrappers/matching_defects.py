"""Where R's Matching package is wrong, and whether a fit is exposed to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.arrays import Bools, Ints
from pyimpl.data import Data
from pyimpl.matching.estimator import Matching

IN_MATCHES = {
    "scale": "R's one-pass variance and fixed tolerances distort a column that is tiny, or far "
    "from zero for its spread.",
    "singular": "R replaces the Mahalanobis metric with inverse variances when columns are "
    "collinear.",
    "near_exact": "R's exact matching joins values that differ by less than the tie tolerance.",
    "weighted_caliper": "R's calipers shrink as the weights grow.",
}
IN_ESTIMATE = {
    "regression": "R's bias regression is singular or ill-conditioned here, so its result depends "
    "on the units and origins of the columns.",
    "unadjusted": "R does not adjust for bias with random ties, without replacement, within "
    "groups, or with fewer matched rows than columns.",
}
IN_STD_ERROR = {
    "dropped": "R's standard error counts each unmatched row as one with an effect of 0.",
    "isolated": "R's standard error gives no variance to a row that has too few neighbours of its "
    "own arm within the calipers, exact columns and restrictions.",
    "whole_arm": "R's standard error counts a row twice when variance_matches uses up its arm, "
    "and so depends on the outcome's origin.",
    "cancellation": "R's one-pass variance loses its digits on an outcome so far from zero.",
    "weights": "R's standard error mixes frequency and sampling weights, and changes with their "
    "scale.",
    "paired": "R has no Abadie-Imbens standard error here, and its paired one treats all pairs as "
    "independent.",
    "population": "R's Matchby has only the population variance.",
    "single": "R reports a standard error although one row cannot show a variance.",
}
DEFECTS = IN_MATCHES | IN_ESTIMATE | IN_STD_ERROR


def has_abadie_imbens(estimator: Matching) -> bool:
    """Whether R computes that standard error for these options."""
    return estimator.keeps_ties and (not estimator.by or estimator.estimand == "ATT")


def defects(
    estimator: Matching, data: Data, supported: Bools, matched: Ints, faults: Mapping[str, Any]
) -> list[str]:
    """The keys of the `DEFECTS` that may touch a fit. `faults` are those seen in R."""
    weights = data.row_weights
    is_weighted, is_full = bool((weights != 1).any()), has_abadie_imbens(estimator)
    is_robust = is_full and estimator.variance_matches > 0
    arms = (2 * estimator.groups(data) + data.d.astype(int))[supported]
    others = np.bincount(arms, weights[supported])[arms] - weights[supported]
    layout = estimator.layout(data)
    cells = [arms, *data.X[supported][:, layout.exact_columns].T]
    in_cell = pd.Series(weights[supported]).groupby(cells).transform("sum") - weights[supported]
    is_thin = estimator.exact and in_cell.min() < estimator.variance_matches
    is_restricted = supported[estimator.restrictions(data)[0]].all(axis=0).any()
    bias = estimator.bias_covariates
    width = len(layout.names if bias is None else data.design(bias).names)
    adjusts = estimator.keeps_ties and not estimator.by and weights[matched].sum() >= width
    are_disjoint = not estimator.replacement and estimator.n_matches == 1
    exposed = {name: bool(seen.item()) for name, seen in faults.items()} | {
        "weighted_caliper": is_weighted and estimator.caliper is not None,
        "regression": adjusts and faults["regression"].item(),
        "unadjusted": estimator.bias_adjust and not adjusts,
        "dropped": is_full and len(matched) < (data.target(estimator.estimand) & supported).sum(),
        "isolated": is_robust and (estimator.caliper or is_restricted or is_thin),
        "whole_arm": is_robust
        and data.weights is None
        and others.min() < estimator.variance_matches,
        "cancellation": is_robust and np.abs(data.y).max() > 1e3 * data.y.std(),
        "weights": is_weighted,
        "paired": not is_full
        and not (are_disjoint and estimator.population and estimator.estimand != "ATE"),
        "population": is_full and estimator.by and not estimator.population,
        "single": len(matched) < 2 or np.bincount(data.d[supported].astype(int)).min() < 2,
    }
    return [name for name in DEFECTS if exposed[name]]
