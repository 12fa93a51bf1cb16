import numpy as np
import pytest
from xgboost import XGBRegressor

from pyimpl import DML, Data
from pyimpl.learners import Boosting
from pyimpl.learners.undersmoothing import MAX_SLACK
from tests.learning import draw, fit, unexplained


def steps(X):
    return 2.0 * (X[:, 0] > 0) + X[:, 1] * (X[:, 2] > 0)


def test_fixed_rounds_are_xgboosts():
    X, y = draw(steps, 300, 4)
    shared = {"learning_rate": 0.3, "max_depth": 3, "subsample": 1, "colsample_bynode": 1}
    ours = Boosting(n_rounds=15, l2=2, l1=0.5, min_split_loss=1, max_bins=50, **shared)
    theirs = XGBRegressor(
        n_estimators=15, reg_lambda=2, reg_alpha=0.5, gamma=1, max_bin=50, n_jobs=1, **shared
    )
    expected = theirs.fit(X, y).predict(X)
    assert fit(ours, X, y).predict(X) == pytest.approx(expected, abs=1e-6)
    # The penalties keep the target's units when it is rescaled for XGBoost.
    tiny = ours.replace(l1=0.5 * 2**-30, min_split_loss=2**-60)
    assert fit(tiny, X, y * 2**-30).predict(X) * 2**30 == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("binary", [False, True])
def test_it_stops_before_it_learns_noise(binary):
    def learned(learner, new=None):
        samples = (draw(lambda X: 0, 200, 5, binary=binary, seed=seed) for seed in range(4))
        return np.mean(
            [
                fit(learner, X, y, binary=binary).predict(X if new is None else new).var() / y.var()
                for X, y in samples
            ]
        )

    assert learned(Boosting(undersmooth=False)) < 0.03 < 0.3 < learned(Boosting(n_rounds=200))
    # On new rows the noise adds its variance to the loss, which may rise by MAX_SLACK.
    assert learned(Boosting(), draw(lambda X: 0, 2000, 5, seed=9)[0]) < 0.03 + MAX_SLACK


def test_undersmoothing_ends_although_the_loss_stays_flat():
    X = np.zeros((100, 1))
    model = fit(Boosting(subsample=1, patience=4), X, np.arange(100.0))
    assert model.models[0].booster.num_boosted_rounds() == 21


def test_dml_on_200_rows_is_safe_by_default():
    """With mlr3's 1,000 rounds the propensities reach 0 and 1, and the standard error explodes."""
    X, d = draw(lambda X: X[:, 0] / 2, 200, 5, binary=True)
    y = d + X[:, 0] + np.random.default_rng(1).normal(size=200)
    dml = DML(outcome_learner=Boosting(), treatment_learner=Boosting(), n_folds=3)
    result = dml.fit(Data.from_arrays(y, d, X))
    assert result.std_error < 0.25
    assert abs(result.estimate - 1) < 3 * result.std_error


def test_it_gains_from_more_rows():
    assert unexplained(Boosting(), steps, 200, 4) < 0.3
    assert unexplained(Boosting(), steps, 40_000, 4) < 0.01


def test_on_large_data_the_blend_of_depths_beats_each():
    def mean(X):
        return X[:, :6].sum(axis=1) / 2 + np.sin(X[:, 0] * X[:, 1])

    errors = [unexplained(Boosting(max_depth=depth), mean, 20_000, 8) for depth in (None, 3, 6)]
    assert errors[0] < min(errors[1:])


def test_a_rare_category_keeps_its_bin_on_large_data():
    X, y = np.zeros((200_000, 3)), np.zeros(200_000)
    for column in range(3):
        X[column, column] = y[column] = 1
    learner = Boosting(max_depth=3, max_rounds=1, learning_rate=1, l2=0, subsample=1)
    assert fit(learner.replace(colsample_bynode=1), X, y).predict(X[:3]).min() > 0.99


def test_missing_covariates_are_informative():
    X, y = draw(lambda X: 3.0 * (X[:, 0] > 0), 400, 2)
    hidden = X[:, 0] > 0
    X[hidden, 0], X[:, 1] = np.nan, np.nan
    predictions = fit(Boosting(), X, y).predict(X)
    assert predictions[hidden].mean() - predictions[~hidden].mean() == pytest.approx(3, abs=0.4)
