"""A matching's balance table, through R's `MatchBalance`."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from pyimpl.diagnostics.inputs import Draws
from pyimpl.errors import EstimationWarning
from pyimpl.matching.result import MatchingResult
from pyimpl.options import Seed, conform
from rbridge.call import evaluate
from rbridge.code import Code, set_seed, template

COLUMNS = [
    *("mean_treated", "mean_control", "std_diff", "std_diff_pooled", "var_ratio", "t_p_value"),
    *("eqq_mean", "eqq_median", "eqq_max", "ecdf_mean", "ecdf_median", "ks", "ks_p_value"),
]
WEIGHTS = (
    "MatchBalance reads weights as counts of rows, and ignores them in its eQQ and KS columns."
)


def balance(
    result: MatchingResult,
    covariates: str | Sequence[Hashable] | None = None,
    *,
    n_bootstrap: int = 0,
    seed: Seed = 0,
    timeout: float | None = None,
) -> pd.DataFrame:
    """`result.balance()`, by R. After matching, R's `std_diff_pooled` repeats `std_diff`."""
    data, n_bootstrap = result.data, conform(n_bootstrap, Draws, "n_bootstrap")
    design = data if covariates is None else data.design(covariates)
    treated, control, weights = result.sets.pairs_by_arm(data.d == 1)
    arrays: dict[str, Any] = {"d": data.d, "X": design.X, "weights": weights}
    arrays |= {"treated": treated + 1, "control": control + 1}
    if data.weights is not None:
        arrays["row_weights"] = data.weights
        warnings.warn(WEIGHTS, EstimationWarning, stacklevel=2)
    code = template(
        "wrappers/matching_balance.R",
        seed=set_seed(conform(seed, Seed, "seed")),
        weights=None if data.weights is None else Code("row_weights"),
        n_bootstrap=n_bootstrap,
        ks=n_bootstrap > 0,
    )
    values = evaluate(code, arrays, ["Matching"], timeout=timeout).value
    index = pd.MultiIndex.from_product(
        [["before", "after"], design.names], names=["sample", "covariate"]
    )
    table = pd.DataFrame(values, index=index, columns=COLUMNS)
    return table if n_bootstrap else table.drop(columns="ks_p_value")
