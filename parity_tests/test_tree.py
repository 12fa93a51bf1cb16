"""`Tree` against rpart, through DML."""

import numpy as np
import pytest

import rbridge
from causal_parity.stages import exact
from parity_tests.cases import check, lalonde, pension, simulated, tied
from pyimpl import DML
from pyimpl.learners import Logit, Tree
from pyimpl.learners.base import Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

pytestmark = pytest.mark.filterwarnings(
    "ignore::rbridge.RWarning", "ignore::pyimpl.EstimationWarning"
)

DATA = {
    "simulated": simulated,
    "tied": tied,
    "psid": lambda: lalonde(controls="psid2"),
    "401k": lambda: pension().subset(np.arange(0, 9915, 8)),
}
OPTIONS = {
    "cp": {"cp": 0.001},
    "min_split": {"min_split": 50, "cp": 0},
    "min_bucket": {"min_bucket": 3},
    "max_depth": {"max_depth": 2},
}


def dml(tree, **options):
    return DML(outcome_learner=tree, treatment_learner=tree, n_folds=2, **options)


@pytest.mark.parametrize("data", DATA)
def test_regression_trees(data):
    estimator = dml(Tree()).replace(treatment_learner=Logit())
    assert check(estimator, DATA[data]()).level == "exact"


@pytest.mark.parametrize("options", OPTIONS)
def test_options(options):
    estimator = dml(Tree(**OPTIONS[options]), model="plr")
    assert check(estimator, simulated(200, treatment="dose")).level == "exact"


@pytest.mark.parametrize("data", DATA)
def test_classification_trees(data):
    """No two splits tie on these data, so `compare`'s statistical level can be bettered."""
    estimator, data = dml(Tree()), DATA[data]()
    ours, theirs = estimator.fit(data, n_jobs=1), rbridge.fit(estimator, data, n_jobs=1)
    for name, predictions in theirs.predictions.items():
        assert exact(name, ours.predictions[name], predictions).verdict == "agrees"
    assert ours.estimate == pytest.approx(theirs.estimate, rel=1e-8)


@pytest.mark.parametrize("binary", [False, True])
def test_weights(binary):
    data = simulated(weights="w")
    y = data.d if binary else data.y
    code = f"""
        fit <- rpart::rpart(y ~ X, weights = w, method = "{"class" if binary else "anova"}")
        list(fitted = predict(fit){"[, 2]" * binary})"""
    r = rbridge.evaluate(code, {"X": data.X, "y": y, "w": data.weights}, ["rpart"]).value
    training = Training(data.X, y, binary, data.weights, RStream.seeded(0), Runtime())
    assert Tree().fit_predict(training, data.X) == pytest.approx(r["fitted"], rel=1e-8)
