import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from parity_tests.cases import PENSION, pension
from pyimpl import DML
from pyimpl.learners import Lasso
from pyimpl.learners.paths import MAX_LOG_ODDS, _exp
from tests.learning import draw, fit, unexplained


def sparse(X):
    return 2 * X[:, 0] - X[:, 1] + X[:, 2]


@pytest.mark.parametrize(
    ("penalty", "covariates", "estimate"),
    [
        ("lambda.min", sorted(PENSION), 5878.63291974),
        ("lambda.1se", sorted(PENSION), 6742.38876087),
        ("lambda.min", f"({' + '.join(PENSION)})^2", 7478.83709756),
    ],
    ids=["min", "1se", "products"],
)
def test_the_estimates_of_doubleml_with_cv_glmnet(penalty, covariates, estimate):
    """A user's report of how they differ: https://github.com/DoubleML/doubleml-for-r/issues/148

    mlr3 sorts columns by name, and the order of coordinate descent shows from the fifth digit.
    """
    lasso = Lasso(penalty=penalty, task="regression")
    dml = DML(model="plr", outcome_learner=lasso, treatment_learner=lasso, seed=123)
    result = dml.fit(pension(covariates=covariates))
    assert result.estimate == pytest.approx(estimate, rel=1e-10)
    residuals = result.data.y - result.predictions["outcome"].ravel()
    assert result.nuisance_error["outcome"] == pytest.approx(np.sqrt(np.mean(residuals**2)))
    assert "outcome" in str(result.summary())


@pytest.mark.parametrize("mix", [1, 0.4])
@pytest.mark.parametrize("n_columns", [6, 520])
def test_it_solves_the_weighted_elastic_net(mix, n_columns):
    X, y = draw(sparse, 100, n_columns)
    w = np.random.default_rng(1).uniform(0.3, 3, 100)

    def standard(values):
        centred = values - np.average(values, axis=0, weights=w)
        return centred / np.sqrt(np.average(centred**2, axis=0, weights=w))

    X, y = standard(X), standard(y)
    ours = fit(Lasso(penalty=0.1, l1_ratio=mix), X, y, weights=w)
    theirs = ElasticNet(0.1, l1_ratio=mix, tol=1e-10).fit(X, y, w)
    assert ours.slopes == pytest.approx(theirs.coef_, abs=2e-3)


@pytest.mark.parametrize("n_columns", [8, 201])
def test_it_solves_the_penalised_logit(n_columns):
    X, y = draw(sparse, 500, n_columns, binary=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    # A point of the path: between two, a column may enter, and interpolation is not exact.
    penalty = np.abs(X.T @ y).max() / 500 * 1e-4 ** (27 / 99)
    model = fit(Lasso(penalty=penalty), X, y, binary=True)
    gradient, kept = X.T @ (y - model.predict(X)) / 500, model.slopes != 0
    assert 3 <= kept.sum() < n_columns
    assert gradient[kept] == pytest.approx(penalty * np.sign(model.slopes[kept]), abs=1e-4)
    assert np.abs(gradient[~kept]).max() < penalty


@pytest.mark.parametrize(("binary", "bound"), [(False, 0.06), (True, 0.25)])
def test_it_finds_a_sparse_signal_among_more_columns_than_rows(binary, bound):
    assert unexplained(Lasso(penalty="lambda.min"), sparse, 200, 300, binary=binary) < bound


def test_one_standard_error_keeps_fewer_columns():
    X, y = draw(sparse, 200, 40)
    kept = [
        np.count_nonzero(fit(one, X, y).slopes) for one in (Lasso(), Lasso(penalty="lambda.min"))
    ]
    assert 3 <= kept[0] < kept[1]


def test_the_exponential_keeps_fourteen_digits():
    x = np.linspace(-MAX_LOG_ODDS, MAX_LOG_ODDS, 999)
    assert [_exp(value) for value in x] == pytest.approx(np.exp(x), rel=5e-14, abs=0)
