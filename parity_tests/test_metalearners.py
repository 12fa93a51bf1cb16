"""The meta-learners' stages against the R packages that have them."""

import numpy as np
import pytest

import rbridge
from parity_tests.cases import simulated
from pyimpl import DML, DRLearner, IPWLearner, RLearner, SLearner, TLearner, XLearner
from pyimpl.learners import Linear, Logit

PARAMETRIC = {"outcome_learner": Linear(), "treatment_learner": Logit()}
LINEAR_STAGE = {"final_learner": Linear(), "modifiers": ["x1", "x4"]}


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.filterwarnings("ignore:non-integer")
def test_the_average_effect_is_that_of_doubleml(estimand, weights):
    data, options = simulated(weights=weights), PARAMETRIC | {"estimand": estimand, "seed": 7}
    r = rbridge.fit(DML(stratify=True, convention="python", **options), data, n_jobs=1)
    for estimator in (
        TLearner(**options),
        XLearner(final_learner=Linear(), **options),
        DRLearner(**options | LINEAR_STAGE),
        RLearner(**options | LINEAR_STAGE),
    ):
        ours = estimator.fit(data)
        close([ours.estimate, ours.std_error], [r.estimate, r.std_error])


STAGES = """
frame <- data.frame(y, d, X)
out_of_fold <- function(formula, rows = TRUE, family = gaussian, at = frame) {
  values <- numeric(length(y))
  for (k in unique(folds)) {
    fit <- glm(formula, family, frame[folds != k & rows, ])
    values[folds == k] <- predict(fit, at[folds == k, ], type = "response")
  }
  values
}
outcome <- y ~ X1 + X2 + X3 + X4
e <- pmin(pmax(out_of_fold(update(outcome, d ~ .), family = binomial), 0.01), 0.99)
m <- out_of_fold(outcome)
m0 <- out_of_fold(outcome, d == 0)
m1 <- out_of_fold(outcome, d == 1)
frame$imputed <- ifelse(d == 1, y - m0, m1 - y)
imputed <- update(outcome, imputed ~ .)
joint <- function(arm) out_of_fold(update(outcome, . ~ . + d), at = transform(frame, d = arm))
line <- function(signal, w = NULL) {
  fit <- estimatr::lm_robust(signal ~ X[, c(1, 4)], weights = w, se_type = "HC3")
  list(table = cbind(coef(fit), fit$std.error, fit$p.value), f = fit$fstatistic[1])
}
list(
  s = joint(1) - joint(0), t = m1 - m0,
  x = e * out_of_fold(imputed, d == 0) + (1 - e) * out_of_fold(imputed, d == 1),
  ipw = line((y - mean(y)) * (d - e) / (e * (1 - e))),
  dr = line(m1 - m0 + d * (y - m1) / e - (1 - d) * (y - m0) / (1 - e)),
  r = line((y - m) / (d - e), (d - e)^2)
)"""


def test_each_learner_against_glm_and_estimatr():
    data = simulated()
    folds = np.arange(data.n_obs) % 5
    arrays = {"y": data.y, "d": data.d, "X": data.X, "folds": folds}
    r = rbridge.evaluate(STAGES, arrays, ["estimatr"]).value
    for name, estimator in {
        "s": SLearner(**PARAMETRIC),
        "t": TLearner(**PARAMETRIC),
        "x": XLearner(final_learner=Linear(), **PARAMETRIC),
    }.items():
        close(estimator.fit(data, folds=folds).cate, r[name])
    for name, estimator in {
        "ipw": IPWLearner(treatment_learner=Logit(), **LINEAR_STAGE),
        "dr": DRLearner(**PARAMETRIC | LINEAR_STAGE),
        "r": RLearner(**PARAMETRIC | LINEAR_STAGE),
    }.items():
        result = estimator.fit(data, folds=folds)
        close(result.effect_coefficients()[["estimate", "std_error", "p_value"]], r[name]["table"])
        close(result.heterogeneity_test().statistic, r[name]["f"])
