import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import rbridge
from causal_parity import stages
from parity_tests.cases import LALONDE, PENSION, check, lalonde, pension, simulated, tied
from pyimpl import (
    AIPW,
    DML,
    IPW,
    TMLE,
    Data,
    DifferenceInMeans,
    DoubleSelection,
    KernelRegression,
    PlugIn,
    double_selection,
    sandwich,
)
from pyimpl.learners import Forest, Lasso, Linear, Logit, Sieve, Smoother
from rbridge.wrappers.weighting import ipw_by_equations

ESTIMANDS = ["ATE", "ATT", "ATC"]
DESIGNS = {
    "plain": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "firm"},
    "both": {"weights": "w", "cluster": "year"},
}
AWKWARD = ["x1 + x4 + I(1 - x4) + I(0 * x1 + 0.1)", "I(x1 + 1e9) + I(x2 / 1e9) + region", []]
PARAMETRIC = {"outcome_learner": Linear(), "treatment_learner": Logit()}


def check_any(estimator, data):
    """WeightIt's variance has noise near 1e-8 that varies by processor. `compare` explains it only
    where R's exact derivatives agree."""
    return check(estimator, data, "agrees or explained" if type(estimator) is IPW else "agrees")


def psid():
    return lalonde(controls="psid1")


@pytest.mark.parametrize("design", DESIGNS)
def test_difference_in_means(design):
    check(DifferenceInMeans(), simulated(**DESIGNS[design]))
    check(DifferenceInMeans(), lalonde())


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.platform_dependent
def test_ipw(design):
    for estimand in [*ESTIMANDS, "ATO"]:
        estimator, data = IPW(estimand=estimand), simulated(**DESIGNS[design])
        comparison = check_any(estimator, data)
        assert "WeightIt" in comparison.r.source
        call = ipw_by_equations(estimator, data)
        exact = rbridge.evaluate(call.code, call.arrays, call.packages).value
        covariances = comparison.python.covariance, exact["covariance"]
        assert stages.exact("covariance", *covariances).verdict == "agrees"


@pytest.mark.parametrize("options", [{"normalize": False}, {"clip": 0.2}])
@pytest.mark.parametrize("method", [IPW, AIPW])
def test_clipped_or_not_normalised(method, options):
    for estimand in ESTIMANDS:
        for design in ("plain", "both"):
            result = check(
                method(estimand=estimand, **options), simulated(**DESIGNS[design])
            ).python
            assert (result.n_clipped > 0) == ("clip" in options)


@pytest.mark.parametrize("estimator", [IPW(), AIPW(), TMLE(**PARAMETRIC)], ids=repr)
@pytest.mark.platform_dependent
def test_real_data(estimator):
    check_any(estimator, lalonde())
    check_any(estimator.replace(estimand="ATT"), psid())


def test_a_logit_on_which_glm_diverges():
    squares = " + I(age^2) + I(educ^2) + I(re75^2)"
    data = lalonde(controls="psid1", covariates=" + ".join(LALONDE) + squares)
    for estimator in [IPW(estimand="ATT"), AIPW(estimand="ATT")]:
        assert check(estimator, data).python.cautions == ()


@pytest.mark.platform_dependent
def test_weightits_rounding_is_told_from_a_fault(monkeypatch):
    monkeypatch.setattr(stages, "TOLERANCE", 1e-12)
    assert check(IPW(estimand="ATC"), psid(), "explained").stage == "standard error"


@pytest.mark.platform_dependent
def test_ipw_on_the_401k_data():
    check_any(IPW(), pension())


@pytest.mark.parametrize("degree", [None, 3])
@pytest.mark.platform_dependent
def test_sieve(degree):
    data = simulated(900, treatment="success", outcome="dose", covariates=["x1", "x2", "x4"])
    result = check_any(IPW(treatment_learner=Sieve(degree=degree)), data).python
    assert result.estimate != pytest.approx(IPW().fit(data).estimate)


@pytest.mark.platform_dependent
def test_a_known_propensity():
    frame = simulated().frame.assign(e=lambda rows: 1 / (1 + np.exp(-rows.x1)))
    data = Data(frame, **simulated().roles())
    for estimator in [IPW(), IPW(estimand="ATT", clip=0.2), AIPW(), TMLE(outcome_learner=Linear())]:
        check_any(estimator.replace(propensity="e"), data)


@pytest.mark.parametrize("outcome", ["y", "success"])
def test_aipw_is_psweights(outcome):
    own = {"treatment_covariates": ["x1"], "outcome_covariates": "x1 + x2 + I(x2^2)"}
    for options in [{}, own]:
        assert "PSweight" in check(AIPW(**options), simulated(outcome=outcome)).r.source


@pytest.mark.parametrize("design", DESIGNS)
def test_aipw_and_g_computation(design):
    for estimand in ESTIMANDS:
        for outcome, learner in [("y", Linear()), ("success", Logit())]:
            data = simulated(150, outcome=outcome, **DESIGNS[design])
            check(AIPW(estimand=estimand), data)
            check(PlugIn(estimand=estimand, outcome_learner=learner), data)


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_unnormalised_aipw_is_doublemls_estimate_without_splitting(estimand):
    learners = {"outcome_learner": Linear(), "treatment_learner": Logit()}
    theirs = rbridge.fit(DML(estimand=estimand, n_folds=1, clip=0, **learners), simulated())
    ours = AIPW(estimand=estimand, normalize=False).fit(simulated())
    assert ours.estimate == pytest.approx(theirs.estimate, rel=1e-8)


@pytest.mark.parametrize("covariates", AWKWARD, ids=["collinear", "scales", "none"])
@pytest.mark.platform_dependent
def test_awkward_columns(covariates):
    for estimator in [IPW(), AIPW(), TMLE(**PARAMETRIC), *[DoubleSelection()] * bool(covariates)]:
        check_any(estimator, simulated(covariates=covariates))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("outcome", "learner"), [("y", Linear()), ("success", Logit())])
def test_tmle(outcome, learner, weights, weighted):
    for estimand in ESTIMANDS:
        estimator = TMLE(
            estimand=estimand, outcome_learner=learner, treatment_learner=Logit(), weighted=weighted
        )
        check(estimator, simulated(150, outcome=outcome, weights=weights))


def test_tmle_risk_ratio():
    estimator = TMLE(outcome_learner=Logit(), treatment_learner=Logit())
    comparison = check(estimator, simulated(outcome="success"))
    ours, theirs = comparison.python.ratios().loc["risk ratio"], comparison.r.r_output
    assert np.log(ours.estimate) == pytest.approx(theirs["log_risk_ratio"]["log.psi"].item())
    assert ours.std_error**2 == pytest.approx(theirs["log_risk_ratio"]["var.log.psi"].item())


def test_tmle_with_clusters():
    frame = simulated().frame.assign(even=np.arange(300) // 10)
    check(TMLE(**PARAMETRIC), Data(frame, **simulated().roles() | {"cluster": "even"}))
    check(TMLE(estimand="ATT", **PARAMETRIC), simulated(cluster="firm"))
    check(TMLE(**PARAMETRIC), simulated(cluster="firm"), "explained")


@pytest.mark.parametrize("design", ["plain", "both"])
def test_cross_fitting_with_an_exact_learner(design):
    estimator = AIPW(outcome_learner=Lasso(), treatment_learner=Lasso(), n_folds=3, seed=4)
    check(estimator, simulated(**DESIGNS[design]))


@pytest.mark.platform_dependent
def test_scikit_learns_predictions_are_handed_over():
    check_any(IPW(treatment_learner=KNeighborsClassifier(30)), simulated())
    check(TMLE(outcome_learner=KNeighborsRegressor(), treatment_learner=Logit()), simulated())
    check(PlugIn(outcome_learner=KNeighborsRegressor()), simulated())


@pytest.mark.platform_dependent
def test_forests():
    forest = Forest(n_trees=100)
    check(
        TMLE(estimand="ATE", outcome_learner=Linear(), treatment_learner=forest, n_folds=2),
        simulated(),
    )
    check(PlugIn(estimand="ATT", outcome_learner=forest, n_folds=2), simulated())


def sparse(n, p, seed):
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2
    effects = 1 / np.arange(1, p + 1) ** 1.5
    d = 2 * X @ effects + rng.normal(size=n)
    return Data.from_arrays(d + 2 * X @ effects[::-1] + rng.normal(size=n) * X[:, 3], d, X)


@pytest.mark.parametrize(("n", "p"), [(70, 90), (400, 40), (50, 4)])
def test_double_selection(n, p):
    assert 0 < len(check(DoubleSelection(), sparse(n, p, 0)).python.selected) < n / 2


def test_double_selection_without_cross_products(monkeypatch):
    monkeypatch.setattr(double_selection, "SMALL_GRAM", 0)
    check(DoubleSelection(), sparse(40, 45, 1))


def test_double_selection_options():
    data = sparse(100, 30, 0)
    assert "x15" in check(DoubleSelection(keep=["x15"]), data).python.selected
    assert len(check(DoubleSelection(penalty_scale=0.3), data).python.selected) > 8
    assert check(DoubleSelection(), simulated(covariates=["z2", "w"])).python.selected == []


def test_double_selection_on_the_401k_data():
    # hdm's figures on the unscaled columns.
    result = check(DoubleSelection(), pension()).python
    assert (result.estimate, result.std_error) == pytest.approx((5901.35189, 1525.22999))
    result = check(DoubleSelection(), pension(covariates=f"({' + '.join(PENSION)})^2")).python
    assert (result.estimate, result.std_error) == pytest.approx((7017.51267, 1395.74995))


@pytest.mark.parametrize("on", ["covariates", "propensity"])
@pytest.mark.parametrize("bias_adjust", [True, False])
def test_kernel_regression_at_a_fixed_bandwidth(on, bias_adjust):
    for estimand in ESTIMANDS:
        estimator = KernelRegression(
            estimand=estimand, on=on, bandwidth=0.6, bias_adjust=bias_adjust
        )
        check(estimator, simulated())
    check(estimator, tied(cluster="firm"))


def test_kernel_regression_with_propensities_that_round_to_zero():
    check(KernelRegression(on="propensity", bandwidth=0.3), psid())


@pytest.mark.platform_dependent
@pytest.mark.parametrize("on", ["covariates", "propensity"])
def test_kernel_regression_with_cross_validation(on):
    check(KernelRegression(on=on), simulated(covariates=["x1", "x2", "x3"]))


def test_robinsons_estimator():
    smoother = Smoother(bandwidth=0.5)
    check(DML(model="plr", outcome_learner=smoother, treatment_learner=smoother), simulated())


@pytest.mark.platform_dependent
def test_a_variance_that_ignores_the_logit_differs(monkeypatch):
    monkeypatch.setattr(sandwich, "through_model", lambda *arguments: 0.0)
    assert check(IPW(), simulated(), "differs").stage == "standard error"
