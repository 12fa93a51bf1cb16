import numpy as np
import pytest

import rbridge
from parity_tests.cases import check, lalonde, pension, simulated, tied
from pyimpl import OLS, sandwich

DATA = {"401k": pension, "nsw": lalonde, "psid": lambda: lalonde(controls="psid1"), "tied": tied}
MODELS = [{"interact": False}, {}, {"estimand": "ATT"}, {"estimand": "ATC", "population": False}]


@pytest.mark.parametrize("variance", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("data", DATA)
def test_variances(data, variance):
    for model in MODELS:
        check(OLS(variance=variance, **model), DATA[data]())


@pytest.mark.parametrize("variance", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_weights(variance):
    for model in MODELS:
        check(OLS(variance=variance, **model), simulated(weights="w"))


@pytest.mark.parametrize("variance", ["HC0", "HC1", "HC2"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["firm", "year"])
def test_clusters(cluster, weights, variance):
    for model in MODELS:
        check(OLS(variance=variance, **model), simulated(cluster=cluster, weights=weights))


@pytest.mark.parametrize("weights", [None, "w"])
def test_cluster_fixed_effects(weights):
    data = simulated(covariates="x1 + factor(year)", cluster="year", weights=weights)
    check(OLS(interact=False), data)


@pytest.mark.parametrize(
    ("covariates", "collinear"),
    [
        ("x1 + x4 + I(1 - x4) + x2", ["I(1 - x4)", "d:I(1 - x4)"]),
        ("I(0 * x1 + 0.1) + x2", ["I(0 * x1 + 0.1)", "d:I(0 * x1 + 0.1)"]),
        ("I(x1 + 1e9) + I(x2 / 1e9) + region", []),
        ("x1 + I(x1 > 2.2)", ["d:I(x1 > 2.2)"]),
        ([], []),
    ],
)
def test_awkward_columns(covariates, collinear):
    comparison = check(OLS(), simulated(covariates=covariates))
    assert comparison.python.collinear == comparison.r.collinear == collinear


# Van Zeebroeck (2024), tables 7.3 and 7.5. Each estimate is printed to four significant digits.
PENSION = "inc + age + I(age^2) + marr + fsize"
LALONDE = "age + I(age^2) + educ + black + hisp + nodeg + re75"
THESIS = {
    "participation": (lambda: pension("p401", PENSION), {"interact": False}, 12430, 1366),
    "eligibility": (lambda: pension("e401", PENSION), {"interact": False}, 5236, 1253),
    "full": (lambda: lalonde("nsw_lalonde", "psid1", LALONDE), {}, -11960, 2426),
    "unemployed": (lambda: lalonde("nsw_lalonde", "psid2", LALONDE), {}, -1496, 988),
    "att": (lambda: lalonde("nsw_dw", "psid1", f"{LALONDE} + re74"), {"estimand": "ATT"}, 161, 869),
}


@pytest.mark.parametrize("panel", THESIS)
def test_thesis_cells(panel):
    data, model, estimate, std_error = THESIS[panel]
    result = check(OLS(variance="classical", population=False, **model), data()).python
    assert round(float(f"{result.estimate:.4g}")) == estimate
    assert std_error in (round(result.std_error), int(result.std_error))


def test_a_wrong_variance_factor_differs(monkeypatch):
    right = sandwich.contributions
    monkeypatch.setattr(sandwich, "contributions", lambda *a: right(*a) * (300 / 299) ** 0.5)
    assert check(OLS(), simulated(), "differs").stage == "standard error"


ROWS_AND_TEST = """
frame <- data.frame(y, d, X)
fit <- estimatr::lm_robust(y ~ d * ., frame, weights = w, se_type = "%s", clusters = %s)
slopes <- grep(":", names(coef(fit)))
rows <- cbind(1, X[1:5, ])
terms <- c(2, slopes)
list(
  effects = c(rows %%*%% coef(fit)[terms]),
  errors = sqrt(rowSums(rows %%*%% fit$vcov[terms, terms] * rows)),
  wald = sum(coef(fit)[slopes] * solve(fit$vcov[slopes, slopes], coef(fit)[slopes])),
  anova = unlist(anova(lm(y ~ ., frame, weights = w), lm(y ~ d * ., frame, weights = w))[2, 5:6])
)"""


@pytest.mark.parametrize(
    ("variance", "in_r", "cluster"),
    [("classical", "classical", None), ("HC2", "HC2", None), ("HC2", "CR2", "firm")],
)
def test_row_effects_and_the_joint_test(variance, in_r, cluster):
    data, estimator = simulated(weights="w", cluster=cluster), OLS(variance=variance)
    arrays = {"y": data.y, "d": data.d, "X": data.X, "w": data.weights}
    code = ROWS_AND_TEST % (in_r, "firm" if cluster else "NULL")
    r = rbridge.evaluate(code, arrays | {"firm": data.column("firm")}, ["estimatr"]).value
    hotelling = (30 - 4) / (30 - 1) if cluster else 1
    for result in (estimator.fit(data), rbridge.fit(estimator, data)):
        rows, test = result.effects(data.frame[:5]), result.heterogeneity_test()
        np.testing.assert_allclose(rows.estimate, r["effects"], rtol=1e-8)
        np.testing.assert_allclose(rows.std_error, r["errors"], rtol=1e-8)
        np.testing.assert_allclose(test.statistic, hotelling * r["wald"] / 4, rtol=1e-8)
        if variance == "classical":
            np.testing.assert_allclose([test.statistic, test.p_value], r["anova"], rtol=1e-8)
