import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBRegressor

from parity_tests.cases import simulated
from pyimpl import DML, Data, InputError
from pyimpl.learners import Logit
from pyimpl.learners.scikit import as_learner
from tests.learning import fit

ALPHAS = {"alpha": [0.1, 30, 3000]}


def plr(learner, data, **options):
    estimator = DML(model="plr", outcome_learner=learner, treatment_learner=Logit(), n_folds=3)
    return estimator.fit(data, **options)


def test_a_search_sees_only_the_training_rows_of_its_fold():
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        def __init__(self, level=0):
            self.level = level

        def fit(self, X, y):
            seen.append(set(X[:, 0]))
            return self

        def predict(self, X):
            seen.append(set(X[:, 0]))
            return np.full(len(X), self.level)

    rows = np.arange(60)
    data = Data.from_arrays(np.sin(rows), rows % 2, rows[:, None])
    folds = plr(GridSearchCV(Spy(), {"level": [0, 1]}, cv=2), data, n_jobs=1).folds[0]
    # Each fold fits and scores two levels on two splits, refits, and predicts.
    assert len(seen) == 3 * 10
    for k in range(3):
        *tuning, predicted = seen[10 * k : 10 * k + 10]
        assert set().union(*tuning) == set(folds.train(k))
        assert predicted == set(folds.test(k))


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_search_equals_one_run_by_hand_on_each_fold(weights):
    data, search = simulated(weights=weights), GridSearchCV(Ridge(), ALPHAS, cv=3)
    result = plr(search, data)
    assert not hasattr(search, "best_estimator_")
    for k in range(3):
        train, test = result.folds[0].train(k), result.folds[0].test(k)
        given = {"sample_weight": data.weights[train]} if weights else {}
        expected = search.fit(data.X[train], data.y[train], **given).predict(data.X[test])
        assert result.predictions["outcome"][test].ravel() == pytest.approx(expected)


def test_a_tuned_classifier_gives_probabilities():
    search = GridSearchCV(LogisticRegression(), {"C": [1e-6, 1e6]}, scoring="neg_log_loss", cv=2)
    data = simulated()
    tuned, plain = (fit(as_learner(one), data.X, data.d, binary=True) for one in (search, Logit()))
    assert tuned.predict(data.X) == pytest.approx(plain.predict(data.X), abs=1e-3)


@pytest.mark.parametrize(
    "search",
    [
        RandomizedSearchCV(
            RandomForestRegressor(3),
            {"max_depth": range(1, 9)},
            n_iter=2,
            cv=KFold(2, shuffle=True),
        ),
        GridSearchCV(Pipeline([("last", Ridge())]), {"last": [RandomForestRegressor(3)]}, cv=2),
    ],
    ids=["random", "candidates"],
)
def test_an_unseeded_search_follows_the_seed_of_the_fit(search):
    assert plr(search, simulated(), n_jobs=1).estimate == plr(search, simulated()).estimate


def test_a_booster_inside_a_search_keeps_to_its_threads():
    search, data = GridSearchCV(XGBRegressor(), {"n_estimators": [2]}, cv=2), simulated()
    assert fit(as_learner(search), data.X, data.y).model.best_estimator_.n_jobs == 1


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Ridge(), False),
        (make_pipeline(StandardScaler(), Ridge()), False),
        (make_pipeline("passthrough", StandardScaler(), SimpleImputer(), Ridge()), True),
        (make_pipeline(StandardScaler(), HistGradientBoostingRegressor()), True),
        (GridSearchCV(make_pipeline(SimpleImputer(), Ridge()), {}), True),
        (GridSearchCV(Ridge(), ALPHAS), False),
    ],
)
def test_what_takes_missing_covariates(model, expected):
    assert as_learner(model).takes_missing() is expected


def test_weights_and_probabilities_are_refused_where_they_cannot_be_had():
    with pytest.raises(InputError, match="takes no weights"):
        plr(GridSearchCV(KNeighborsRegressor(), {}), simulated(weights="w"))
    with pytest.raises(InputError, match="predict_proba"):
        as_learner(SVC())


def test_a_learner_that_needs_column_names_is_told_that_there_are_none():
    by_name = make_pipeline(make_column_transformer((StandardScaler(), ["x1"])), Ridge())
    with pytest.raises(InputError, match="without column names: Specifying the columns"):
        plr(by_name, simulated())
