"""Lasso, Boosting, ProjectionPursuit and Stack against their twins, through DML."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import rbridge
from parity_tests.cases import check, lalonde, simulated
from pyimpl import DML, Data
from pyimpl.learners import Boosting, Lasso, Linear, Logit, ProjectionPursuit, Stack, Tree
from rbridge.code import from_r, to_r
from rbridge.learners import glmnet, twin, xgboost
from tests.learning import fit

pytestmark = pytest.mark.filterwarnings(
    "ignore::rbridge.RWarning", "ignore::pyimpl.EstimationWarning"
)


def dml(learner, **options):
    return DML(**{"outcome_learner": learner, "treatment_learner": learner, "n_folds": 2} | options)


def correlated(n_rows, n_columns):
    random = np.random.RandomState(0)
    X = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_rows, 1))
    d = X[:, 0] + random.logistic(size=n_rows) > 0
    return Data.from_arrays(d + X[:, :4].sum(axis=1) + random.normal(size=n_rows), d, X)


LASSO_DATA = {
    "plain": simulated,
    "psid": lambda: lalonde(controls="psid2"),
    "weights": lambda: simulated(weights="w"),
    "one_column": lambda: simulated(covariates=["x1"]),
    "rare_and_constant": lambda: simulated(covariates="x1 + I(x2 > 2.2) + I(0 * x1) + region"),
    "wide": lambda: correlated(100, 120),
    "very_wide": lambda: correlated(120, 510),
}


@pytest.mark.parametrize("data", LASSO_DATA)
def test_lasso(data):
    assert check(dml(Lasso(penalty="lambda.min")), LASSO_DATA[data]()).level == "exact"


def test_a_pooled_lasso_draws_the_same_inner_folds():
    assert check(dml(Lasso(), pool_arms=True), simulated(outcome="success")).level == "exact"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.5, "n_folds": 4},
        {"l1_ratio": 0},
        {"penalty": 0.03},
        {"n_penalties": 20, "min_ratio": 0.05},
    ],
    ids=["defaults", "elastic_net", "ridge", "fixed_penalty", "short_path"],
)
def test_lasso_options(options):
    assert check(dml(Lasso(**options), model="plr", seed=7), correlated(200, 15)).level == "exact"


@pytest.mark.platform_dependent
@pytest.mark.parametrize("weights", [None, "w"])
def test_boosting_with_fixed_rounds_grows_the_same_trees(weights):
    options = {"learning_rate": 0.3, "max_depth": 3, "l1": 0.2, "min_split_loss": 0.1}
    learner = Boosting(n_rounds=10, subsample=1, colsample_bynode=1, max_bins=64, **options)
    comparison = check(dml(learner), simulated(weights=weights), n_seeds=2)
    for name, predictions in comparison.python.predictions.items():
        assert predictions == pytest.approx(comparison.r.predictions[name], abs=1e-5)


@pytest.mark.platform_dependent
@pytest.mark.parametrize(("weights", "undersmooth"), [(None, True), ("w", False)])
def test_boosting_that_stops_early_with_missing_covariates(weights, undersmooth):
    frame = simulated().frame.copy()
    frame.loc[::7, "x2"] = np.nan
    roles = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x2", "x3"], "weights": weights}
    learner = Boosting(learning_rate=0.3, n_folds=2, patience=10, undersmooth=undersmooth)
    check(dml(learner, model="plr"), Data(frame, **roles, missing="keep"))


@pytest.mark.r("DoubleML", "xgboost", "nnls")
@pytest.mark.parametrize("n_rows", [40_000, 80_000], ids=["two_inner_folds", "one"])
def test_boosting_on_large_data(n_rows):
    """Few inner folds are held out, and the blend must follow the deeper trees, which lead."""
    learner = Boosting(max_rounds=10, learning_rate=0.3, subsample=1, colsample_bynode=1)
    estimator, data = dml(learner, model="plr", treatment_learner=Linear()), correlated(n_rows, 4)
    ours, theirs = estimator.fit(data), rbridge.fit(estimator, data, n_jobs=1)
    shallow = estimator.replace(outcome_learner=learner.replace(max_depth=3)).fit(data)
    error = ours.nuisance_error["outcome"]
    assert theirs.nuisance_error["outcome"] == pytest.approx(error, rel=0.002)
    assert shallow.nuisance_error["outcome"] > 1.03 * error


def assert_same_predictions(estimator, data):
    ours, theirs = estimator.fit(data), rbridge.fit(estimator, data, n_jobs=1)
    for name, predictions in ours.predictions.items():
        assert predictions == pytest.approx(theirs.predictions[name], abs=1e-8)


@pytest.mark.parametrize("data", ["plain", "weights", "one_column", "rare_and_constant", "wide"])
def test_projection_pursuit_takes_the_same_steps(data):
    assert_same_predictions(dml(ProjectionPursuit(n_folds=2, max_terms=3)), LASSO_DATA[data]())


def test_projection_pursuit_tries_its_starts_on_a_sample_of_many_rows():
    learner = ProjectionPursuit(n_folds=3, max_terms=1)
    estimator = dml(learner, treatment_learner=Logit(), model="plr", n_folds=1)
    assert_same_predictions(estimator, correlated(6200, 5))


@pytest.mark.parametrize("undersmooth", [False, True])
def test_a_stack_without_random_members_has_the_same_shares(undersmooth):
    members = [Linear(), Logit(), Tree(), ProjectionPursuit(max_terms=1)]
    stack = Stack(learners=members, n_folds=2, undersmooth=undersmooth)
    assert_same_predictions(dml(stack, model="plr"), simulated(weights="w"))


@pytest.mark.r("DoubleML", "rpart", "nnls")
def test_a_stack_on_large_data_holds_out_the_same_few_folds():
    stack = Stack(learners=[Linear(), Logit(), Tree(), ProjectionPursuit(max_terms=1)])
    assert_same_predictions(dml(stack, model="plr"), correlated(24_000, 5))


@pytest.mark.platform_dependent
def test_the_default_stack():
    check(dml(Stack(n_folds=2), treatment_learner=Logit(), model="plr"), correlated(300, 20))


def test_a_stack_has_a_twin_only_if_every_member_has():
    assert twin(Stack(learners=[Linear(), Ridge()]), binary=False) is None


@pytest.mark.parametrize(
    ("module", "learner"),
    [
        (glmnet, Lasso(penalty=0.1, l1_ratio=0.5, n_folds=4, n_penalties=9, min_ratio=0.1)),
        (xgboost, Boosting(n_rounds=9, max_depth=0, l1=1, l2=2, min_split_loss=3, max_bins=9)),
    ],
    ids=["glmnet", "xgboost"],
)
def test_arguments_read_both_ways(module, learner):
    assert type(learner)(**from_r(module.ARGUMENTS, to_r(module.ARGUMENTS, learner))) == learner


@pytest.mark.platform_dependent
def test_the_defaults_of_mlr3s_xgboost_translate():
    data = simulated(60)
    code = """
    learner <- mlr3::lrn("regr.xgboost")
    task <- mlr3::as_task_regr(data.frame(X, y), target = "y")
    learner$train(task)$predict_newdata(data.frame(X + 0.1))$response"""
    packages = ["mlr3learners", "xgboost"]
    theirs = rbridge.evaluate(code, {"X": data.X, "y": data.y}, packages).value
    learner = Boosting(**from_r(xgboost.ARGUMENTS, xgboost.R_DEFAULTS))
    assert fit(learner, data.X, data.y).predict(data.X + 0.1) == pytest.approx(theirs, abs=1e-5)
