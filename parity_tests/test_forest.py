"""`Forest` against ranger, through DML and on its own."""

import numpy as np
import pytest

import rbridge
from causal_parity.stages import equivalent
from parity_tests.cases import check, simulated
from pyimpl import DML
from pyimpl.learners import Forest
from pyimpl.learners.base import Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime
from rbridge.code import definitions
from rbridge.learners import twin

# ranger draws from the C++ library's distributions, which differ between platforms.
pytestmark = [
    pytest.mark.platform_dependent,
    pytest.mark.filterwarnings("ignore::rbridge.RWarning"),
]

N_TRAIN, N_SEEDS = 300, 16
OPTIONS = {
    "defaults": {},
    "mtry": {"mtry": 4, "min_node_size": 1},
    "mtry_ratio": {"mtry_ratio": 0.2, "min_node_size": 40},
    "min_bucket": {"min_bucket": 25},
    "max_depth": {"max_depth": 2},
    "subsample": {"bootstrap": False},
    "fraction": {"sample_fraction": 0.2},
}
# One seed's predictions of the rows held out, and how far each other seed's lie from them.
R_CODE = """
frame <- data.frame(X, y = {target}, w = weights)
task <- mlr3::as_task_{kind}(frame, target = "y")
task$set_col_roles("w", {roles})
set.seed(1)
predictions <- replicate({n_seeds} + 1, {{
  fitted <- {learner}$train(task, 1:{n_train})$predict(task, ({n_train} + 1):nrow(X))
  {column}
}})
reference <- predictions[, 1]
list(reference = reference, distances = sqrt(colMeans((predictions[, -1] - reference)^2)))
"""


def verdict(ours, theirs, binary, weighted=False):
    """Whether our forest lies as near to one of ranger's as ranger's other seeds do."""
    data = simulated(450)
    y, weights = data.d if binary else data.y, np.exp(1.5 * data.X[:, 0])
    code = R_CODE.format(
        target="factor(y)" if binary else "y",
        kind="classif" if binary else "regr",
        roles='"weights_learner"' if weighted else "character()",
        column='fitted$prob[, "1"]' if binary else "fitted$response",
        learner=twin(theirs, binary).code,
        n_seeds=N_SEEDS,
        n_train=N_TRAIN,
    )
    code = "\n".join([*definitions("learners/custom.R", code), code])
    arrays = {"X": data.X, "y": y, "weights": weights, "n_threads": 1}
    r = rbridge.evaluate(code, arrays, ["mlr3learners", "ranger"]).value
    rows = data.X[:N_TRAIN], y[:N_TRAIN], binary, weights[:N_TRAIN] if weighted else None
    distances = [
        np.sqrt(np.mean((ours.fit_predict(training, data.X[N_TRAIN:]) - r["reference"]) ** 2))
        for training in (Training(*rows, RStream.seeded(s), Runtime()) for s in range(N_SEEDS))
    ]
    unit = r["distances"].mean()
    return equivalent("distance", distances, r["distances"], unit=unit, least_margin=0.2).verdict


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("options", OPTIONS)
def test_options(options, binary):
    forest = Forest(n_trees=200, **OPTIONS[options])
    assert verdict(forest, forest, binary) == "agrees"


@pytest.mark.parametrize("bootstrap", [True, False])
def test_weights(bootstrap):
    forest = Forest(n_trees=200, bootstrap=bootstrap, sample_fraction=0.5)
    assert verdict(forest, forest, binary=False, weighted=True) == "agrees"


def test_another_mtry_differs():
    assert verdict(Forest(n_trees=200, mtry=4), Forest(n_trees=200), binary=False) == "differs"


def test_rangers_probability_trees_miss_the_best_split_under_min_bucket():
    """Once this fails, the twin can use them again."""
    code = """
        set.seed(2)
        x <- data.frame(a = 1:100)
        y <- as.numeric(x$a + 30 * rnorm(100) > 50)
        cut <- function(y, ...) ranger::treeInfo(ranger::ranger(
          x = x, y = y, num.trees = 1, max.depth = 1, replace = FALSE, sample.fraction = 1, ...
        ))$splitval[1]
        list(cuts = c(cut(factor(y), probability = TRUE), cut(y, min.bucket = 25),
                      cut(factor(y), probability = TRUE, min.bucket = 25)))"""
    assert list(rbridge.evaluate(code, packages=["ranger"]).value["cuts"]) == [57.5, 57.5, 75.5]


@pytest.mark.r("DoubleML", "mlr3learners", "ranger")
def test_binned_forest_in_dml():
    forest = Forest(n_trees=100, min_bucket=3, max_bins=128)
    estimator = DML(model="plr", outcome_learner=forest, treatment_learner=forest, n_folds=2)
    assert check(estimator, simulated(600)).level == "exact given the nuisances and statistical"
