"""The stages of `CausalForest`."""

from collections.abc import Iterator

import numpy as np

from causal_parity.stages import GIVEN, Stage, exact
from causal_parity.trial import Figure, Trial, effect_figures, reseeded
from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.causal_forest import CausalForest, CausalForestResult
from rbridge.wrappers.grf import CLUSTER_DEFECT

ROW_MARGIN = 0.1


def causal_forest(trial: Trial[CausalForest, CausalForestResult]) -> Iterator[Stage]:
    estimator, r = trial.estimator, trial.r
    yield exact("rows", trial.python.n_obs, len(r.cate))
    yield from average_given_predictions(estimator, r)

    # Each path's distance from one more fit of grf's: ours may be no farther than grf's own.
    reference = trial.fit_r(reseeded(estimator, -1))

    def figures(result: CausalForestResult) -> dict[str, Figure]:
        assert result.cate_std_error is not None
        sizes = {
            "distance of outcome means": _size(result.outcome_mean - reference.outcome_mean),
            "distance of propensities": _size(result.propensity - reference.propensity),
            "distance of row effects": _size(result.cate - reference.cate),
            "row standard errors": _size(result.cate_std_error),
        }
        rows = {name: Figure(size, size, ROW_MARGIN) for name, size in sizes.items()}
        return rows | effect_figures(result)

    yield from trial.statistical(figures)


def average_given_predictions(estimator: CausalForest, r: CausalForestResult) -> Iterator[Stage]:
    """Our average effect of grf's predictions, against grf's."""
    data = r.data
    estimate, std_error = estimator.average_effect(data, r.out_of_bag)

    def by_r_rule() -> float:
        shares = data.row_weights * data.target(estimator.estimand)
        _, spread = inference.solve_linear_score(-np.ones(data.n_obs), r.cate, shares)
        ignored = inference.variance(spread, data.clusters) - inference.variance(spread)
        return float(np.sqrt(std_error**2 - ignored))

    yield exact("estimate given the forests", estimate, r.estimate, level=GIVEN, scale=r.std_error)
    yield exact(
        "standard error given the forests",
        std_error,
        r.std_error,
        level=GIVEN,
        by_r_rule=None if estimator.estimand == "ATE" else by_r_rule,
        defect=CLUSTER_DEFECT,
    )


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
