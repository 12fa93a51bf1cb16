"""The analyses of row effects against grf's, given grf's own forest."""

import numpy as np
import pandas as pd
import pytest

import rbridge
from parity_tests.cases import simulated
from pyimpl import CausalForest
from pyimpl.causal_forest import CausalForestResult

ANALYSES = """
set.seed(1)
forest <- grf::causal_forest(X, y, d, num.trees = 200, seed = 1, num.threads = 1, %s)
rank <- function(priority, target) {
  fit <- grf::rank_average_treatment_effect(forest, priority, target, R = 400)
  list(area = c(fit$estimate, fit$std.err), curve = fit$TOC$estimate, errors = fit$TOC$std.err)
}
list(
  cate = c(forest$predictions), outcome_mean = forest$Y.hat, propensity = forest$W.hat,
  projection = grf::best_linear_projection(forest, X[, 1:3])[, ],
  calibration = grf::test_calibration(forest)[, ],
  groups = sapply(0:3, function(k) grf::average_treatment_effect(forest, subset = X[, 3] == k)),
  x1 = list(AUTOC = rank(X[, 1], "AUTOC"), QINI = rank(X[, 1], "QINI")),
  x3 = list(AUTOC = rank(X[, 3], "AUTOC"), QINI = rank(X[, 3], "QINI"))
)"""


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_analyses_of_a_forest(weights, cluster):
    data = simulated(n=1000, weights=weights, cluster=cluster)
    arrays = {"y": data.y, "d": data.d, "X": data.X, "w": data.column("w")}
    roles = f"sample.weights = {weights or 'NULL'}, clusters = {cluster or 'NULL'}"
    r = rbridge.evaluate(ANALYSES % roles, arrays | {"firm": data.column("firm")}, ["grf"]).value
    result = CausalForestResult(
        estimator=CausalForest(),
        data=data,
        estimate=0.0,
        std_error=1.0,
        importance=pd.Series(),
        n_clipped=0,
        **{name: r[name] for name in ("cate", "outcome_mean", "propensity")},
    )

    # With clusters grf counts degrees of freedom by rows, and we by clusters.
    figures = ["estimate", "std_error", "statistic", "p_value"][: 3 if cluster else 4]
    projection = result.best_linear_projection(["x1", "x2", "x3"])
    close(projection[figures], r["projection"][:, : len(figures)])
    close(result.calibration()[figures], r["calibration"][:, : len(figures)])
    close(result.group_effects("x3")[["estimate", "std_error"]], r["groups"].T)

    for priority in ("x1", "x3"):  # x3 has ties
        for target, theirs in r[priority].items():
            ours = result.rank_weighted_effect(priority, target=target)
            close(ours.estimate, theirs["area"][0])
            close(ours.curve.estimate, theirs["curve"])
            # grf's come from 400 half-samples, so each has a relative error of 3.5%.
            np.testing.assert_allclose(ours.std_error, theirs["area"][1], 0.15)
            np.testing.assert_allclose(ours.curve.std_error, theirs["errors"], 0.15, 1e-12)
